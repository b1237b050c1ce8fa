package worker_test

import (
	"context"
	"fmt"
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

func TestDeadlineOfAHookDoesNotBindTheSettling(t *testing.T) {
	t.Parallel()
	hooks := func(t *testing.T) []worker.Hook {
		return []worker.Hook{{Started: func(ctx context.Context, _ *jetstream.Msg, _ worker.Attempt) context.Context {
			ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
			t.Cleanup(cancel)
			return ctx
		}}}
	}
	t.Run("a letter", func(t *testing.T) {
		t.Parallel()
		f := start(t, setup{})
		f.publish("job")
		w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue(), Hooks: hooks(t)}, blockOn(nil))
		require.Equal(t, worker.DeadLettered, w.awaitResults(1)[0].Outcome)
		f.awaitIdle()
		assert.Equal(t, 1, w.calls.len())
		assert.Equal(t, []string{"job"}, f.letterBodies())
	})
	t.Run("a park", func(t *testing.T) {
		t.Parallel()
		natstest.SkipBelow(t, "2.12")
		f := start(t, setup{})
		f.publish("job")
		w := f.run(worker.Config{ParkAfter: time.Minute, Backoff: ack.Schedule{time.Hour}, Hooks: hooks(t)}, blockOn(nil))
		require.Equal(t, worker.Parked, w.awaitResults(1)[0].Outcome)
		f.awaitBacklog(worker.Backlog{Parked: 1})
	})
}

func TestBodyThatIsChangedInPlaceIsStoredAsItCame(t *testing.T) {
	t.Parallel()
	for _, culprit := range []string{"the handler", "a hook"} {
		for _, parkAfter := range []time.Duration{0, time.Millisecond} {
			t.Run(fmt.Sprint("by ", culprit, " with ParkAfter ", parkAfter), func(t *testing.T) {
				t.Parallel()
				if parkAfter > 0 {
					natstest.SkipBelow(t, "2.12")
				}
				f := start(t, setup{stream: jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy}})
				f.publish("aaa")
				var seen record[string]
				decode := func(who string, m *jetstream.Msg) {
					if who == culprit {
						seen.add(string(m.Data()))
						for i := range m.Data() {
							m.Data()[i]++
						}
					}
				}
				w := f.run(worker.Config{
					MaxAttempts: 3, ParkAfter: parkAfter, Backoff: ack.Schedule{10 * time.Millisecond}, DeadLetter: f.queue(),
					Hooks: []worker.Hook{{Started: func(ctx context.Context, m *jetstream.Msg, _ worker.Attempt) context.Context {
						decode("a hook", m)
						return ctx
					}}},
				}, func(_ context.Context, m *jetstream.Msg) error { decode("the handler", m); return errBoom })
				w.awaitResults(3)
				f.awaitIdle()
				assert.Equal(t, []string{"aaa", "aaa", "aaa"}, seen.list())
				assert.Equal(t, []string{"aaa"}, f.letterBodies())
				if parkAfter > 0 {
					assert.EqualValues(t, 2, w.Stats().Parked)
				}
			})
		}
	}
}

// returnCtxErr fails with the error of its context, which lacks the cause.
func returnCtxErr(ctx context.Context, _ *jetstream.Msg) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestContextErrorAfterTheTimeoutGainsItsCause(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	w := f.run(worker.Config{Timeout: 20 * time.Millisecond, MaxAttempts: 1, DeadLetter: f.queue()}, returnCtxErr)
	err := w.awaitResults(1)[0].Err
	assert.ErrorIs(t, err, worker.ErrTimeout)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	letters := f.letters()
	require.Len(t, letters, 1)
	assert.Contains(t, letters[0].Error, worker.ErrTimeout.Error())
	assert.Contains(t, letters[0].Error, context.DeadlineExceeded.Error())
}

func TestContextErrorAfterAStopGainsItsCause(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	w := f.run(worker.Config{Grace: -1}, returnCtxErr)
	w.awaitCalls(1)
	w.stop()
	result := w.awaitResults(1)[0]
	assert.Equal(t, worker.HandedBack, result.Outcome)
	assert.ErrorIs(t, result.Err, worker.ErrStopped)
	assert.ErrorIs(t, result.Err, context.Canceled)
}

func TestHandlerThatIgnoresItsTimeoutIsReported(t *testing.T) {
	t.Parallel()
	f, g := start(t, setup{stream: jetstream.StreamConfig{FirstSeq: 4711}}), newGate(t)
	f.publishOn("s.deaf", "job")
	w := f.run(worker.Config{Timeout: 20 * time.Millisecond}, g.handle)
	detail := w.awaitProblem(worker.ProblemOverrun).Detail
	assert.Contains(t, detail, "s.deaf")
	assert.Contains(t, detail, "4711")
	g.open()
	f.awaitIdle()
	assert.Equal(t, 1, w.calls.len())
}

func TestDueTimesFollowTheServersClock(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for name, ahead := range map[string]time.Duration{"the worker's is slow": 2 * time.Minute, "the worker's is fast": -2 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, s := start(t, setup{}), newScript(time.Second)
			p := f.peer(testkit.NewSkew(t, f.URL, ahead).URL())
			require.WithinDuration(t, time.Now().Add(ahead), p.info().Timestamp, patience)
			f.publish("bad", "soon")
			cfg := worker.Config{MaxAttempts: 10, ParkAfter: time.Millisecond, Backoff: ack.Schedule{90 * time.Second}, DeadLetter: p.queue()}
			w := p.run(cfg, func(ctx context.Context, m *jetstream.Msg) error {
				if err := failBad(ctx, m); err != nil {
					return err
				}
				return s.handle(ctx, m)
			})
			w.awaitSuccesses(s, 1)
			f.awaitBacklog(worker.Backlog{Parked: 1})
			// By the worker's fast clock, "bad" would have been due before "soon".
			require.ElementsMatch(t, []string{"bad", "soon", "soon"}, bodies(w.calls.list()))
			assert.Empty(t, w.problems.list())
			assert.Empty(t, p.diagnose(&cfg))
		})
	}
}

func TestMaxAgeFollowsTheServersClock(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, setup{})
	p := f.peer(testkit.NewSkew(t, f.URL, -2*time.Minute).URL())
	f.publish("job")
	w := p.run(worker.Config{MaxAge: time.Minute, Backoff: ack.Schedule{0}, DeadLetter: p.queue()}, failUntil(2))
	assert.Equal(t, worker.Retried, w.awaitResults(1)[0].Outcome)
}

func TestPanicInAStartedHookFailsItsMessage(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("panic", "healthy")
	w := f.run(worker.Config{Concurrency: 1, MaxAttempts: 1, DeadLetter: f.queue(), Hooks: []worker.Hook{{
		Started: func(ctx context.Context, m *jetstream.Msg, _ worker.Attempt) context.Context {
			if string(m.Data()) == "panic" {
				panic("out of cheese")
			}
			return ctx
		},
	}}}, succeed)
	f.awaitIdle()
	w.stop()
	assert.Equal(t, []string{"healthy"}, bodies(w.calls.list()))
	assert.ErrorAs(t, w.awaitResults(1)[0].Err, new(*worker.PanicError))
	letters := f.letters()
	require.Len(t, letters, 1)
	assert.Equal(t, "panic", string(letters[0].Data))
	assert.Contains(t, letters[0].Error, "out of cheese")
}

func TestPanicInAFinishedHookChangesNothing(t *testing.T) {
	t.Parallel()
	f, s := start(t, setup{}), newScript(0)
	f.publish("good", "soon", "dead")
	w := f.run(worker.Config{Concurrency: 1, DeadLetter: f.queue(), Hooks: []worker.Hook{{
		Finished: func(context.Context, *jetstream.Msg, worker.Result) { panic("out of cheese") },
	}}}, s.handle)
	f.awaitIdle()
	w.stop()
	assert.ElementsMatch(t, []string{"good", "soon", "soon", "dead"}, bodies(w.calls.list()))
	assert.Equal(t, 4, w.results.len(), "the other hooks still finish")
	assert.Equal(t, []string{"dead"}, f.letterBodies())
}

type panickyPolicy struct{}

func (panickyPolicy) Delay(ack.Attempt) time.Duration { panic("out of cheese") }

func TestPanicInTheBackoffLosesNothing(t *testing.T) {
	t.Parallel()
	// With a MaxAge on the stream, the check at the start asks the policy too.
	for _, maxAge := range []time.Duration{0, time.Hour} {
		t.Run(fmt.Sprint("MaxAge ", maxAge), func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{stream: jetstream.StreamConfig{MaxAge: maxAge}, consumer: leaseOf(2 * shortLease).consumer})
			f.publish("job")
			w := f.run(worker.Config{Concurrency: 1, Backoff: panickyPolicy{}}, failUntil(2))
			w.await("a success", func() bool { return w.Stats().Acked == 1 })
			f.awaitIdle()
			w.stop()
		})
	}
}

func TestPanicInTheDeadLettererLosesNothing(t *testing.T) {
	t.Parallel()
	f := start(t, setup{stream: jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy}})
	f.publish("bad", "good")
	q := f.queue()
	var puts atomic.Int64
	w := f.run(worker.Config{Concurrency: 1, MaxAttempts: 1, DeadLetter: putFunc(func(ctx context.Context, m *jetstream.Msg, failure deadletter.Failure) error {
		if puts.Add(1) == 1 {
			panic("out of cheese")
		}
		return q.Put(ctx, m, failure)
	})}, failBad)
	w.awaitProblem(worker.ProblemDeadLetter)
	f.awaitIdle()
	w.stop()
	assert.Equal(t, []string{"bad"}, f.letterBodies())
	assert.EqualValues(t, 1, w.Stats().Acked)
}
