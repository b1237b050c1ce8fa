package worker_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestOrderWaitsForAMessageThatAnotherClientHolds(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, leaseOf(shortLease)), newKeyLog()
	f.publishKeys(1, 5, "a")
	held := f.fetch(1)[0]
	require.NoError(t, held.NakWithDelayConfirmed(t.Context(), time.Hour))
	w := f.peer("").run(ordered(), log.wrap(succeed))
	assert.Contains(t, w.awaitProblem(worker.ProblemOrder).Detail, "1 of the consumer's messages")
	assert.Zero(t, w.calls.len())
	require.NoError(t, f.Conn.Publish(t.Context(), held.Clone().Reply, []byte("-NAK")))
	f.awaitDone(log, 5)
	log.assertOrdered(t, 5)
}

func TestOrderHoldsWhenDeliveriesAreLostWithTheLink(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, leaseOf(3*shortLease)), newKeyLog()
	p, proxy := f.proxied()
	w := p.run(ordered(), log.wrap(succeed))
	f.publishKeys(1, 1, "a")
	w.awaitResults(1)
	w.awaitPull()
	proxy.Stall()
	f.publishKeys(2, 3, "a")
	testkit.Await(t, "the deliveries", func() bool { return f.info().NumAckPending == 2 })
	proxy.Cut()
	proxy.Resume()
	f.publishKeys(4, 20, "a")
	f.awaitDone(log, 20)
	log.assertOrdered(t, 20)
}

func TestOrderWaitsUntilTheServerHasConfirmedAnAck(t *testing.T) {
	t.Parallel()
	const acks = "$JS.ACK.>"
	f, log := startKeyed(t, setup{}), newKeyLog()
	f.swallow(acks).Unsubscribe()
	f.publishKeys(1, 2, "a")
	p, proxy := f.proxied()
	w := p.run(ordered(), log.wrap(succeed))
	w.awaitCalls(1)
	f.awaitSent(proxy, 5, "$JS.ACK.") // The worker repeats the ack.
	assert.Equal(t, 1, w.calls.len())
	f.restore(acks)
	f.awaitDone(log, 2)
	f.awaitIdle()
	log.assertOrdered(t, 2)
}

func TestActiveWorkerThatIsCutOffEndsItsCallsAndStandsBy(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, leaseOf(2*shortLease)), newKeyLog()
	p, proxy := f.proxied()
	f.publishKeys(1, 10, "a")
	var causes record[error]
	first := p.run(ordered(), log.wrap(func(ctx context.Context, _ *jetstream.Msg) error {
		if causes.len() > 0 {
			return nil
		}
		<-ctx.Done()
		causes.add(context.Cause(ctx))
		return ctx.Err()
	}))
	first.awaitCalls(1)
	second := f.run(ordered(), log.wrap(succeed))
	proxy.Stall()
	f.awaitDone(log, 10)
	assert.ErrorIs(t, causes.list()[0], ack.ErrLeaseLost)

	proxy.Resume()
	first.await("it to stand by", func() bool { return first.Health() == nil })
	second.stop()
	f.publishKeys(11, 20, "a")
	f.awaitDone(log, 20)
	log.assertNoneEarly(t, "a") // What it was setting aside has arrived late, and may be repeated.
}

func TestMessageThatHasLeftTheStreamHidesNoLostDelivery(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		stream  jetstream.StreamConfig
		removed uint64
	}{
		"the oldest":  {jetstream.StreamConfig{}, 1},
		"a later one": {jetstream.StreamConfig{MaxMsgsPerSubject: 100}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log, held := startKeyed(t, setup{stream: tc.stream, consumer: leaseOf(4 * shortLease).consumer}), newKeyLog(), newGate(t)
			defer held.open()
			p, proxy := f.proxied()
			w := p.run(ordered(), log.wrap(byKey{"x": held.handle, "y": held.handle}.handle))
			f.publishKeys(1, 1, "x", "y")
			w.awaitCalls(2)
			s, err := f.JS.Stream(t.Context(), "S")
			require.NoError(t, err)
			require.NoError(t, s.DeleteMsg(t.Context(), tc.removed))
			testkit.Await(t, "its removal", func() bool { return f.info().NumAckPending == 1 })

			proxy.Stall()
			f.publishKeys(1, 1, "a")
			testkit.Await(t, "the delivery", func() bool { return f.info().NumAckPending == 2 })
			proxy.Cut()
			proxy.Resume()
			f.publishKeys(2, 2, "a")
			f.awaitDone(log, 2)
			log.assertKeyOrdered(t, "a", 2)
		})
	}
}

// A worker that was cut off may still ack a message that has been redelivered to its successor.
func TestALateAckOfAnotherClientHidesNoMissingMessage(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, setup{}), newKeyLog()
	f.publishKeys(1, 1, "a", "b")
	held := f.fetch(2)
	answer := func(m *jetstream.Msg, body string) {
		_, err := f.Conn.Request(t.Context(), m.Clone().Reply, []byte(body))
		require.NoError(t, err)
	}
	answer(held[1], "-NAK")
	f.publishKeys(2, 2, "a")
	p, proxy := f.proxied()
	w := p.run(ordered(), log.wrap(succeed))
	testkit.Await(t, "both deliveries", func() bool { return f.info().Delivered.Consumer == 4 })

	answer(held[1], "+ACK")
	before := len(proxy.Frames())
	testkit.Await(t, "a call, or else many more counts", func() bool { return w.calls.len() > 0 || len(proxy.Frames()) > before+20 })
	assert.Zero(t, w.calls.len())
	answer(held[0], "-NAK")
	f.awaitIdle()
	log.assertKeyOrdered(t, "a", 2)
}

func TestOrderedWorkerGetsIntoStepOverASlowLink(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, leaseOf(5*shortLease))
	f.publishKeys(1, 3000, "a")
	held := f.fetch(1)[0]
	require.NoError(t, held.NakWithDelayConfirmed(t.Context(), time.Hour))
	p, proxy := f.proxied()
	w := p.run(ordered(), succeed)
	testkit.Await(t, "a search for it", func() bool { return f.info().NumAckPending > 1 })
	proxy.Slow(150 * time.Millisecond)
	f.awaitSent(proxy, 3, infoRequest)
	require.NoError(t, f.Conn.Publish(t.Context(), held.Clone().Reply, []byte("-NAK")))
	assert.Equal(t, "1", bodies(w.awaitCalls(1))[0])
	proxy.Slow(0)
}
