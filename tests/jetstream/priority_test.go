package jetstream_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

func startGroup(t *testing.T, since string, cfg jetstream.ConsumerConfig) *flow {
	t.Helper()
	natstest.SkipBelow(t, since)
	cfg.PriorityGroups = []string{"g"}
	return startFlow(t, nil, cfg, 0)
}

func (f *flow) join(maxMessages int, p jetstream.Priority) *jetstream.Receiver {
	p.Group = "g"
	return receiverOf(f.T, f.c, &jetstream.PullOptions{MaxMessages: maxMessages, Priority: p, Expiry: time.Hour})
}

func TestOverflowServesOnlyABacklog(t *testing.T) {
	t.Parallel()
	f := startGroup(t, "2.11", jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityOverflow})
	f.fill(3)
	r := f.join(1, jetstream.Priority{MinPending: 5})
	expectNoNext(t, r)
	f.fill(3)
	assert.Equal(t, "1", string(nextMsg(t, r).Data()))

	for _, p := range []jetstream.Priority{{}, {Group: "other"}} {
		err := errOf(f.c.Fetch(t.Context(), 1, &jetstream.FetchOptions{Priority: p}))
		assert.ErrorIs(t, err, jetstream.ErrPullRejected)
		assert.ErrorContains(t, err, "Priority Group")
	}
}

func TestLowerLevelsAreServedFirst(t *testing.T) {
	t.Parallel()
	f := startGroup(t, "2.12", jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityPrioritized})
	far := f.join(5, jetstream.Priority{Level: 5})
	near := f.join(2, jetstream.Priority{Level: 1})
	awaitPulls(t, f.c, 2)
	f.fill(3)
	assert.Equal(t, "3", string(nextMsg(t, far).Data()))
	assert.Equal(t, numbered(2), payloads(near.StopPulling()))
}

func TestPinnedClientHasEveryMessageUntilItIsUnpinned(t *testing.T) {
	t.Parallel()
	f := startGroup(t, "2.11", jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityPinnedClient, PinnedTTL: time.Hour})
	// A window that grows makes room for a second pull, but only one can win the pin.
	pinned := f.join(0, jetstream.Priority{})
	expectNoNext(t, pinned)
	pinned.SetPrefetch(10)
	expectNoNext(t, pinned)
	f.fill(20)
	assert.Equal(t, "1", string(nextMsg(t, pinned).Data()))
	standby := f.join(1, jetstream.Priority{})
	for _, body := range numbered(20)[1:] {
		require.Equal(t, body, string(nextMsg(t, pinned).Data()))
	}
	expectNoNext(t, standby)

	require.NoError(t, f.c.Unpin(t.Context(), "g"))
	f.fill(1)
	assert.EqualValues(t, 21, nextMsg(t, standby).Metadata().StreamSeq)
	expectNoNext(t, pinned)

	standby.Close()
	require.NoError(t, f.c.Unpin(t.Context(), "g"))
	f.fill(1)
	assert.EqualValues(t, 22, nextMsg(t, pinned).Metadata().StreamSeq)
}

func TestFetchesKeepTheirPin(t *testing.T) {
	t.Parallel()
	f := startGroup(t, "2.11", jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityPinnedClient, PinnedTTL: time.Hour})
	o := &jetstream.FetchOptions{Priority: jetstream.Priority{Group: "g"}, MaxWait: patience}
	for round := range 4 {
		f.fill(1)
		msgs, err := f.c.Fetch(t.Context(), 1, o)
		require.NoError(t, err)
		require.Len(t, msgs, 1, "round %d", round)
		if round == 1 { // A fetch that is cancelled gives up its inbox, but not the pin.
			ctx, cancel := context.WithCancel(t.Context())
			cancelled := meanwhile(t, func() error { return errOf(f.c.Fetch(ctx, 1, o)) })
			awaitPulls(t, f.c, 1)
			cancel()
			require.ErrorIs(t, cancelled(), context.Canceled)
		}
	}
}
