package worker_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestAckIsHeldBackUntilTheConsumerAnswers(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(time.Hour)), newGate(t)
	p, proxy := f.proxied()
	f.publish("done")
	w := p.run(worker.Config{Concurrency: 1}, g.handle)
	w.awaitCalls(1)
	f.swallow(infoRequest).Unsubscribe()
	time.Sleep(replaceTime)
	g.open()
	w.awaitResults(1)
	f.awaitSent(proxy, 3, infoRequest)
	assert.Empty(t, proxy.AckBodies())
	f.restore(infoRequest)
	f.awaitIdle()
}

func TestAckThatIsHeldBackIsSentHoweverOftenTheInfoIsRead(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(time.Hour)), newGate(t)
	f.publish("done")
	w := f.run(worker.Config{Concurrency: 1}, g.handle)
	w.awaitCalls(1)
	f.info()
	time.Sleep(replaceTime)
	g.open()
	w.awaitResults(1)
	testkit.Await(t, "the ack", func() bool { return f.info().NumAckPending == 0 }) // The worker has the same handle.
}

func TestWorkThatSucceedsInAnOutageIsAckedAfterIt(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(2*shortLease)), newGate(t)
	p, proxy := f.proxied()
	f.publish("done")
	w := p.run(worker.Config{Concurrency: 1}, g.handle)
	w.awaitCalls(1)
	p.cutOff(proxy)
	g.open()
	require.Equal(t, worker.Acked, w.awaitResults(1)[0].Outcome)
	time.Sleep(2*shortLease + moment) // The outage outlasts the lease.
	proxy.Resume()
	f.awaitIdle()
	links := proxy.Frames()
	links = links[slices.IndexFunc(links, func(frame testkit.Frame) bool { return frame.Link > 1 }):]
	first := slices.IndexFunc(links, func(frame testkit.Frame) bool { return frame.IsAck() || strings.Contains(frame.Subject, "MSG.NEXT") })
	assert.Equal(t, "+ACK", links[first].Data, "a pull would bring the message back")
}

func TestStopWaitsForAnAckThatIsHeldBack(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(time.Hour)), newGate(t)
	p, proxy := f.proxied()
	f.publish("done")
	w := p.run(worker.Config{Concurrency: 1}, g.handle)
	w.awaitCalls(1)
	w.beginStop()
	time.Sleep(replaceTime)
	proxy.Slow(moment / 4)
	g.open()
	require.NoError(t, w.wait())
	assert.Equal(t, []string{"+ACK"}, proxy.AckBodies())
}

func TestFailureInAnOutageIsNotNakedAfterItsLease(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(2*shortLease)), newGate(t)
	p, proxy := f.proxied()
	f.publish("job")
	w := p.run(worker.Config{Concurrency: 1, Backoff: ack.Schedule{time.Hour}}, func(ctx context.Context, m *jetstream.Msg) error {
		<-g.opened
		return failUntil(2)(ctx, m)
	})
	w.awaitCalls(1)
	p.cutOff(proxy)
	g.open()
	time.Sleep(2*shortLease + moment) // The outage outlasts the lease.
	proxy.Resume()
	f.awaitIdle()
	assert.Subset(t, []string{"+WPI"}, ofFirstDeliveries(proxy.Acks()))
}
