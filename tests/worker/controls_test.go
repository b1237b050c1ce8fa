package worker_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestPauseHoldsParkedRetries(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const delay, length = 2 * notice, 3 * notice
	for name, until := range map[string]time.Duration{"until it is resumed": time.Hour, "until it ends": length} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, s := start(t, setup{}), newScript(delay)
			f.publish(numbered("soon", 10)...)
			w := f.peer("").run(parking(), s.handle)
			w.awaitResults(10)
			began := time.Now()
			require.NoError(t, f.consumer.Pause(t.Context(), began.Add(until)))
			paused := time.Now()
			if until > length {
				time.Sleep(length) // The retries fall due in the pause.
				require.NoError(t, f.consumer.Resume(t.Context()))
			}
			w.awaitSuccesses(s, 10)
			assert.Zero(t, w.callsBetween(paused.Add(notice), began.Add(length)))
			f.awaitIdle()
			assert.Equal(t, 20, w.calls.len())
		})
	}
}

func TestPauseHoldsPrefetchedMessages(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f, g := start(t, setup{}), newGate(t)
	f.publish(numbered("", 5)...)
	p, proxy := f.proxied()
	w := p.run(worker.Config{Concurrency: 1, Prefetch: 5}, g.handle)
	w.awaitCalls(1)
	testkit.Await(t, "a prefetch", func() bool { return f.info().NumPending == 0 })
	require.NoError(t, f.consumer.Pause(t.Context(), time.Now().Add(time.Hour)))
	time.Sleep(notice)
	g.open()
	w.awaitResults(1)
	f.awaitSent(proxy, 2, infoRequest)
	assert.Equal(t, 1, w.calls.len())

	require.NoError(t, f.consumer.Resume(t.Context()))
	f.awaitIdle()
	assert.ElementsMatch(t, numbered("", 5), bodies(w.calls.list()))
}

func TestPauseHoldsAReplayedLetter(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f, s := start(t, setup{}), newScript(0)
	f.publish("dead")
	cfg := worker.Config{DeadLetter: f.queue()}
	old := f.peer("").run(cfg, s.handle)
	old.awaitResults(1)
	require.NoError(t, f.consumer.Pause(t.Context(), time.Now().Add(time.Hour)))
	time.Sleep(notice)
	f.replayOne()
	p, proxy := f.proxied()
	fresh := p.run(cfg, s.handle)
	fresh.awaitHealthy()
	f.awaitSent(proxy, 3, infoRequest)
	assert.Equal(t, 1, old.calls.len()+fresh.calls.len())

	require.NoError(t, f.consumer.Resume(t.Context()))
	fresh.awaitSuccesses(s, 1)
	f.awaitIdle()
}

func TestMaxAckPendingBoundsParkedRetriesAtWork(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const limit, messages = 5, 50
	for _, workers := range []int{1, 2} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) {
			t.Parallel()
			f, s, g := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: limit}}), newScript(time.Second), newGate(t)
			f.publish(numbered("soon", messages)...)
			var w *running
			for range workers {
				w = f.peer("").run(worker.Config{Concurrency: messages, ParkAfter: time.Millisecond}, func(ctx context.Context, m *jetstream.Msg) error {
					if err := s.handle(ctx, m); err != nil {
						return err
					}
					return g.handle(ctx, m)
				})
			}
			w.awaitSuccesses(s, limit)
			testkit.Await(t, "every retry to be due", func() bool { return f.waitingRetries() == 0 })
			time.Sleep(notice) // No event shows that a worker has taken no more of them.
			assert.Equal(t, limit, s.successes(), "handlers at work")
			g.open()
			w.awaitSuccesses(s, messages)
			f.awaitIdle()
		})
	}
}

func TestMaxAckPendingOneIsAWishForOrder(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 1}})
	f.publish(numbered("", 3)...)
	w := f.run(worker.Config{Grace: -1}, blockOn(nil))
	w.awaitCalls(1)
	assert.Empty(t, f.diagnose(nil))

	cfg := parking()
	problems := f.diagnose(&cfg)
	require.Equal(t, []worker.ProblemKind{worker.ProblemOrder}, kinds(problems))
	assert.False(t, problems[0].Unsafe)
	w.stop()
	assert.Empty(t, w.problems.list())
	if f.Conn.ServerInfo().AtLeast(2, 12) {
		f.run(cfg, succeed).awaitProblem(worker.ProblemOrder)
	}
}

func TestMaxDeliverThatIsSetLaterEndsTheRun(t *testing.T) {
	t.Parallel()
	for _, keepsLetters := range []bool{true, false} {
		t.Run(fmt.Sprint("with dead letters: ", keepsLetters), func(t *testing.T) {
			t.Parallel()
			f := start(t, leaseOf(2*shortLease))
			cfg := worker.Config{Backoff: ack.Schedule{2 * moment}}
			if keepsLetters {
				cfg.MaxAttempts, cfg.DeadLetter = 1000, f.queue()
			}
			f.publish("job")
			w := f.peer("").run(cfg, fail)
			w.awaitResults(1)
			f.setMaxDeliver(3)
			err := w.wait()
			assert.ErrorIs(t, err, worker.ErrUnsafeConsumer)
			assert.ErrorContains(t, err, "MaxDeliver 3")

			f.setMaxDeliver(-1)
			if len(f.letters()) == 0 {
				assert.Equal(t, []string{"job"}, bodies(f.run(cfg, succeed).awaitCalls(1)))
			}
		})
	}
}

// logLines collects the output of a logger.
type logLines struct{ record[string] }

func (l *logLines) Write(line []byte) (int, error) {
	l.add(string(line))
	return len(line), nil
}

func TestRemovedFilterIsLoggedAndReported(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{FilterSubjects: []string{"s.kept", "s.dropped"}}})
	w := f.run(worker.Config{}, succeed)
	w.awaitPull()
	var log logLines
	js := testkit.Connect(t, f.URL, &reprise.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, nil).JS

	_, err := worker.CreateConsumer(t.Context(), js, "S", "C", "s.dropped", "s.added", "s.kept")
	require.NoError(t, err)
	_, err = worker.CreateConsumer(t.Context(), js, "S", "C", "s.kept", "s.added")
	require.NoError(t, err)
	assert.Equal(t, []string{"s.kept", "s.added"}, f.info().Config.FilterSubjects)
	testkit.Await(t, "the log", func() bool { return log.len() > 0 })
	require.Len(t, log.list(), 1, "the first call has removed nothing")
	assert.Contains(t, log.list()[0], "s.dropped")
	assert.Contains(t, w.awaitProblem(worker.ProblemFilters).Detail, "s.dropped")
	f.publishOn("s.kept", "job")
	w.awaitResults(1)
	w.stop()
}

func TestRetryThatKeepsFailingHoldsUpNoOtherUnderMaxAckPendingOne(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 1}})
	f.publish("bad", "good")
	w := f.run(worker.Config{ParkAfter: moment}, func(ctx context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered == 1 {
			return ack.RetryAfter(2*moment, errBoom)
		} else if err := failBad(ctx, m); err != nil {
			return ack.RetryAfter(moment, err)
		}
		return nil
	})
	testkit.Await(t, "the other retry", func() bool { return w.Stats().Acked == 1 })
}

func TestReplaysThatFillMaxAckPendingAreReported(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 2}})
	f.publish(numbered("", 3)...)
	w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue()}, fail)
	w.awaitResults(3)
	w.stop()
	_, err := f.queue().Replay(t.Context(), nil, nil)
	require.NoError(t, err)
	w = f.run(worker.Config{Backoff: ack.Schedule{time.Hour}, DeadLetter: f.queue()}, fail)
	assert.Contains(t, w.awaitProblem(worker.ProblemStall).Detail, "retry stream")
}
