package worker_test

import (
	"context"
	"fmt"
	"slices"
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

func TestPrefetchThatIsHandedBackCostsNoAttempt(t *testing.T) {
	t.Parallel()
	const fast, later, lease = 2000, 1000, 2 * shortLease
	for _, keepsLetters := range []bool{true, false} {
		t.Run(fmt.Sprint("with dead letters: ", keepsLetters), func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{stream: jetstream.StreamConfig{Storage: jetstream.MemoryStorage}, consumer: leaseOf(lease).consumer})
			f.publish(slices.Concat(numbered("good", fast), []string{"good but slow"}, numbered("soon", later))...)
			cfg, s := worker.Config{Concurrency: 1, MaxAttempts: 2, DropExhausted: !keepsLetters}, newScript(0)
			if keepsLetters {
				cfg.DeadLetter = f.queue()
			}
			w := f.run(cfg, func(ctx context.Context, m *jetstream.Msg) error {
				if string(m.Data()) == "good but slow" {
					workFor(lease * 3 / 2)
				}
				return s.handle(ctx, m)
			})
			w.awaitCalls(fast + 1)
			f.awaitIdle()
			w.stop()
			assert.Zero(t, w.Stats().Dropped+w.Stats().DeadLettered, "given up after one call")
			assert.Equal(t, fast+1+later, s.successes())
		})
	}
}

func TestRollingDeployCostsOnlyTheCallsThatItCutsShort(t *testing.T) {
	t.Parallel()
	const messages, deploys, maxAttempts = 6, 3, 5
	f := start(t, leaseOf(time.Hour))
	f.publish(numbered("", messages)...)
	cfg := worker.Config{Concurrency: 1, Prefetch: messages, Grace: -1, MaxAttempts: maxAttempts, Backoff: ack.Schedule{0}, DeadLetter: f.queue()}
	var calls []call
	for range deploys {
		w := f.run(cfg, blockOn(nil))
		w.awaitCalls(1)
		testkit.Await(t, "a prefetch", func() bool { return f.info().NumPending == 0 })
		f.CatchUp()
		w.stop()
		calls = append(calls, w.calls.list()...)
	}
	w := f.run(cfg, fail)
	f.awaitIdle()
	w.stop()

	attempts := map[string][]uint64{}
	for _, c := range append(calls, w.calls.list()...) {
		attempts[string(c.Data())] = append(attempts[string(c.Data())], c.Metadata().NumDelivered)
	}
	for _, body := range numbered("", messages) {
		assert.Equal(t, []uint64{1, 2, 3, 4, 5}, attempts[body], "message %s", body)
	}
	letters := f.letters()
	assert.Len(t, letters, messages)
	for _, letter := range letters {
		assert.Equal(t, maxAttempts, letter.Attempts)
	}
}

func TestHandBackKeepsTheOrderUnderMaxAckPendingOne(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 1, AckWait: time.Hour}})
	f.publish(numbered("", 5)...)
	cfg := worker.Config{Concurrency: 1, Prefetch: 2, Grace: -1, DeadLetter: f.queue()}
	w := f.run(cfg, func(ctx context.Context, m *jetstream.Msg) error {
		assert.NoError(t, m.Ack()) // This lets the next one in, which finds no slot.
		return blockOn(nil)(ctx, m)
	})
	testkit.Await(t, "a prefetch", func() bool { return f.info().Delivered.Stream == 2 })
	f.CatchUp()
	w.stop()
	f.awaitBacklog(worker.Backlog{Undelivered: 3, Unacked: 1})

	next := f.run(cfg, succeed)
	f.awaitIdle()
	assert.Equal(t, numbered("", 5), bodies(append(w.calls.list(), next.calls.list()...)))
}

// stopWithPrefetch stops a worker that has a retry stream, one message in its handler, and one more that waits.
func (f *workerEnv) stopWithPrefetch(cfg worker.Config, deliver func()) {
	f.T.Helper()
	f.publish("in the handler")
	cfg.Concurrency, cfg.Prefetch, cfg.Grace = 1, 4, time.Hour
	g := newGate(f.T)
	w := f.run(cfg, g.handle)
	w.awaitCalls(1)
	before := f.info().Delivered.Consumer
	deliver()
	testkit.Await(f.T, "a prefetch", func() bool { return f.info().Delivered.Consumer > before })
	f.CatchUp()
	w.beginStop()
	g.open()
	require.NoError(f.T, w.wait())
	require.Equal(f.T, 1, w.calls.len())
}

func TestHandBackThatTheRetryStreamRefusesIsANak(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	f.createRetryStream(jetstream.StreamConfig{MaxMsgsPerSubject: 1})
	f.stopWithPrefetch(worker.Config{DeadLetter: f.queue()}, func() { f.publish("waits") })
	assert.Equal(t, "waits", string(f.fetch(1)[0].Data()))
}

func TestHandBackLeavesAScheduleWhereItIs(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{stream: jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy, AllowMsgSchedules: true, AllowRollup: true}})
	f.stopWithPrefetch(worker.Config{DeadLetter: f.queue()}, func() {
		_, err := f.JS.Publish(t.Context(), "s.schedule", nil, &jetstream.PublishOptions{
			Schedule: &jetstream.Schedule{Target: "s.target", At: time.Now().Add(time.Hour)},
		})
		require.NoError(t, err)
	})
	f.awaitBacklog(worker.Backlog{Unacked: 1})
}

func TestHandBackOfAMessageThatIsParkedAlreadyIsAnAck(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, leaseOf(time.Hour))
	f.stopWithPrefetch(parking(), f.parkWithoutAck("parked"))
	f.awaitBacklog(worker.Backlog{Parked: 1})
}
