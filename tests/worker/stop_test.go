package worker_test

import (
	"context"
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

func TestStopWaitsForHandlersAndHandsBackTheRest(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	p, proxy := f.proxied()
	f.publish(numbered("", 10)...)
	gate := make(chan struct{})
	w := p.run(worker.Config{Concurrency: 2, Prefetch: 8, Grace: time.Hour}, blockOn(gate))
	w.awaitCalls(2)
	testkit.Await(t, "a prefetch", func() bool { return f.info().NumAckPending > 2 })
	w.cancel()

	peer := f.run(worker.Config{}, succeed)
	assert.ElementsMatch(t, numbered("", 10)[2:], bodies(peer.awaitCalls(8)), "they do not wait for the grace period")
	select {
	case <-w.done:
		require.FailNow(t, "Run has returned before its handlers")
	default:
	}
	close(gate)
	require.NoError(t, w.wait())
	acks := proxy.AckBodies()
	assert.Equal(t, []string{"+ACK", "+ACK"}, acks[len(acks)-2:])
	assert.Equal(t, 2, w.calls.len())
}

func TestStopFlushesDelayedNaks(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	proxy := testkit.NewProxy(t, f.URL)
	consumer := testkit.Connect(t, proxy.URL(), &reprise.Config{NakPacing: time.Hour}, nil).OpenConsumer()
	f.publish("job")
	ctx, stop := context.WithCancel(t.Context())
	w, err := worker.New(func(context.Context, *jetstream.Msg) error { stop(); return errBoom }, worker.Config{Backoff: ack.Schedule{time.Hour}})
	require.NoError(t, err)
	require.NoError(t, w.Run(ctx, consumer))
	require.Len(t, proxy.AckBodies(), 1)
	assert.Contains(t, proxy.AckBodies()[0], `-NAK {"delay"`)
}

func TestHandBacksAloneDeadLetterNothing(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	f.publish(numbered("", 6)...)
	cfg := worker.Config{Concurrency: 2, Prefetch: 6, Grace: -1, MaxAttempts: 1, DeadLetter: f.queue()}
	for range 5 {
		w := f.run(cfg, blockOn(nil))
		w.awaitCalls(2)
		w.stop()
		for _, r := range w.results.list() {
			assert.Equal(t, worker.HandedBack, r.Outcome)
			assert.ErrorIs(t, r.Err, worker.ErrStopped)
		}
	}
	w := f.run(cfg, succeed)
	f.awaitIdle()
	assert.ElementsMatch(t, numbered("", 6), bodies(w.calls.list()))
	assert.Empty(t, f.letters())
	assert.Zero(t, f.StreamInfo(retries.Name()).State.Msgs, "no note of a trial is left")
}

func TestStopHandlesWhatWouldNotComeBack(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxDeliver: 1}})
	f.publish(numbered("", 4)...)
	gate := make(chan struct{})
	w := f.run(worker.Config{Concurrency: 1, Prefetch: 4, DropExhausted: true, Grace: time.Hour}, blockOn(gate))
	w.awaitCalls(1)
	testkit.Await(t, "a prefetch", func() bool { return f.info().NumPending == 0 })
	f.CatchUp()
	w.beginStop()
	close(gate)
	require.NoError(t, w.wait())
	assert.Equal(t, numbered("", 4), bodies(w.calls.list()))
}

func TestStuckHandlerDoesNotHoldUpTheStop(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	f.publish("job")
	gate := make(chan struct{})
	w := f.run(worker.Config{Grace: -1}, func(context.Context, *jetstream.Msg) error { <-gate; return nil })
	w.awaitCalls(1)
	w.cancel()
	assert.ErrorIs(t, w.wait(), worker.ErrHandlersStuck)
	close(gate)
	w.awaitResults(1)
	f.run(worker.Config{}, succeed).awaitCalls(1)
}

func TestDrainStopsABusyWorker(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	p := f.peer("")
	f.publish("job")
	w := p.run(worker.Config{Concurrency: 1, Grace: -1, DeadLetter: f.queue()}, blockOn(nil))
	w.awaitCalls(1)
	require.NoError(t, p.Conn.Drain(t.Context()))
	require.NoError(t, w.wait())
	f.run(worker.Config{}, succeed).awaitCalls(1)
}

func TestClosedConnectionEndsABusyWorker(t *testing.T) {
	t.Parallel()
	f := start(t, leaseOf(time.Hour))
	f.publish("job")
	w := f.run(worker.Config{Concurrency: 1, Grace: time.Hour}, blockOn(nil))
	w.awaitCalls(1)
	require.NoError(t, f.Conn.Close())
	assert.ErrorIs(t, w.wait(), reprise.ErrClosed)
}

func TestDeletedConsumerEndsTheRun(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	w := f.run(worker.Config{}, succeed)
	w.awaitResults(1)
	require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C"))
	assert.ErrorIs(t, w.wait(), jetstream.ErrConsumerNotFound)
}

func TestStopDuringTheLookForAParkedCopyCallsNoHandler(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, leaseOf(time.Hour))
	f.publish("job")
	require.NoError(t, f.fetch(1)[0].Nak())
	get := "$JS.API.STREAM.MSG.GET." + retries.Name()
	looks := f.swallow(get)
	w := f.run(worker.Config{ParkAfter: time.Minute, Grace: -1}, succeed)
	testkit.Await(t, "the look", func() bool { m, _ := looks.TryNext(); return m != nil })
	looks.Unsubscribe() // The hand-back looks too, and need not wait.
	require.NoError(t, f.Conn.Flush(t.Context()))
	w.stop()
	assert.Zero(t, w.calls.len())
	f.restore(get)
	f.run(worker.Config{}, succeed).awaitCalls(1)
}

func TestStopInAnOutageSaysThatAcksMayBeLost(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(time.Hour)), newGate(t)
	p, proxy := f.proxied()
	f.publish("job")
	w := p.run(worker.Config{}, g.handle)
	w.awaitCalls(1)
	p.cutOff(proxy)
	g.open()
	w.cancel()
	assert.ErrorContains(t, w.wait(), "acks may not have reached the server")
}
