package worker_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestBatchHasOneKeyAndTheLimitsCountBatches(t *testing.T) {
	t.Parallel()
	const size, each = 20, 200
	for name, limits := range everyMode {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log, held := startKeyed(t, setup{}), newKeyLog(), newGate(t)
			f.publishKeys(1, each, "hangs", "a", "b")
			w := f.runBatches(worker.Batch{Size: size, Wait: forever}, keyed(limits), oneByOne(log.wrap(byKey{"hangs": held.handle}.handle)))
			f.awaitDone(log, 2*each)
			f.awaitSetAside(size, each)
			held.open()
			f.awaitDone(log, 3*each)
			f.awaitIdle()
			log.assertOrdered(t, each)
			assert.Equal(t, []int{size}, slices.Compact(w.sizes()), "also what comes from a shelf makes full batches")
			for _, msgs := range w.batches.list() {
				assert.Len(t, slices.CompactFunc(msgs, func(a, b *jetstream.Msg) bool { return keyOf(a) == keyOf(b) }), 1)
			}
		})
	}
}

func TestKeysThatWaitForTheirBatchesHoldUpNoOther(t *testing.T) {
	t.Parallel()
	const size = 10
	f, keys := startKeyed(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 100}}), numbered("k", 60)
	f.publishKeys(1, size-1, keys...)
	f.publishKeys(1, size, "full")
	w := f.runBatches(worker.Batch{Size: size, Wait: forever}, keyed(worker.Limits{}), allSucceed)
	assert.Equal(t, "full", keyOf(w.awaitCalls(size)[0].Msg))
	f.publishKeys(size, size, keys...)
	f.awaitIdle()
	assert.Equal(t, slices.Repeat([]int{size}, len(keys)+1), w.sizes())
	assert.Equal(t, []int{1}, slices.Compact(w.attempts()))
}

func TestWhatFollowsAFailureInAnOrderedBatchRunsAfterIt(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]worker.Handler{
		"an error":      fail,
		"a snooze":      func(context.Context, *jetstream.Msg) error { return ack.Snooze(moment, nil) },
		"a NAK":         func(_ context.Context, m *jetstream.Msg) error { return m.NakWithDelay(moment) },
		"a dead letter": func(context.Context, *jetstream.Msg) error { return ack.Permanent(errBoom) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, cfg := startKeyed(t, setup{}), ordered()
			cfg.MaxAttempts, cfg.DeadLetter = 2, f.queue()
			f.publishKeys(1, 5, "a")
			var failed atomic.Bool
			w := f.runBatches(worker.Batch{Size: 5, Wait: notice}, cfg, oneByOne(func(ctx context.Context, m *jetstream.Msg) error {
				if numberOf(m) == 3 && !failed.Swap(true) {
					return fail(ctx, m)
				} else if numberOf(m) == 5 {
					return m.Ack() // Even this must wait for its turn.
				}
				return nil
			}))
			w.awaitCalls(7)
			f.awaitIdle()
			want := []string{"1", "2", "3", "4", "5", "3", "4", "5"}
			if name == "a dead letter" {
				want = slices.Delete(want, 5, 6)
			}
			assert.Equal(t, want, bodies(w.calls.list()))
			results := w.awaitResults(len(want))
			assert.Equal(t, []worker.Outcome{worker.Snoozed, worker.Snoozed}, outcomes(results[3:5]))
			assert.Equal(t, []int{1, 1}, w.attempts()[len(want)-2:])
		})
	}
}

func TestOrderHoldsInBatchesThroughRetriesAndDeploys(t *testing.T) {
	t.Parallel()
	const each = 100
	f, log, accounts := startKeyed(t, setup{}), newKeyLog(), numbered("a", 20)
	f.publishKeys(1, each, accounts...)
	for round := range 3 {
		w := f.runBatches(worker.Batch{Size: 8, Wait: tick}, ordered(), untilAFailure(log.wrap(unreliable)))
		f.awaitDone(log, (round+1)*each*len(accounts)/3)
		if round == 2 {
			f.awaitIdle()
		}
		w.stop()
	}
	log.assertOrdered(t, each)
}

func TestAcksOfAnOrderedBatchLeaveInOrder(t *testing.T) {
	t.Parallel()
	const size = 300
	f := startKeyed(t, setup{})
	acks, err := f.Conn.Subscribe("$JS.ACK.S.C.>", nil)
	require.NoError(t, err)
	f.publishKeys(1, size, "a")
	w := f.peer("").runBatches(worker.Batch{Size: size, Wait: forever}, worker.Config{PerKey: worker.Limits{Ordered: true}}, allSucceed)
	for _, c := range w.awaitCalls(size) {
		sent, err := acks.Next(t.Context())
		require.NoError(t, err)
		require.Equal(t, c.Clone().Reply, sent.Subject)
	}
}

func TestOrderedBatchFromAShelfIsPurgedSideBySide(t *testing.T) {
	t.Parallel()
	f, held := startKeyed(t, setup{}), newGate(t)
	f.shelve(11).stop()
	w := f.peer("").runBatches(worker.Batch{Size: 10, Wait: forever}, ordered(), oneByOne(held.handle))
	w.awaitCalls(10)
	purge := "$JS.API.STREAM.PURGE." + retries.Name()
	requests, asked := f.swallow(purge), map[string]bool{}
	held.open()
	testkit.Await(t, "a purge for each", func() bool {
		if m, _ := requests.TryNext(); m != nil {
			asked[string(m.Data)] = true
		}
		return len(asked) >= 10
	})
	f.restore(purge)
	f.awaitIdle()
}

func TestBreakerJudgesBatchesAndProbesWithOneMessage(t *testing.T) {
	t.Parallel()
	f, repaired := startKeyed(t, setup{}), newGate(t)
	cfg := keyed(worker.Limits{Concurrency: 1, Breaker: &worker.Breaker{Failures: 2, Cooldown: ack.Schedule{5 * tick}}})
	cfg.Backoff = ack.Schedule{time.Hour}
	f.publishKeys(1, 100, "a")
	w := f.runBatches(worker.Batch{Size: 10, Wait: notice}, cfg, oneByOne(func(ctx context.Context, m *jetstream.Msg) error {
		switch numberOf(m) {
		case 10, 20: // One success is enough for a batch.
			return nil
		case 43:
			repaired.open()
		}
		return repaired.failUnless(ctx, m)
	}))
	w.awaitCalls(53)
	assert.Equal(t, []int{10, 10, 10, 10, 1, 1, 1, 10}, w.sizes()[:8])
}
