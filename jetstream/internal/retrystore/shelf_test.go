package retrystore

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

func place(sequence int) envelope.Place {
	return envelope.Place{Shelf: "one", Key: "key", Sequence: uint64(sequence)}
}

func TestShelfTooLargeForOneReplyIsListedWhole(t *testing.T) {
	f := start(t, 0)
	var want, got []envelope.Place
	for sequence := range 300 {
		want = append(want, place(sequence<<12))
		require.NoError(t, f.SetAside(t.Context(), want[sequence], record(sequence, 1)))
	}
	require.NoError(t, f.SetAside(t.Context(), envelope.Place{Shelf: "other", Key: "key"}, record(0, 1)))
	require.NoError(t, f.ListShelf(t.Context(), "one", func(p envelope.Place) { got = append(got, p) }))
	assert.ElementsMatch(t, want, got)
}

func TestMessageOnAShelfKeepsItsHistoryAndItsParts(t *testing.T) {
	f, ctx := start(t, 0), t.Context()
	failed := record(1, 3*smallLimit)
	failed.Attempts = 2
	require.NoError(t, f.SetAside(ctx, place(1), record(1, 3*smallLimit)))
	first, err := f.ReadBack(ctx, place(1))
	require.NoError(t, err)
	require.NoError(t, f.Reshelve(ctx, place(1), failed, first))
	require.NoError(t, f.SetAside(ctx, place(1), record(1, 3*smallLimit)), "a second delivery")
	require.NoError(t, f.RemoveOrphans(ctx, 0))

	n, err := f.Count(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 1, n)
	got, err := f.ReadBack(ctx, place(1))
	require.NoError(t, err)
	assert.Equal(t, [2]int{2, 3 * smallLimit}, [2]int{got.Attempts, len(got.Data)})

	wasThere, err := f.Unshelve(ctx, got)
	require.NoError(t, err)
	assert.True(t, wasThere)
	_, err = f.ReadBack(ctx, place(1))
	assert.ErrorIs(t, err, jetstream.ErrMsgNotFound)
	info, err := f.Refresh(ctx)
	require.NoError(t, err)
	assert.Zero(t, info.State.Msgs)
}

func TestPartsOfAMessageThatHasLeftItsShelfAreRemoved(t *testing.T) {
	f, ctx := start(t, 0), t.Context()
	require.NoError(t, f.SetAside(ctx, place(1), record(1, 3*smallLimit)))
	require.NoError(t, f.Reshelve(ctx, place(1), record(1, 1), nil))
	require.NoError(t, f.RemoveOrphans(ctx, 0))
	info, err := f.Refresh(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 1, info.State.Msgs)
}

func TestShelfHasOneOwnerAtATime(t *testing.T) {
	f, ctx := start(t, 0), t.Context()
	const short = 200 * time.Millisecond
	began := time.Now()
	first, err := f.Claim(ctx, "one", "a", short)
	require.NoError(t, err)
	assert.False(t, first.AfterCrash)

	var second *Claim
	require.Eventually(t, func() bool { second, err = f.Claim(ctx, "one", "b", time.Hour); return err == nil }, patience, tick)
	assert.GreaterOrEqual(t, time.Since(began), short)
	assert.True(t, second.AfterCrash)
	assert.ErrorIs(t, first.Renew(ctx), ErrClaimed)
	assert.ErrorIs(t, first.Release(ctx), ErrClaimed)
	require.NoError(t, first.Remove(ctx))
	_, err = f.Claim(ctx, "one", "c", time.Hour)
	assert.ErrorIs(t, err, ErrClaimed, "the former owner has removed the claim of the next")

	require.NoError(t, second.Renew(ctx))
	require.NoError(t, second.Release(ctx))
	third, err := f.Claim(ctx, "one", "c", time.Hour)
	require.NoError(t, err)
	assert.False(t, third.AfterCrash)
}

func TestOnlyAReleasedClaimMakesRoomForTheNext(t *testing.T) {
	f, ctx := startOn(t, "accounts {A {jetstream {max_mem: 100KB}, users: [{user: a, password: p}]}}, no_auth_user: a", 0), t.Context()
	live, err := f.Claim(ctx, "live", "a", time.Nanosecond)
	require.NoError(t, err)
	released, err := f.Claim(ctx, "released", "a", time.Hour)
	require.NoError(t, err)
	require.NoError(t, released.Release(ctx))
	for size := 10_000; size > 0; {
		if _, err := f.js.Publish(ctx, "S", make([]byte, size), nil); err != nil {
			size /= 10
		}
	}

	_, err = f.Claim(ctx, "live", "b", time.Nanosecond)
	assert.True(t, LacksRoom(err), "%v", err)
	renewed := time.Now()
	assert.True(t, LacksRoom(live.Renew(ctx)), "its owner cannot renew it, and has not lost it")
	assert.GreaterOrEqual(t, live.Until.Sub(renewed), ClaimDelay)

	_, err = f.Claim(ctx, "released", "b", time.Nanosecond)
	assert.NoError(t, err)
}

func TestShelfGoesToWhoeverHasAskedForIt(t *testing.T) {
	f, ctx := start(t, 0), t.Context()
	owner, err := f.Claim(ctx, "one", "a", time.Hour)
	require.NoError(t, err)
	ask := func(backlog int) bool {
		refused, err := f.Claim(ctx, "one", "b", time.Hour)
		require.ErrorIs(t, err, ErrClaimed)
		return refused.Ask(ctx, backlog)
	}
	assert.False(t, ask(0), "it is not offered")
	owner.Offer = Offer{Messages: 100, Backlog: 400}
	require.NoError(t, owner.Renew(ctx))
	assert.False(t, ask(201), "that would only turn the imbalance around")
	assert.True(t, ask(200))

	require.NoError(t, owner.Renew(ctx))
	assert.Equal(t, "b", owner.AskedBy)
	require.NoError(t, owner.Release(ctx))
	_, err = f.Claim(ctx, "one", "a", time.Hour)
	assert.ErrorIs(t, err, ErrClaimed)
	_, err = f.Claim(ctx, "one", "b", time.Hour)
	assert.NoError(t, err)
}

func TestClaimThatIsUnderWayOutlastsAStop(t *testing.T) {
	f := start(t, 0)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var requests int
	stopAtTheWrite := conn.OnQueued(ctx, func() {
		if requests++; requests == 2 {
			stop()
		}
	})
	claim, err := f.Claim(stopAtTheWrite, "one", "a", time.Hour)
	require.Error(t, ctx.Err())
	require.NoError(t, err)
	require.NoError(t, claim.Release(t.Context()))
}
