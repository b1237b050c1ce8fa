package worker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// touchyHeader has the fields that a server would act on a second time.
func touchyHeader() *jetstream.PublishOptions {
	o := &jetstream.PublishOptions{ID: "id-1", ExpectStream: "S"}
	o.Header.Add("traceparent", "00-abc")
	return o
}

func TestExhaustedMessagesLeaveAWorkQueueAsLetters(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			t.Parallel()
			s := setup{stream: jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy, Replicas: replicas}}
			var f *workerEnv
			if replicas == 1 {
				f = start(t, s)
			} else {
				f = startOn(t, natstest.StartCluster(t, nil).URL(), s)
			}
			for _, body := range numbered("", 5) {
				o := new(jetstream.PublishOptions)
				o.Header.Set("Job", body)
				_, err := f.JS.Publish(t.Context(), "s."+body, []byte(body), o)
				require.NoError(t, err)
			}
			w := f.run(worker.Config{MaxAttempts: 3, Backoff: ack.Schedule{time.Millisecond}, DeadLetter: f.queue()}, fail)
			testkit.Await(t, "an empty source", func() bool { return f.StreamInfo("S").State.Msgs == 0 })
			assert.Equal(t, 15, w.calls.len())
			assert.Equal(t, replicas, f.StreamInfo(retries.Name()).Config.Replicas)
			letters := f.letters()
			require.Len(t, letters, 5)
			for _, l := range letters {
				n := fmt.Sprint(l.StreamSeq)
				assert.Equal(t, []string{n, n, "s." + n, "S", "C", "boom"}, []string{string(l.Data), l.Header.Get("Job"), l.Subject, l.Stream, l.Consumer, l.Error})
				assert.Equal(t, 3, l.Attempts)
			}
		})
	}
}

func TestNothingIsTerminatedWhileTheLetterStreamIsFull(t *testing.T) {
	t.Parallel()
	for name, maxDeliver := range map[string]int{"it comes back": -1, "it is held at its last delivery": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{
				stream:   jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy},
				consumer: jetstream.ConsumerConfig{MaxDeliver: maxDeliver},
			})
			q, err := deadletter.Open(t.Context(), f.JS, "S", &deadletter.Config{MaxBytes: 1})
			require.NoError(t, err)
			f.publish("job")
			var refusals atomic.Int64
			w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: putFunc(func(ctx context.Context, m *jetstream.Msg, failure deadletter.Failure) error {
				defer refusals.Add(1)
				return q.Put(ctx, m, failure)
			})}, fail)
			assert.Error(t, w.awaitProblem(worker.ProblemDeadLetter).Err)
			testkit.Await(t, "two refusals", func() bool { return refusals.Load() >= 2 })
			assert.EqualValues(t, 1, f.StreamInfo("S").State.Msgs)

			f.UpdateStream(q.Name(), func(cfg *jetstream.StreamConfig) { cfg.MaxBytes = -1 })
			testkit.Await(t, "an empty source", func() bool { return f.StreamInfo("S").State.Msgs == 0 })
			assert.Len(t, f.letters(), 1)
		})
	}
}

func TestMessageIsFollowedThroughParkLetterAndReplay(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	_, err := f.JS.Publish(t.Context(), "s.order", []byte("job"), touchyHeader())
	require.NoError(t, err)
	w := f.run(worker.Config{
		MaxAttempts: 3, ParkAfter: 5 * time.Millisecond, DeadLetter: f.queue(),
		Backoff: ack.Schedule{10 * time.Millisecond, time.Millisecond},
	}, fail)

	for replays := range 2 {
		results := w.awaitResults(3 * (replays + 1))[3*replays:]
		assert.Equal(t, []worker.Outcome{worker.Parked, worker.Retried, worker.DeadLettered}, outcomes(results))
		for i, r := range results {
			assert.Equal(t, worker.Attempt{N: i + 1, Replays: replays, Unparked: i+replays > 0}, r.Attempt)
		}
		f.awaitIdle()
		letters := f.letters()
		require.Len(t, letters, 1)
		assert.Equal(t, []int{3, replays}, []int{letters[0].Attempts, letters[0].Replays})
		assert.True(t, !letters[0].FirstFailed.IsZero() && letters[0].FirstFailed.Before(letters[0].LastFailed))
		if replays == 0 {
			f.replayOne()
		}
	}
	calls := w.calls.list()
	original := calls[0].Metadata()
	for i, c := range calls {
		got := c.Metadata()
		assert.Equal(t, []string{"s.order", "job", "S", "C", "id-1"}, []string{c.Subject(), string(c.Data()), got.Stream, got.Consumer, c.Header().Get("Nats-Msg-Id")})
		assert.Equal(t, calls[0].Header().String(), c.Header().String())
		assert.Equal(t, []uint64{1, uint64(i%3 + 1)}, []uint64{got.StreamSeq, got.NumDelivered})
		assert.True(t, got.Timestamp.Equal(original.Timestamp))
	}
}

func TestReplayReachesOnlyTheConsumerThatFailed(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	other := f.peer("")
	var err error
	other.consumer, err = worker.CreateConsumer(t.Context(), other.JS, "S", "OTHER")
	require.NoError(t, err)
	_, err = f.JS.Publish(t.Context(), "s.x", []byte("job"), touchyHeader())
	require.NoError(t, err)
	cfg := worker.Config{MaxAttempts: 1, DeadLetter: f.queue()}
	bystander, failing := other.run(cfg, succeed), f.run(cfg, fail)
	failing.awaitResults(1)
	failing.stop()

	f.replayOne()
	f.awaitBacklog(worker.Backlog{Parked: 1})
	cured := f.run(worker.Config{}, succeed) // It reads a retry stream that it has no need of.
	f.awaitIdle()
	other.awaitIdle()
	assert.Equal(t, []string{"job"}, bodies(cured.calls.list()))
	assert.Equal(t, 1, bystander.calls.len())
	assert.Empty(t, f.letters())
}

func TestReplayStartsTheAgeAfresh(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	const maxAge = 2 * time.Second
	time.Sleep(maxAge)
	w := f.run(worker.Config{MaxAge: maxAge, Backoff: ack.Schedule{0}, DeadLetter: f.queue()}, failUntil(2))
	w.awaitResults(1)
	f.replayOne()
	assert.Equal(t, []worker.Outcome{worker.DeadLettered, worker.Retried, worker.Acked}, outcomes(w.awaitResults(3)))
}

func TestMessageAtThePayloadLimit(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const limit = 64 << 10
	f := start(t, setup{server: natstest.Config{Text: fmt.Sprint("max_payload: ", limit)}})
	body := strings.Repeat("0123456789abcdef", limit/16)[1:]
	f.publish(body)
	var cured atomic.Bool
	w := f.run(worker.Config{MaxAttempts: 2, ParkAfter: time.Millisecond, Backoff: ack.Schedule{100 * time.Millisecond}, DeadLetter: f.queue()},
		func(context.Context, *jetstream.Msg) error {
			if cured.Load() {
				return nil
			}
			return errBoom
		})
	for round := range 2 {
		assert.Equal(t, []worker.Outcome{worker.Parked, worker.DeadLettered}, outcomes(w.awaitResults(2 * (round + 1))[2*round:]))
		letters := f.letters()
		require.Len(t, letters, 1)
		assert.Equal(t, body, string(letters[0].Data))
		cured.Store(round == 1)
		f.replayOne()
	}
	w.awaitResults(5)
	calls := w.calls.list()
	assert.Equal(t, slices.Repeat([]string{body}, 5), bodies(calls))
	assert.GreaterOrEqual(t, calls[1].at.Sub(calls[0].at), 100*time.Millisecond)
	assert.Zero(t, w.problems.len())
	testkit.Await(t, "the parts to go", func() bool { return f.StreamInfo(retries.Name()).State.Msgs == 0 })
}

func TestHugeErrorTextWithLineBreaksStaysText(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	p, proxy := f.proxied()
	f.publish("job")
	text := "first\r\nExtra: field\r\n\r\nPUB s.extra 0\r\n\r\n" + strings.Repeat("é", 1<<19)
	w := p.run(worker.Config{MaxAttempts: 2, ParkAfter: time.Millisecond, Backoff: ack.Schedule{2 * time.Millisecond}, DeadLetter: p.queue()},
		func(context.Context, *jetstream.Msg) error { return errors.New(text) })
	assert.Equal(t, []worker.Outcome{worker.Parked, worker.DeadLettered}, outcomes(w.awaitResults(2)))
	w.stop()
	letters := f.letters()
	require.Len(t, letters, 1)
	assert.True(t, strings.HasPrefix(text, letters[0].Error))
	assert.InDelta(t, 4095, len(letters[0].Error), 1)
	assert.Empty(t, letters[0].Header.String())
	assert.EqualValues(t, 1, f.StreamInfo("S").State.LastSeq)
	assert.Equal(t, 1, proxy.Attempts())
}
