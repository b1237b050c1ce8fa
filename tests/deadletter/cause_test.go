package deadletter_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestFromTheSummaryToTheReplayBesideAWorker(t *testing.T) {
	t.Parallel()
	t.Run("one replica", func(t *testing.T) {
		t.Parallel()
		fromSummaryToReplay(setUp(t, natstest.Start(t, nil).URL(), jetstream.StreamConfig{}, nil))
	})
	t.Run("three replicas", func(t *testing.T) {
		t.Parallel()
		fromSummaryToReplay(setUp(t, natstest.StartCluster(t, nil).URL(), jetstream.StreamConfig{Replicas: 3}, nil))
	})
}

func fromSummaryToReplay(f *queueEnv) {
	const total, outage, unknown = 600, "order *: status 503", "order *: status 404"
	t, ctx := f.T, f.T.Context()
	var cured atomic.Bool
	handled := make(chan uint64, total)
	w, err := worker.New(func(_ context.Context, m *jetstream.Msg) error {
		switch order := m.Metadata().StreamSeq; {
		case cured.Load():
			handled <- order
			return nil
		case order%3 == 0:
			return fmt.Errorf("order %d: status 404", order)
		default:
			return fmt.Errorf("order %d: status 503", order)
		}
	}, worker.Config{Concurrency: 1, MaxAttempts: 1, DeadLetter: f.q})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, w.Run(ctx, f.c)) })
	t.Cleanup(running.Wait)
	for range total {
		_, err := f.JS.PublishAsync(ctx, "s.a", nil, nil)
		require.NoError(t, err)
	}
	testkit.Await(f.T, "the letters", func() bool { return f.Messages(letterStream) == total })

	replayable := f.list(&deadletter.Filter{Cause: outage})
	require.Len(t, replayable, total*2/3)
	newest := replayable[len(replayable)-1]
	groups, err := f.q.Summarize(ctx, nil)
	require.NoError(t, err)
	require.Len(t, groups, 2)
	assert.Equal(t, deadletter.Group{
		Cause: outage, Count: total * 2 / 3, First: replayable[0].Stored, Last: newest.Stored,
		Consumers: []string{"C"}, SampleID: newest.ID, SampleError: newest.Error,
	}, groups[0])
	assert.Equal(t, unknown, groups[1].Cause)
	n, err := f.q.Count(ctx, &deadletter.Filter{Cause: groups[1].SampleError})
	require.NoError(t, err)
	assert.Equal(t, total/3, n)

	var told []uint64
	tell := func(id uint64) { told = append(told, id) }
	cured.Store(true)
	assert.Equal(t, len(replayable), f.replay(&deadletter.Filter{Cause: outage}, &deadletter.ReplayOptions{Rate: -1, OnReplayed: tell}))
	require.Len(t, told, len(replayable))
	testkit.Await(f.T, "the replays", func() bool { return len(handled) == len(replayable) })
	for i, letter := range replayable {
		require.Equal(t, letter.ID, told[i])
		require.Equal(t, letter.StreamSeq, <-handled)
	}

	left := f.ids(nil)
	require.Len(t, left, total/3)
	told = nil
	n, err = f.q.PurgeEach(ctx, &deadletter.Filter{Cause: unknown}, tell)
	require.NoError(t, err)
	assert.Equal(t, total/3, n)
	assert.Equal(t, left, told)
	assert.Empty(t, f.list(nil))
}

func TestASummaryNamesItsConsumersAndReportsWhatItCannotRead(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.fill("D", 2)
	f.publish(&msg.Msg{Subject: letterPrefix + "letter.D.9.0", Data: []byte("no letter")})
	f.fill("C", 1)

	groups, err := f.q.Summarize(t.Context(), nil)
	assert.ErrorIs(t, err, deadletter.ErrDamaged)
	require.Len(t, groups, 1)
	assert.Equal(t, "(no error)", groups[0].Cause)
	assert.Equal(t, []string{"C", "D"}, groups[0].Consumers)
	assert.Equal(t, []uint64{4}, f.ids(&deadletter.Filter{Cause: groups[0].Cause, Consumer: "C"}))

	n, err := f.q.PurgeEach(t.Context(), nil, nil)
	assert.ErrorIs(t, err, deadletter.ErrDamaged)
	assert.Equal(t, 3, n)
	assert.Equal(t, 1, f.Messages(letterStream))
}

func TestALetterKeepsAsMuchHistoryAsFits(t *testing.T) {
	t.Parallel()
	attempts := func(n int, text string) (history []deadletter.Attempt) {
		for i := range n {
			history = append(history, deadletter.Attempt{N: i + 1, Failed: time.Unix(int64(i), 5), HandlerTime: time.Second, Error: fmt.Sprint(i, text), Worker: "host:1/a"})
		}
		return history
	}
	roundTrip := func(f *queueEnv, history []deadletter.Attempt) []deadletter.Attempt {
		f.kill(&msg.Msg{Subject: "s.a"}, deadletter.Failure{Err: errors.New(history[len(history)-1].Error), History: &history})
		return f.list(&deadletter.Filter{MinID: f.StreamInfo(letterStream).State.LastSeq})[0].History
	}
	f, short, long := start(t), attempts(3, " \"no\"\n"), attempts(1000, strings.Repeat("x", 2000))

	got := roundTrip(f, long)
	assert.Less(t, f.StreamInfo(letterStream).State.Bytes, uint64(8<<10+2000+1000), "the history, the last error and the rest")
	require.Greater(t, len(got), 20)
	assert.Equal(t, long[999], got[len(got)-1])
	assert.Equal(t, 1001-len(got), got[0].N, "the oldest are dropped")
	assert.Equal(t, short, roundTrip(f, short))

	got = roundTrip(startLimited(t, smallLimit), long)
	assert.Equal(t, 1000, got[len(got)-1].N)
}
