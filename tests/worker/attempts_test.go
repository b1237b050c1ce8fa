package worker_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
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
					time.Sleep(lease * 3 / 2)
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
		f.await("a prefetch", func() bool { return f.info().NumPending == 0 })
		time.Sleep(moment)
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
	f.await("a prefetch", func() bool { return f.info().Delivered.Stream == 2 })
	time.Sleep(moment)
	w.stop()
	f.awaitBacklog(worker.Backlog{Undelivered: 3, Unacked: 1})

	next := f.run(cfg, succeed)
	f.awaitIdle()
	assert.Equal(t, numbered("", 5), bodies(append(w.calls.list(), next.calls.list()...)))
}
