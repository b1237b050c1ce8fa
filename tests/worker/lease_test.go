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
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// ofFirstDeliveries returns the bodies of those acks that are for a first delivery.
func ofFirstDeliveries(acks []testkit.Frame) (bodies []string) {
	for _, frame := range acks {
		if metadata, _ := msg.ParseMetadata(frame.Subject); metadata.NumDelivered == 1 {
			bodies = append(bodies, frame.Data)
		}
	}
	return bodies
}

func TestPullsOnlyForFreeSlots(t *testing.T) {
	t.Parallel()
	for prefetch, delivered := range map[int]int{0: 3, -1: 3, 4: 7} {
		t.Run(fmt.Sprint("prefetch ", prefetch), func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{})
			f.publish(numbered("", 20)...)
			gate := make(chan struct{})
			w := f.run(worker.Config{Concurrency: 3, Prefetch: prefetch}, blockOn(gate))
			w.awaitCalls(3)
			testkit.Await(t, "the prefetch", func() bool { return prefetch <= 0 || f.info().NumAckPending > 3 })
			f.CatchUp()
			assert.Equal(t, 3, w.calls.len())
			assert.LessOrEqual(t, f.info().NumAckPending, delivered)
			close(gate)
			f.awaitIdle()
			assert.ElementsMatch(t, numbered("", 20), bodies(w.calls.list()))
		})
	}
}

func TestPrefetchGrowsForFastHandlersAndGoesBackWhenTheySlow(t *testing.T) {
	t.Parallel()
	const total = 4000
	f := start(t, leaseOf(shortLease))
	f.publish(numbered("", total)...)
	gate := make(chan struct{})
	var ahead atomic.Bool
	w := f.run(worker.Config{Concurrency: 1}, func(ctx context.Context, m *jetstream.Msg) error {
		// A busy machine can make any one stretch look slow, so it stops at the first that is not.
		if ahead.Load() || m.Metadata().StreamSeq%250 != 0 {
			return nil
		}
		if info, err := f.consumer.Info(ctx); err != nil || info.Delivered.Stream < m.Metadata().StreamSeq+10 {
			return err
		}
		ahead.Store(true)
		return blockOn(gate)(ctx, m)
	})
	testkit.Await(t, "a prefetch", ahead.Load)

	peer := f.peer("").run(worker.Config{}, succeed)
	f.awaitBacklog(worker.Backlog{Unacked: 1})
	close(gate)
	f.awaitIdle()
	assert.Equal(t, total, w.calls.len()+peer.calls.len())
}

func TestSlowHandlersKeepTheirLeases(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(shortLease))
	gate := make(chan struct{})
	cfg := worker.Config{Concurrency: 2, Prefetch: 1}
	a, b := f.run(cfg, blockOn(gate)), f.peer("").run(cfg, blockOn(gate))
	f.publish(numbered("", 5)...)
	testkit.Await(t, "four calls", func() bool { return a.calls.len()+b.calls.len() == 4 })
	time.Sleep(3 * shortLease) // Only renewals keep the leases for so long.
	close(gate)
	f.awaitIdle()
	assert.ElementsMatch(t, numbered("", 5), bodies(append(a.calls.list(), b.calls.list()...)))
	assert.EqualValues(t, 5, f.info().Delivered.Consumer)
}

func TestLostLeaseEndsTheHandlerAndSendsNothingStale(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(shortLease))
	p, proxy := f.proxied()
	f.publish("job")
	var lateAck error
	w := p.run(worker.Config{Concurrency: 1, MaxAttempts: 1, DeadLetter: f.queue()}, func(ctx context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered > 1 {
			return nil
		}
		proxy.Stall()
		_ = m.InProgress() // It is queued, which must not pass for a renewal.
		<-ctx.Done()
		lateAck = m.InProgress()
		return context.Cause(ctx)
	})
	result := w.awaitResults(1)[0]
	assert.Equal(t, worker.LeaseLost, result.Outcome)
	assert.ErrorIs(t, result.Err, ack.ErrLeaseLost)
	assert.ErrorIs(t, lateAck, ack.ErrLeaseLost)

	proxy.Resume()
	assert.Equal(t, worker.Acked, w.awaitResults(2)[1].Outcome, "the slot has a fresh context")
	w.stop()
	first := ofFirstDeliveries(proxy.Acks())
	assert.Subset(t, []string{"+WPI"}, first)
	assert.LessOrEqual(t, len(first), 2, "the handler's and the keeper's, both sent within the lease")
	assert.Empty(t, f.letters())
}

func TestPrefetchedMessagesLapseOnAStalledLinkToo(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(shortLease))
	p, proxy := f.proxied()
	f.publish("at work", "prefetched")
	gate := make(chan struct{})
	w := p.run(worker.Config{Concurrency: 1, Prefetch: 2}, func(context.Context, *jetstream.Msg) error { <-gate; return errBoom })
	w.awaitCalls(1)
	testkit.Await(t, "a renewal of the prefetched message", func() bool {
		return slices.ContainsFunc(proxy.Acks(), func(frame testkit.Frame) bool {
			metadata, _ := msg.ParseMetadata(frame.Subject)
			return metadata.StreamSeq == 2
		})
	})
	proxy.Stall()
	before := len(proxy.Acks())
	time.Sleep(2 * shortLease) // The stall outlasts the leases.
	close(gate)
	w.awaitResults(1)
	time.Sleep(moment) // The slot could take the other message. No round trip passes the stall.
	assert.Equal(t, []string{"at work"}, bodies(w.calls.list()))
	w.cancel()
	proxy.Resume()
	require.NoError(t, w.wait())

	late := ofFirstDeliveries(proxy.Acks()[before:])
	assert.Subset(t, []string{"+WPI"}, late)
	assert.LessOrEqual(t, len(late), 2, "one each, sent within its lease")
}

// The lease lapses between two of the worker's checks, as it does while a process is suspended.
func TestLeaseThatLapsesUnseenGetsNoAck(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		inHandler bool
		putErr    error
		puts      int
	}{
		"in the handler":             {inHandler: true},
		"while the letter is stored": {puts: 1},
		"while the letter fails":     {putErr: errBoom, puts: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, g := start(t, leaseOf(time.Hour)), newGate(t)
			p, proxy := f.proxied()
			var puts, waiting atomic.Int64
			wait := func() { waiting.Add(1); <-g.opened }
			w := p.run(worker.Config{MaxAttempts: 1, DeadLetter: putFunc(func(context.Context, *jetstream.Msg, deadletter.Failure) error {
				puts.Add(1)
				wait()
				return row.putErr
			})}, func(_ context.Context, m *jetstream.Msg) error {
				if m.Metadata().NumDelivered > 1 {
					return nil
				} else if row.inHandler {
					wait()
				}
				return errBoom
			})
			f.publish("job")
			testkit.Await(t, "the wait", func() bool { return waiting.Load() > 0 })
			time.Sleep(shortLease) // The delivery becomes older than the lease that follows.
			f.updateConsumer(func(cfg *jetstream.ConsumerConfig) { cfg.AckWait = shortLease })
			p.info() // The worker's handle learns of the shorter lease, and its scheduler does not.
			g.open()
			w.await("both deliveries", func() bool { return w.results.len() >= 2 })
			w.stop()
			assert.Empty(t, ofFirstDeliveries(proxy.Acks()))
			assert.EqualValues(t, row.puts, puts.Load())
		})
	}
}

func TestRenewalThatNobodyTakesKeepsNoLease(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(shortLease))
	f.swallow("$JS.ACK.>").Unsubscribe()
	f.publish("job")
	w := f.run(worker.Config{Concurrency: 1, Grace: -1}, blockOn(nil))
	assert.ErrorIs(t, w.awaitResults(1)[0].Err, ack.ErrLeaseLost)
}

func TestWorkGoesOnAfterARestart(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, leaseOf(shortLease))
	f.publish("parked")
	w := f.run(worker.Config{ParkAfter: time.Millisecond, Backoff: ack.Schedule{time.Second}}, failUntil(2))
	w.awaitResults(1)
	require.NoError(t, f.Server.Restart(t.Context()))
	f.awaitIdle()
	f.publish("later")
	f.awaitIdle()
	assert.Subset(t, bodies(w.calls.list()[1:]), []string{"parked", "later"})
}
