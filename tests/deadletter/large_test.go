package deadletter_test

import (
	"bytes"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

func TestAMessageAtThePayloadLimitIsKeptAndReplayedWhole(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), start(t)
	due, original := f.retryStream(retries), ofSize(1<<20)
	f.kill(original, failed)
	whole := func(h msg.Header, data []byte) bool { return h == original.Header && bytes.Equal(data, original.Data) }
	letter := f.only()
	assert.True(t, whole(letter.Header, letter.Data))

	require.Equal(t, 1, f.replay(nil, nil))
	assert.Zero(t, f.Messages(f.q.Name()))
	m, _ := f.nextDue(due)
	assert.True(t, whole(m.Header(), m.Data()))
	require.NoError(t, f.q.Put(ctx, m, failed))
	require.NoError(t, m.TermConfirmed(ctx, ""))

	require.Equal(t, 1, f.replay(nil, &deadletter.ReplayOptions{Republish: true}))
	m = f.next(f.c)
	assert.True(t, whole(m.Header(), m.Data()))
	assert.Zero(t, f.Messages(f.q.Name()))
}

func TestEverySizeUpToTheLimitIsKeptAndReplayed(t *testing.T) {
	t.Parallel()
	f := startLimited(t, smallLimit)
	due := f.retryStream(retries)
	for size := smallLimit; size > smallLimit/2; size -= 61 {
		original := ofSize(size)
		f.kill(original, failed)
		require.Equal(t, 1, f.replay(nil, nil), size)
		m, _ := f.nextDue(due)
		require.Equal(t, original.Data, m.Data(), size)
	}
	assert.Zero(t, f.Messages(f.q.Name()))
}

func TestNoPartsAreLeftBehind(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), startLimited(t, smallLimit)
	one := func(n int, err error) error {
		assert.Equal(t, 1, n, "parts are not counted")
		return err
	}
	for name, remove := range map[string]func() error{
		"delete":         func() error { return f.q.Delete(ctx, f.only().ID) },
		"purge":          func() error { return one(f.q.Purge(ctx, nil)) },
		"filtered purge": func() error { return one(f.q.Purge(ctx, &deadletter.Filter{Consumer: "C"})) },
	} {
		m := f.kill(ofSize(smallLimit), failed)
		var racers sync.WaitGroup
		for range 4 {
			racers.Go(func() { assert.NoError(t, f.q.Put(ctx, m, failed)) })
		}
		racers.Wait()
		assert.Equal(t, m.Data(), f.only().Data)
		require.Equal(t, 3, f.Messages(f.q.Name()), "a letter and its two parts")
		require.NoError(t, one(f.q.Count(ctx, nil)))

		part, err := f.OpenStream(f.q.Name()).GetLastMsg(ctx, letterPrefix+"part.>", nil)
		require.NoError(t, err)
		assert.ErrorIs(t, f.q.Delete(ctx, part.Sequence), deadletter.ErrLetterNotFound)

		require.NoError(t, remove(), name)
		require.Zero(t, f.Messages(f.q.Name()), name)
	}
}

func TestTheStoredSampleInPartsOpensWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := &queueEnv{Fixture: connect(t, natstest.Start(t, nil).URL())}
	_, err := f.JS.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS"})
	require.NoError(t, err)
	f.q, err = deadletter.Open(ctx, f.JS, "ORDERS", nil)
	require.NoError(t, err)
	store := func(subject, file string) {
		data, err := os.ReadFile("../../jetstream/internal/envelope/testdata/" + file + ".bin")
		require.NoError(t, err)
		f.publish(&msg.Msg{Subject: "$REPRISE.DEAD.ORDERS." + subject, Data: data})
	}
	const key = "billing.42.1767225600000000001"
	const set = "part." + key + ".Q3ZK8M1T5W9B2D6F0H4J7L"

	store("letter."+key, "letter-v1")
	want := f.only()
	store("letter."+key, "letter-v1-parts")
	store(set+".0", "letter-v1-parts.0")
	_, err = f.q.Get(ctx, 2)
	assert.ErrorIs(t, err, deadletter.ErrDamaged, "a part is missing")
	purged, err := f.q.Purge(ctx, &deadletter.Filter{Consumer: "billing"})
	assert.Zero(t, purged)
	assert.ErrorIs(t, err, deadletter.ErrDamaged)

	f.publish(&msg.Msg{Subject: "$REPRISE.DEAD.ORDERS." + set + ".1", Data: make([]byte, len(want.Header.String())+len(want.Data)-64)})
	_, err = f.q.Get(ctx, 2)
	assert.ErrorIs(t, err, deadletter.ErrDamaged, "a part is another")

	store(set+".1", "letter-v1-parts.1")
	got := f.only()
	want.ID, want.Stored = got.ID, got.Stored
	assert.Equal(t, want, got)
}

// A file store holds no message above 32 MiB, whatever max_payload says. A 2.10 server
// even confirms one, and then cannot read it.
func TestALetterAboveTheFileStoresLimitGoesInParts(t *testing.T) {
	t.Parallel()
	f := startLimited(t, 64<<20)
	f.publish(&msg.Msg{Subject: "s.a"})
	large := f.next(f.c)
	large = large.With(&msg.Msg{Subject: "s.a", Data: make([]byte, 32<<20)}, large.Metadata())
	require.NoError(t, f.q.Put(t.Context(), large, failed))
	assert.Greater(t, f.Messages(f.q.Name()), 2)
}
