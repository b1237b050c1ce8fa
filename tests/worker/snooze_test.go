package worker_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

// snoozeConfigs are the ways in which a snoozed message can wait. All but the first have a retry stream.
var snoozeConfigs = map[string]worker.Config{
	"under its lease": {}, "parked": parking(), "with keys": keyed(worker.Limits{}), "ordered": keyed(worker.Limits{Ordered: true}),
}

func eachSnoozeConfig(t *testing.T, test func(t *testing.T, cfg worker.Config)) {
	for name, cfg := range snoozeConfigs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name != "under its lease" {
				natstest.SkipBelow(t, "2.12")
			}
			test(t, cfg)
		})
	}
}

func TestSnoozeIsNoAttempt(t *testing.T) {
	t.Parallel()
	eachSnoozeConfig(t, func(t *testing.T, cfg worker.Config) {
		const lease = 2 * shortLease
		f := start(t, leaseOf(lease))
		cfg.MaxAttempts, cfg.DropExhausted, cfg.Backoff = 2, true, ack.Schedule{tick}
		delays := []time.Duration{tick, lease + moment, tick, 0, tick} // The third call fails.
		var calls atomic.Int32
		f.publish("body")
		w := f.run(cfg, func(_ context.Context, m *jetstream.Msg) error {
			assert.Equal(t, "body", string(m.Data()))
			clear(m.Data())
			if n := int(calls.Add(1)); n != 3 && n <= len(delays) {
				return fmt.Errorf("wrapped: %w", ack.Snooze(delays[n-1], errBoom))
			}
			return errBoom
		})
		results, all := w.awaitResults(6), w.calls.list()
		f.awaitIdle()
		assert.Equal(t, []int{1, 1, 1, 2, 2, 2}, w.attempts())
		for i, delay := range delays {
			assert.EqualValues(t, results[i].Attempt.N, all[i].Metadata().NumDelivered)
			assert.Equal(t, delay, results[i].Delay)
			assert.Equal(t, i != 2, results[i].Outcome == worker.Snoozed)
			assert.GreaterOrEqual(t, all[i+1].at.Sub(all[i].at), delay)
		}
		assert.Equal(t, worker.Dropped, results[5].Outcome)
		assert.ErrorIs(t, results[0].Err, errBoom)
		assert.EqualValues(t, 4, w.Stats().Snoozed)
	})
}

func TestMaxAgeEndsASnoozingMessage(t *testing.T) {
	t.Parallel()
	eachSnoozeConfig(t, func(t *testing.T, cfg worker.Config) {
		f := start(t, setup{})
		cfg.MaxAge, cfg.DeadLetter = time.Hour, f.queue()
		var calls atomic.Int32
		f.publish("body")
		w := f.run(cfg, func(context.Context, *jetstream.Msg) error {
			return ack.Snooze(time.Duration(calls.Add(1)-1)*time.Hour, errBoom)
		})
		assert.Equal(t, []worker.Outcome{worker.Snoozed, worker.DeadLettered}, outcomes(w.awaitResults(2)))
		assert.Equal(t, []string{"body"}, f.letterBodies())
		f.awaitIdle()
	})
}

func TestSnoozeOutlastsItsWorker(t *testing.T) {
	t.Parallel()
	eachSnoozeConfig(t, func(t *testing.T, cfg worker.Config) {
		const delay = time.Second // A short one waits in memory, unless there are keys.
		f := start(t, setup{})
		f.publish("body")
		first := f.run(cfg, func(context.Context, *jetstream.Msg) error { return ack.Snooze(delay, nil) })
		first.awaitResults(1)
		first.stop()
		second := f.run(cfg, succeed)
		result := second.awaitResults(1)[0]
		assert.GreaterOrEqual(t, second.calls.list()[0].at.Sub(first.calls.list()[0].at), delay)
		assert.Equal(t, result.Attempt.Unparked, result.Attempt.N == 1, "only a NAK costs an attempt")
		assert.Equal(t, cfg.ParkAfter > 0 || cfg.Key != nil, result.Attempt.Unparked)
	})
}

func TestSnoozedMessagesLeaveTheSlotsToOthers(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 20}})
	f.publish(append(numbered("snooze", 10), "good")...)
	w := f.run(worker.Config{Concurrency: 1}, func(_ context.Context, m *jetstream.Msg) error {
		if string(m.Data()) == "good" {
			return nil
		}
		return ack.Snooze(time.Hour, nil)
	})
	require.True(t, slices.Contains(outcomes(w.awaitResults(11)), worker.Acked))
	f.publish(numbered("snooze", 11)...)
	assert.Contains(t, w.awaitProblem(worker.ProblemStall).Cure, "ParkAfter")
}
