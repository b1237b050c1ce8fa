package stores_test

import (
	"bytes"
	"io"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestAWatchEndsWhenItsBucketIsMadeAnew(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		later []string
		since string
	}{
		"with fewer keys":           {[]string{"x", "1"}, "2.10"},
		"with as many keys":         {[]string{"x", "1", "y", "2"}, "2.10"},
		"with more keys":            {[]string{"x", "1", "y", "2", "z", "3"}, "2.10"},
		"with only later revisions": {[]string{"x", "1", "x", "2", "x", "3"}, "2.15"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			natstest.SkipBelow(t, c.since)
			f := start(t, nil)
			b := f.bucket(nil)
			w := f.watch(b, nil)
			f.put(b, "a", "1", "b", "2")
			require.Len(t, f.next(w, 2), 2)

			require.NoError(t, kv.Delete(f.ctx, f.JS, "B"))
			f.put(f.bucket(nil), c.later...)
			assert.ErrorIs(t, errOf(w.Next(f.ctx)), kv.ErrBucketNotFound)
			assert.Zero(t, f.StreamInfo("KV_B").State.Consumers)
		})
	}
}

func TestAnObjectWatchEndsWhenItsStoreIsMadeAnew(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	must(s.PutBytes(f.ctx, "a", []byte("1")))(t)
	w := must(s.Watch(f.ctx, nil))(t)
	defer w.Close()
	must(w.Next(f.ctx))(t)

	require.NoError(t, object.Delete(f.ctx, f.JS, "O"))
	s = f.store(nil)
	must(s.PutBytes(f.ctx, "x", []byte("1")))(t)
	must(s.PutBytes(f.ctx, "y", []byte("2")))(t)
	assert.ErrorIs(t, errOf(w.Next(f.ctx)), object.ErrStoreNotFound)
}

// Older servers change a stream's time of creation on the way.
func TestAWatchOutlastsUpdatesAndRestartsOfTheSameBucket(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(nil)
	f.put(b, "k", "1")
	w := f.watch(b, nil)
	f.next(w, 1)

	f.RestartServer()
	must(kv.Update(f.ctx, f.JS, "B", &kv.Config{Description: "changed"}))(t)
	f.RestartServer()
	f.put(b, "k", "2")
	assert.Equal(t, []string{"2 PUT k=2"}, f.next(w, 1))
}

func TestAMirrorDoesNotAnswerForANamesakeOfItsOrigin(t *testing.T) {
	t.Parallel()
	d := startDomains(t, "", "", "")
	d.hub.put(d.hub.bucket(nil), "k", "hub")
	own := d.leaf.bucket(nil)
	d.leaf.put(own, "k", "leaf")
	d.leaf.awaitValue(d.leaf.mirror(mirrorOfHub("B")), "k", "hub")
	for range 30 {
		assert.Equal(t, "leaf", d.leaf.value(own, "k"))
	}
	d.leaf.mirror(mirrorOfHub("B"))
}

func TestCompactSparesTheKeysOfABucketThatIsMadeAnew(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(nil)
	const keys = 10
	for i := range keys {
		require.NoError(t, b.Delete(f.ctx, strconv.Itoa(i), nil))
	}
	for i := range keys {
		require.NoError(t, b.Delete(f.ctx, strconv.Itoa(i), nil))
	}

	// The bucket is replaced when the scan has ended.
	far := dial(t, f.URL, &interludeDialer{before: []byte("CONSUMER.DELETE"), interlude: func() {
		assert.NoError(t, kv.Delete(f.ctx, f.JS, "B"))
		assert.NoError(t, errOf(kv.Create(f.ctx, f.JS, "B", nil)))
		for i := range keys {
			assert.NoError(t, errOf(b.Put(f.ctx, strconv.Itoa(i), []byte("new"))))
		}
	}}, jetstream.Config{})
	require.NoError(t, must(kv.Open(f.ctx, far.JS, "B"))(t).Compact(f.ctx, 0))
	assert.Len(t, must(b.Keys(f.ctx))(t), keys)
}

func TestAPutFailsIfItsChunksGoMeanwhile(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*storeEnv){
		"the store is made anew": func(f *storeEnv) {
			require.NoError(f.T, object.Delete(f.ctx, f.JS, "O"))
			f.store(nil)
		},
		"the store is purged": func(f *storeEnv) { must(f.OpenStream("OBJ_O").Purge(f.ctx, nil))(f.T) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			s := f.store(nil)
			content := io.MultiReader(bytes.NewReader(noise(30)), hook(func() {
				testkit.Await(f.T, "three chunks", func() bool { return f.Messages("OBJ_O") == 3 })
				remove(f)
			}))
			assert.ErrorIs(t, errOf(s.Put(f.ctx, "o", content, &object.PutOptions{ChunkSize: 10})), object.ErrChunksMissing)
			assert.Zero(t, f.Messages("OBJ_O"))
		})
	}
}
