package stores_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// brief is an entry as "revision operation key=value".
func brief(e *kv.Entry) string {
	return fmt.Sprintf("%d %s %s=%s", e.Revision, e.Operation, e.Key, e.Value)
}

func TestConditionalWrites(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 10})

	assert.ErrorIs(t, errOf(b.Get(f.ctx, "k")), kv.ErrKeyNotFound)
	assert.EqualValues(t, 1, must(b.Create(f.ctx, "k", []byte("a"), nil))(t))
	assert.ErrorIs(t, errOf(b.Create(f.ctx, "k", []byte("x"), nil)), kv.ErrKeyExists)
	assert.EqualValues(t, 2, must(b.Update(f.ctx, "k", nil, 1))(t))
	assert.ErrorIs(t, errOf(b.Create(f.ctx, "k", []byte("x"), nil)), kv.ErrKeyExists, "an empty value is a value")
	assert.ErrorIs(t, errOf(b.Update(f.ctx, "k", []byte("x"), 1)), kv.ErrWrongRevision)
	assert.ErrorIs(t, b.Delete(f.ctx, "k", &kv.DeleteOptions{Revision: 1}), kv.ErrWrongRevision)
	assert.ErrorIs(t, b.Purge(f.ctx, "k", &kv.PurgeOptions{Revision: 1}), kv.ErrWrongRevision)

	require.NoError(t, b.Delete(f.ctx, "k", &kv.DeleteOptions{Revision: 2}))
	assert.ErrorIs(t, errOf(b.Get(f.ctx, "k")), kv.ErrKeyNotFound)
	must(b.Create(f.ctx, "k", []byte("b"), nil))(t)
	history := must(b.History(f.ctx, "k"))(t)
	assert.Equal(t, []string{"1 PUT k=a", "2 PUT k=", "3 DEL k=", "4 PUT k=b"}, each(history, brief))
	assert.Equal(t, []uint64{3, 2, 1, 0}, each(history, func(e *kv.Entry) uint64 { return e.Delta }))
	assert.Equal(t, history[3], must(b.Get(f.ctx, "k"))(t))

	assert.Equal(t, "1 PUT k=a", brief(must(b.GetRevision(f.ctx, "k", 1))(t)))
	for _, revision := range []uint64{0, 3, 99} {
		assert.ErrorIs(t, errOf(b.GetRevision(f.ctx, "k", revision)), kv.ErrKeyNotFound)
	}
	assert.ErrorIs(t, errOf(b.GetRevision(f.ctx, "other", 1)), kv.ErrKeyNotFound)
	assert.ErrorIs(t, errOf(b.History(f.ctx, "other")), kv.ErrKeyNotFound)

	require.NoError(t, b.Purge(f.ctx, "k", &kv.PurgeOptions{Revision: 4}))
	assert.Equal(t, []string{"5 PURGE k="}, each(must(b.History(f.ctx, "k"))(t), brief))
	assert.EqualValues(t, 6, must(b.Create(f.ctx, "k", []byte("c"), nil))(t))
	assert.Zero(t, f.StreamInfo("KV_B").State.Consumers)
}

func TestOneOfManyCreatesWins(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(nil)
	for range 3 {
		var won atomic.Int32
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if _, err := b.Create(f.ctx, "lock", nil, nil); err == nil {
					won.Add(1)
				} else {
					assert.ErrorIs(t, err, kv.ErrKeyExists)
				}
			})
		}
		wg.Wait()
		assert.EqualValues(t, 1, won.Load())
		require.NoError(t, b.Delete(f.ctx, "lock", nil))
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(nil)
	for _, key := range []string{"", ".a", "a.", "a..b", "a b", "a\r\nPUB x 0", "*", "a.>", "é", "a:b"} {
		for _, err := range []error{
			errOf(b.Put(f.ctx, key, nil)), errOf(b.Create(f.ctx, key, nil, nil)), errOf(b.Update(f.ctx, key, nil, 1)),
			errOf(b.Get(f.ctx, key)), errOf(b.GetRevision(f.ctx, key, 1)), errOf(b.History(f.ctx, key)),
			b.Delete(f.ctx, key, nil), b.Purge(f.ctx, key, nil),
		} {
			assert.ErrorIs(t, err, kv.ErrInvalidKey, "%q", key)
		}
	}
	for _, filter := range []string{"", "a*", ">.a", "a..b", "a b"} {
		assert.ErrorIs(t, errOf(b.Keys(f.ctx, filter)), kv.ErrInvalidKey, "%q", filter)
	}
	assert.Error(t, errOf(b.Put(f.ctx, strings.Repeat("k", 5000), nil)))
	assert.Zero(t, f.Messages("KV_B"))
	f.put(b, "_kv.a/b=c-D_9", "v")
	assert.Equal(t, "v", f.value(b, "_kv.a/b=c-D_9"))
}

func TestKeys(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 3})
	assert.Empty(t, must(b.Keys(f.ctx))(t))

	f.put(b, "c", "", "a.y", "", "a.x", "", "a.x", "", "b.x", "", "a.x.deep", "", "gone", "")
	require.NoError(t, b.Delete(f.ctx, "gone", nil))
	for filters, want := range map[string]string{
		"":              "a.x a.x.deep a.y b.x c",
		"a.*":           "a.x a.y",
		"a.> c":         "a.x a.x.deep a.y c",
		"a.x a.> a.* c": "a.x a.x.deep a.y c",
		"c c":           "c",
		"a.* b.x *":     "a.x a.y b.x c",
		"gone none":     "",
	} {
		assert.Equal(t, want, strings.Join(must(b.Keys(f.ctx, strings.Fields(filters)...))(t), " "), filters)
	}
}

func TestKeysMissesNoneThatIsRewrittenMeanwhile(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{Storage: jetstream.MemoryStorage})
	const keys = 2500
	for i := range keys {
		must(f.JS.PublishAsync(f.ctx, "$KV.B."+strconv.Itoa(i), nil, nil))(t)
	}
	require.NoError(t, f.JS.WaitPublished(f.ctx))

	var wg sync.WaitGroup
	var listed atomic.Bool
	wg.Go(func() {
		for i := 0; !listed.Load(); i++ {
			assert.NoError(t, errOf(b.Put(f.ctx, strconv.Itoa(keys-1-i%keys), nil)))
		}
	})
	found, err := b.Keys(f.ctx)
	listed.Store(true)
	wg.Wait()
	require.NoError(t, err)
	assert.Equal(t, keys, len(found)) //nolint:testifylint // Len would print them all.
}

func TestAnExpiredKeyIsAbsentAndCanBeCreated(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	for name, c := range map[string]struct{ bucketTTL, keyTTL time.Duration }{
		"by the bucket's TTL": {bucketTTL: time.Second}, "by its own": {keyTTL: time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			b := f.bucket(&kv.Config{TTL: c.bucketTTL, LimitMarkerTTL: time.Minute})
			w := f.watch(b, nil)
			began := time.Now()
			must(b.Create(f.ctx, "k", []byte("v"), &kv.CreateOptions{TTL: c.keyTTL}))(t)
			e := must(w.Next(f.ctx))(t)
			if e.Operation == kv.OpPut {
				e = must(w.Next(f.ctx))(t)
			}
			assert.Equal(t, "2 PURGE k=", brief(e))
			assert.GreaterOrEqual(t, time.Since(began), time.Second)

			assert.ErrorIs(t, errOf(b.Get(f.ctx, "k")), kv.ErrKeyNotFound)
			assert.Empty(t, must(b.Keys(f.ctx))(t))
			assert.EqualValues(t, 3, must(b.Create(f.ctx, "k", []byte("again"), nil))(t))
		})
	}
}

func TestAPurgeWithATTLLeavesNothing(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, nil)
	b := f.bucket(&kv.Config{LimitMarkerTTL: time.Second})
	f.put(b, "k", "v")
	require.NoError(t, b.Purge(f.ctx, "k", &kv.PurgeOptions{TTL: time.Second}))
	testkit.Await(f.T, "the key to be gone", func() bool { return errors.Is(errOf(b.History(f.ctx, "k")), kv.ErrKeyNotFound) })
}

func TestTTLsAreRefusedWhereTheyWouldNotWork(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(nil)
	keyErr := errOf(b.Create(f.ctx, "k", nil, &kv.CreateOptions{TTL: time.Second}))
	purgeErr := b.Purge(f.ctx, "k", &kv.PurgeOptions{TTL: time.Second})
	bucketErr := errOf(kv.Update(f.ctx, f.JS, "B", &kv.Config{LimitMarkerTTL: time.Second}))
	assert.Zero(t, f.Messages("KV_B"))

	if f.Conn.ServerInfo().AtLeast(2, 11) {
		assert.ErrorContains(t, keyErr, "LimitMarkerTTL")
		assert.ErrorIs(t, purgeErr, jetstream.ErrMsgTTLDisabled)
		assert.NoError(t, bucketErr)
		assert.ErrorIs(t, errOf(kv.Update(f.ctx, f.JS, "B", nil)), jetstream.ErrInvalidConfig, "markers stay on")
		return
	}
	for _, err := range []error{keyErr, purgeErr, bucketErr} {
		assert.ErrorIs(t, err, jetstream.ErrUnsupported)
		assert.ErrorContains(t, err, "2.11")
	}
}

func TestCompact(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 5})
	f.put(b, "kept", "1", "kept", "2", "gone", "3")
	require.NoError(t, b.Delete(f.ctx, "gone", nil))
	require.NoError(t, b.Compact(f.ctx, time.Hour))
	assert.Equal(t, 4, f.Messages("KV_B"))
	require.NoError(t, b.Compact(f.ctx, 0))
	assert.Equal(t, 2, f.Messages("KV_B"))
	assert.Len(t, must(b.History(f.ctx, "kept"))(t), 2)
}

func TestMirrorsAndSources(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	origin := f.bucket(nil)
	f.put(origin, "a.x", "1", "b", "2")

	mirror := must(kv.Create(f.ctx, f.JS, "M", &kv.Config{Mirror: &jetstream.StreamSource{Name: "B"}}))(t)
	whole := must(kv.Create(f.ctx, f.JS, "S", &kv.Config{Sources: []jetstream.StreamSource{{Name: "B"}}}))(t)
	part := must(kv.Create(f.ctx, f.JS, "P", &kv.Config{Sources: []jetstream.StreamSource{{Name: "KV_B", FilterSubject: "$KV.B.a.*"}}}))(t)
	f.put(mirror, "a.y", "3")
	for b, want := range map[*kv.Bucket]string{origin: "a.x a.y b", mirror: "a.x a.y b", whole: "a.x a.y b", part: "a.x a.y"} {
		testkit.Await(f.T, "the keys "+want, func() bool {
			keys, _ := b.Keys(f.ctx)
			return strings.Join(keys, " ") == want
		})
		assert.Equal(t, "1", f.value(b, "a.x"))
		status := must(b.Status(f.ctx))(t)
		assert.Equal(t, status.Config, must(must(kv.Update(f.ctx, f.JS, b.Name(), &status.Config))(t).Status(f.ctx))(t).Config)
	}
	assert.Len(t, collect(t, kv.List(f.ctx, f.JS)), 4)
}
