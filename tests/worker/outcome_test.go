package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

func TestGapsFollowThePolicy(t *testing.T) {
	t.Parallel()
	policy := ack.Schedule{200 * time.Millisecond, 400 * time.Millisecond, 800 * time.Millisecond}
	f := start(t, setup{})
	other := f.peer("")
	otherConsumer, err := worker.CreateConsumer(t.Context(), f.JS, "S", "ALONE")
	require.NoError(t, err)
	alone := *f
	alone.consumer = otherConsumer
	cfg := worker.Config{Backoff: policy}
	teams := [][]*running{{alone.run(cfg, failUntil(4))}, {f.run(cfg, failUntil(4)), other.run(cfg, failUntil(4))}}
	f.publish("job")
	f.awaitIdle()
	alone.awaitIdle()

	for _, team := range teams {
		var calls []call
		var delays []time.Duration
		for _, w := range team {
			w.stop()
			calls = append(calls, w.calls.list()...)
			for _, r := range w.results.list() {
				delays = append(delays, r.Delay)
			}
		}
		slices.SortFunc(calls, func(a, b call) int { return a.at.Compare(b.at) })
		require.Len(t, calls, 4)
		assert.ElementsMatch(t, append([]time.Duration{0}, policy...), delays)
		for i, delay := range policy {
			assert.GreaterOrEqual(t, calls[i+1].at.Sub(calls[i].at), delay)
		}
	}
}

func TestZeroConfigBacksOffAndDropsNothing(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("plain", "permanent")
	w := f.run(worker.Config{}, func(_ context.Context, m *jetstream.Msg) error {
		if string(m.Data()) == "permanent" {
			return ack.Permanent(errBoom)
		}
		return errBoom
	})
	results := w.awaitResults(4)
	for _, r := range results {
		full := time.Second << (r.Attempt.N - 1)
		assert.Equal(t, worker.Retried, r.Outcome)
		assert.InDelta(t, 0.9*float64(full), float64(r.Delay), 0.1*float64(full))
	}
	assert.NotEqual(t, results[0].Delay, results[1].Delay, "jitter")
	calls := w.calls.list()
	assert.GreaterOrEqual(t, calls[2].at.Sub(calls[0].at), 800*time.Millisecond)
	assert.Contains(t, w.awaitProblem(worker.ProblemNoDeadLetter).Cure, "DeadLetter")
	w.stop()
	f.awaitBacklog(worker.Backlog{Unacked: 2})
}

func TestWrappedRetryAfterSetsTheDelay(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(shortLease))
	f.publish("job")
	w := f.run(worker.Config{Backoff: ack.Schedule{0}}, func(_ context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered == 1 {
			return fmt.Errorf("call: %w", ack.RetryAfter(2*time.Second, errBoom))
		}
		return nil
	})
	calls := w.awaitCalls(2)
	assert.GreaterOrEqual(t, calls[1].at.Sub(calls[0].at), 2*time.Second)
}

func TestPanicAndGoexitAreFailures(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("panic", "exit", "healthy")
	var log bytes.Buffer
	w := f.run(worker.Config{Concurrency: 1, MaxAttempts: 2, Backoff: ack.Schedule{0}, DeadLetter: f.queue(), Logger: slog.New(slog.NewTextHandler(&log, nil))},
		func(_ context.Context, m *jetstream.Msg) error {
			switch string(m.Data()) {
			case "panic":
				panic("out of cheese")
			case "exit":
				runtime.Goexit()
			}
			return nil
		})
	f.awaitIdle()
	w.stop()

	var panicked *worker.PanicError
	require.ErrorAs(t, w.results.list()[0].Err, &panicked)
	assert.Equal(t, "out of cheese", panicked.Value)
	assert.Contains(t, log.String(), t.Name())
	letters := f.letters()
	require.Len(t, letters, 2)
	for _, letter := range letters {
		assert.Contains(t, letter.Error, t.Name(), "the stack")
	}
	stats := w.Stats()
	stats.HandlerTime = 0
	assert.Equal(t, worker.Stats{Started: 5, Acked: 1, Retried: 2, DeadLettered: 2}, stats)
}

func TestErrorWhoseMethodsPanicIsAPanicOfTheHandler(t *testing.T) {
	t.Parallel()
	var unset *url.Error
	for name, result := range map[string]error{"nil pointer": unset, "wrapped": fmt.Errorf("post: %w", unset)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{})
			f.publish("job")
			w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue(), Logger: slog.New(slog.DiscardHandler)},
				func(context.Context, *jetstream.Msg) error { return result })
			results := w.awaitResults(1)
			assert.Equal(t, worker.DeadLettered, results[0].Outcome)
			assert.ErrorAs(t, results[0].Err, new(*worker.PanicError))
		})
	}
}

func TestHandlerSettlesTheMessageItself(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	p, proxy := f.proxied()
	f.publish("job")
	w := p.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue()}, func(_ context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered == 1 {
			return m.Nak()
		}
		return errors.Join(m.Term(), errBoom)
	})
	assert.Equal(t, []worker.Outcome{worker.Settled, worker.Settled}, outcomes(w.awaitResults(2)))
	w.stop()
	assert.Equal(t, []string{"-NAK", "+TERM"}, proxy.AckBodies())
	assert.Empty(t, f.letters())
}

func TestTimeoutEndsTheHandlersContext(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	w := f.run(worker.Config{Timeout: 50 * time.Millisecond, MaxAttempts: 1, DeadLetter: f.queue()}, blockOn(nil))
	result := w.awaitResults(1)[0]
	assert.ErrorIs(t, result.Err, worker.ErrTimeout)
	assert.Equal(t, worker.DeadLettered, result.Outcome)
	assert.Positive(t, result.HandlerTime)
	assert.Equal(t, result.HandlerTime, w.Stats().HandlerTime)
}

func TestMaxAgeGivesUpBeforeARetryThatWouldBeTooLate(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	w := f.run(worker.Config{MaxAge: time.Hour, Backoff: ack.Schedule{time.Millisecond, time.Hour}, DeadLetter: f.queue()}, fail)
	assert.Equal(t, []worker.Outcome{worker.Retried, worker.DeadLettered}, outcomes(w.awaitResults(2)))
}

func TestDropExhausted(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	w := f.run(worker.Config{MaxAttempts: 2, Backoff: ack.Schedule{0}, DropExhausted: true}, fail)
	assert.Equal(t, []worker.Outcome{worker.Retried, worker.Dropped}, outcomes(w.awaitResults(2)))
	f.awaitIdle()
	_, err := f.JS.Stream(t.Context(), retries.Name())
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound, "it needs no retry stream")
}

func TestHooksAndMiddlewareNest(t *testing.T) {
	t.Parallel()
	type key struct{}
	var trace record[string]
	note := func(ctx context.Context, what string) { trace.add(fmt.Sprint(what, ":", ctx.Value(key{}))) }
	hook := func(name string) worker.Hook {
		return worker.Hook{
			Started: func(ctx context.Context, _ *jetstream.Msg, _ worker.Attempt) context.Context {
				note(ctx, "start "+name)
				return context.WithValue(ctx, key{}, name)
			},
			Finished: func(ctx context.Context, _ *jetstream.Msg, r worker.Result) { note(ctx, name+" "+r.Outcome.String()) },
		}
	}
	wrap := func(name string) worker.Middleware {
		return func(next worker.Handler) worker.Handler {
			return func(ctx context.Context, m *jetstream.Msg) error { note(ctx, name); return next(ctx, m) }
		}
	}
	f := start(t, setup{})
	f.publish("job")
	w := f.run(worker.Config{
		Hooks: []worker.Hook{hook("a"), hook("b")}, Middleware: []worker.Middleware{wrap("outer"), wrap("inner")},
		DeadLetter: putFunc(func(ctx context.Context, _ *jetstream.Msg, _ deadletter.Failure) error { note(ctx, "put"); return nil }),
	}, func(context.Context, *jetstream.Msg) error { return ack.Permanent(errBoom) })
	w.awaitResults(1)
	assert.Equal(t, []string{"start a:<nil>", "start b:a", "outer:b", "inner:b", "put:b", "b dead-lettered:b", "a dead-lettered:b"}, trace.list())
}
