package worker_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestBatchStartsWhenItIsFullOrHasWaited(t *testing.T) {
	t.Parallel()
	const wait = 3 * notice
	f := start(t, setup{})
	w := f.runBatches(worker.Batch{Size: 100, Wait: wait}, worker.Config{Concurrency: 1}, allSucceed)
	w.awaitPull()
	f.publish(numbered("a", 200)...)
	w.awaitCalls(200)
	began := time.Now()
	f.publish(numbered("b", 30)...)
	calls := w.awaitCalls(230)
	assert.Equal(t, []int{100, 100, 30}, w.sizes())
	assert.Equal(t, append(numbered("a", 200), numbered("b", 30)...), bodies(calls))
	assert.GreaterOrEqual(t, calls[200].at.Sub(began), wait)
	f.awaitIdle()
	assert.Empty(t, w.problems.list())
}

func TestConcurrencyCountsBatches(t *testing.T) {
	t.Parallel()
	f, held := start(t, setup{}), newGate(t)
	f.publish(numbered("m", 1000)...)
	w := f.runBatches(worker.Batch{Size: 50, Wait: forever}, worker.Config{Concurrency: 3}, oneByOne(held.handle))
	w.awaitCalls(150)
	f.CatchUp()
	assert.Equal(t, []int{50, 50, 50}, w.sizes())
	assert.Equal(t, 150, f.info().NumAckPending, "it leaves the rest to other workers")
	held.open()
	f.awaitIdle()
}

func TestEachMessageOfABatchHasItsOwnFate(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	f.publish("good", "retried", "parked", "snoozed", "dead", "exhausted", "settled")
	var snoozed atomic.Bool
	cfg := worker.Config{MaxAttempts: 2, Backoff: ack.Schedule{tick}, ParkAfter: time.Minute, DeadLetter: f.queue()}
	w := f.runBatches(worker.Batch{Size: 7, Wait: notice}, cfg, oneByOne(func(ctx context.Context, m *jetstream.Msg) error {
		body := string(m.Data())
		clear(m.Data())
		switch {
		case body == "retried":
			return failUntil(2)(ctx, m)
		case body == "parked":
			return ack.RetryAfter(time.Hour, errBoom)
		case body == "snoozed" && !snoozed.Swap(true):
			return ack.Snooze(tick, nil)
		case body == "dead":
			return ack.Permanent(errBoom)
		case body == "exhausted":
			return errBoom
		case body == "settled":
			return m.Term()
		}
		return nil
	}))
	results := w.awaitResults(10)
	assert.Equal(t, []worker.Outcome{
		worker.Acked, worker.Retried, worker.Parked, worker.Snoozed, worker.DeadLettered, worker.Retried, worker.Settled,
	}, outcomes(results[:7]))
	assert.Equal(t, worker.Attempt{N: 1, BatchSize: 7}, results[0].Attempt)
	assert.ElementsMatch(t, []int{2, 1, 2}, w.attempts()[7:])
	f.awaitBacklog(worker.Backlog{Parked: 1})
	assert.Equal(t, []string{"dead", "exhausted"}, f.letterBodies())
	stats := w.Stats()
	stats.HandlerTime = 0
	assert.Equal(t, worker.Stats{Started: 10, Acked: 3, Retried: 2, Parked: 1, DeadLettered: 2, Settled: 1, Snoozed: 1}, stats)
}

func TestWhatFailsAWholeBatch(t *testing.T) {
	t.Parallel()
	for want, misbehave := range map[string]worker.BatchHandler{
		"panicked: boom":                func(context.Context, []*jetstream.Msg) []error { panic("boom") },
		"runtime.Goexit":                func(context.Context, []*jetstream.Msg) []error { runtime.Goexit(); return nil },
		"nil pointer":                   oneByOne(func(context.Context, *jetstream.Msg) error { return (*jetstream.APIError)(nil) }),
		"1 results for a batch of 3":    func(context.Context, []*jetstream.Msg) []error { return []error{nil} },
		"0 results for a batch of 3":    func(context.Context, []*jetstream.Msg) []error { return []error{} },
		"the handler timed out: contex": oneByOne(func(ctx context.Context, _ *jetstream.Msg) error { <-ctx.Done(); return ctx.Err() }),
		"reordered": func(_ context.Context, msgs []*jetstream.Msg) []error {
			slices.Reverse(msgs)
			return []error{errBoom, nil, nil}
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{})
			f.publish("a", "b", "c")
			cfg := worker.Config{Backoff: ack.Schedule{tick}, Timeout: moment, Concurrency: 1}
			w := f.runBatches(worker.Batch{Size: 3, Wait: forever}, cfg, func(ctx context.Context, msgs []*jetstream.Msg) []error {
				if msgs[0].Metadata().NumDelivered == 1 {
					return misbehave(ctx, msgs)
				}
				return nil
			})
			results := w.awaitResults(6)
			assert.Equal(t, []int{1, 1, 1, 2, 2, 2}, w.attempts())
			for _, r := range results[:3] {
				assert.Equal(t, worker.Retried, r.Outcome)
				assert.ErrorContains(t, r.Err, want)
			}
			f.awaitIdle()
		})
	}
}

func TestMessageThatPanicsItsBatchTakesNoNeighbourAlong(t *testing.T) {
	t.Parallel()
	const n = 40
	for name, cfg := range map[string]worker.Config{
		"one attempt":    {MaxAttempts: 1},
		"two attempts":   {MaxAttempts: 2},
		"parked":         {MaxAttempts: 3, ParkAfter: time.Nanosecond},
		"a MaxAge":       {MaxAge: time.Nanosecond},
		"never given up": {},
		"ordered":        {MaxAttempts: 3, PerKey: worker.Limits{Ordered: true}},
		"a shared rate":  {MaxAttempts: 2, Key: keyOf, PerKey: worker.Limits{Rate: 15, Shared: true}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if cfg.ParkAfter > 0 || cfg.Key != nil || cfg.PerKey.Ordered {
				natstest.SkipBelow(t, "2.12")
			}
			f := start(t, setup{})
			if cfg.Backoff = (ack.Schedule{tick}); name != "never given up" {
				cfg.DeadLetter = f.queue()
			}
			f.publishKeys(1, n, "a")
			var stored record[int]
			w := f.runBatches(worker.Batch{Size: n, Wait: moment}, cfg, func(_ context.Context, msgs []*jetstream.Msg) []error {
				var rows []int
				for _, m := range msgs {
					rows = append(rows, numberOf(m))
					clear(m.Data())
				}
				if slices.Contains(rows, 7) || slices.Contains(rows, 33) {
					panic("poison")
				}
				for _, row := range rows {
					stored.add(row)
				}
				return nil
			})
			w.awaitAcked(n - 2)
			got := stored.list()
			if !cfg.PerKey.Ordered {
				slices.Sort(got)
			}
			assert.Equal(t, slices.DeleteFunc(upTo(n), func(row int) bool { return row == 7 || row == 33 }), got)
			var retried int
			for _, r := range w.results.list() {
				assert.False(t, r.Outcome == worker.Acked && r.Attempt.N > 2, "a neighbour has lost more than one attempt")
				if r.Outcome == worker.Acked && r.Attempt.N > 1 {
					retried++
				}
			}
			if cfg.PerKey.Ordered {
				assert.LessOrEqual(t, retried, 2, "for each culprit, only the first of a batch waits for the backoff")
			}
			if cfg.DeadLetter != nil {
				f.awaitIdle()
				assert.ElementsMatch(t, []string{"7", "33"}, f.letterBodies())
			}
			if cfg.MaxAttempts > 0 {
				assert.Equal(t, cfg.MaxAttempts, f.letters()[0].Attempts)
			}
		})
	}
}

func TestMessagesKeepTheirLeasesWhileABatchFillsAndRuns(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(shortLease))
	f.publish("a", "b", "c")
	w := f.runBatches(worker.Batch{Size: 10, Wait: 3 * shortLease}, worker.Config{}, oneByOne(taking(shortLease/2)))
	w.awaitAcked(3)
	f.awaitIdle()
	assert.Equal(t, []int{3}, w.sizes())
	assert.EqualValues(t, 3, f.info().Delivered.Consumer)
}

func TestBatchEndsWhenOneOfItsLeasesIsLost(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(shortLease))
	p, proxy := f.proxied()
	f.publish("settled", "held")
	w := p.runBatches(worker.Batch{Size: 2, Wait: forever}, worker.Config{Grace: -1}, func(ctx context.Context, msgs []*jetstream.Msg) []error {
		return []error{msgs[0].Ack(), blockOn(nil)(ctx, msgs[1])}
	})
	testkit.Await(t, "the first ack", func() bool { return f.info().AckFloor.Stream == 1 })
	proxy.Stall()
	results := w.awaitResults(2)
	proxy.Resume()
	assert.Equal(t, []worker.Outcome{worker.Settled, worker.LeaseLost}, outcomes(results))
	assert.ErrorIs(t, results[1].Err, ack.ErrLeaseLost)
}

func TestStopHandsAPartFilledBatchOver(t *testing.T) {
	t.Parallel()
	for name, attempt := range map[string]int{"through the retry stream": 1, "by a NAK": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, cfg := start(t, leaseOf(time.Hour)), worker.Config{}
			if attempt == 1 {
				cfg.MaxAttempts, cfg.DeadLetter = 1, f.queue()
			}
			f.publish("a", "b", "c")
			first := f.runBatches(worker.Batch{Size: 10, Wait: forever}, cfg, allSucceed)
			f.awaitBacklog(worker.Backlog{Unacked: 3})
			f.CatchUp()
			first.stop()
			second := f.runBatches(worker.Batch{Size: 3, Wait: forever}, cfg, allSucceed)
			second.awaitResults(3)
			assert.Empty(t, first.sizes())
			assert.Equal(t, []int{attempt, attempt, attempt}, second.attempts())
			f.awaitIdle()
		})
	}
}

func TestStopFinishesAPartFilledBatchThatWouldNotComeBack(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxDeliver: 1}})
	f.publish("a", "b", "c")
	w := f.runBatches(worker.Batch{Size: 10, Wait: forever}, worker.Config{DropExhausted: true}, allSucceed)
	f.awaitBacklog(worker.Backlog{Unacked: 3})
	w.stop()
	assert.Equal(t, []int{3}, w.sizes())
}

func TestMaxAckPendingBelowTheSizeIsSaidAtTheStart(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 20}})
	w := f.runBatches(worker.Batch{Size: 50, Wait: forever}, worker.Config{}, allSucceed)
	assert.Contains(t, w.awaitProblem(worker.ProblemBatchSize).Detail, "MaxAckPending 20 is below Batch.Size 50")
	f.publish(numbered("m", 60)...)
	f.awaitIdle()
	assert.Equal(t, []int{20, 20, 20}, w.sizes(), "they do not wait for what cannot come")
}

func TestWorkersThatShareMaxAckPendingDoNotWaitForFullBatches(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 100}})
	for i := range 3 {
		f.peer("").runBatches(worker.Batch{Size: 100, Wait: forever}, worker.Config{}, allSucceed)
		testkit.Await(t, "its pull", func() bool { return f.info().NumWaiting > i })
	}
	f.publish(numbered("m", 2000)...)
	testkit.Await(t, "all but the last ones", func() bool { return f.info().NumPending == 0 })
}

func TestFewLargeRetriesAreReadAtOnce(t *testing.T) {
	t.Parallel()
	const n = 50
	f := startKeyed(t, setup{server: natstest.Config{Text: "max_payload: 4096"}})
	f.publish(padded("m", n, 4000)...)
	first := f.run(parking(), func(context.Context, *jetstream.Msg) error { return ack.RetryAfter(3*notice, errBoom) })
	first.awaitResults(n)
	first.stop()
	requests := f.swallow("$JS.API.STREAM.MSG.GET." + retries.Name())
	f.peer("").runBatches(worker.Batch{Size: 10}, worker.Config{Grace: -1}, allSucceed)
	var parts int
	count := func() bool {
		for m, _ := requests.TryNext(); m != nil; m, _ = requests.TryNext() {
			parts += strings.Count(string(m.Data), ".body.")
		}
		return parts >= 8
	}
	testkit.Await(t, "the first requests", count)
	time.Sleep(notice) // The other retries fall due, and no event shows that a read has not begun.
	count()
	assert.Equal(t, 8, parts)
}

func TestRetriesAndNewMessagesShareABatch(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("dead")
	f.giveUp(jetstream.Priority{})
	f.replayOne()
	w := f.runBatches(worker.Batch{Size: 3, Wait: forever}, worker.Config{DeadLetter: f.queue()}, allSucceed)
	w.awaitPull()
	testkit.Await(t, "the replay to be delivered", func() bool {
		due, err := f.JS.Consumer(t.Context(), retries.Name(), testkit.DueConsumer)
		return err == nil && due.CachedInfo().NumAckPending == 1
	})
	f.publish("a", "b")
	f.awaitIdle()
	assert.Equal(t, []int{3}, w.sizes())
}

func TestHooksOfABatchNestAndSurviveEachOther(t *testing.T) {
	t.Parallel()
	type key struct{}
	f := start(t, setup{})
	f.publish("a", "unlucky", "b")
	var events record[string]
	note := func(ctx context.Context, event string) { events.add(event + " in " + ctx.Value(key{}).(string)) }
	w := f.runBatches(worker.Batch{Size: 3, Wait: forever}, worker.Config{Backoff: ack.Schedule{time.Hour}, Hooks: []worker.Hook{{
		BatchStarted: func(ctx context.Context, _ []*jetstream.Msg) context.Context {
			return context.WithValue(ctx, key{}, "batch")
		},
		Started: func(ctx context.Context, m *jetstream.Msg, _ worker.Attempt) context.Context {
			if note(ctx, "start"); string(m.Data()) == "unlucky" {
				panic("boom")
			}
			return context.WithValue(ctx, key{}, string(m.Data()))
		},
		Finished: func(ctx context.Context, _ *jetstream.Msg, r worker.Result) {
			note(ctx, r.Outcome.String())
			panic("boom")
		},
		BatchFinished: func(ctx context.Context, msgs []*jetstream.Msg, results []worker.Result) {
			note(ctx, string(msgs[1].Data())+" "+results[1].Outcome.String())
		},
	}}}, func(ctx context.Context, _ []*jetstream.Msg) []error { note(ctx, "handler"); return nil })
	w.await("the last hook", func() bool { return events.len() == 8 })
	require.Equal(t, []string{"a", "b"}, bodies(w.calls.list()))
	assert.Equal(t, "start in batch, start in batch, start in batch, handler in batch, acked in a, retried in batch, acked in b, unlucky retried in batch",
		strings.Join(events.list(), ", "))
}

func TestBatchHandlerMayDrainItsConnection(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("a")
	p := f.peer("")
	w := p.runBatches(worker.Batch{Size: 1}, worker.Config{}, oneByOne(func(ctx context.Context, _ *jetstream.Msg) error { return p.Conn.Drain(ctx) }))
	require.NoError(t, w.wait())
	f.awaitIdle()
}
