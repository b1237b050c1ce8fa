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
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// finalAcks returns what went through the proxy to settle the messages that a stream stored before a time.
func finalAcks(proxy *testkit.Proxy, stream string, before time.Time) (all []string) {
	for _, frame := range proxy.Acks() {
		if metadata, _ := msg.ParseMetadata(frame.Subject); metadata.Stream == stream && metadata.Timestamp.Before(before) && frame.Data != "+WPI" {
			all = append(all, frame.Data)
		}
	}
	return all
}

// cutOff begins an outage, and returns when it has lasted long enough for a consumer to be replaced.
func (f *workerEnv) cutOff(proxy *testkit.Proxy) {
	proxy.Refuse()
	proxy.Cut()
	f.AwaitOutage()
	time.Sleep(replaceTime)
}

func TestDeliveriesOfAReplacedRetryStreamAreNotAcked(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const held, fresh = 5, 20
	for name, row := range map[string]struct {
		slots      int
		acksItself bool
	}{"with slots free": {slots: 2 * held}, "with all slots busy": {slots: held}, "by the handler itself": {held, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			slots := row.slots
			f, s, g := start(t, leaseOf(time.Hour)), newScript(10*time.Millisecond), newGate(t)
			p, proxy := f.proxied()
			f.publish(numbered("soon", held)...)
			w := p.run(worker.Config{Concurrency: slots, ParkAfter: time.Millisecond}, func(ctx context.Context, m *jetstream.Msg) error {
				if err := s.handle(ctx, m); err != nil || string(m.Data()) == "last" {
					return err
				}
				if _ = g.handle(ctx, m); row.acksItself {
					_ = m.Ack()
				}
				return nil
			})
			w.awaitSuccesses(s, held)

			deleted := time.Now()
			require.NoError(t, f.JS.DeleteStream(t.Context(), retries.Name()))
			if slots == held {
				f.run(parking(), s.handle)
			}
			testkit.Await(t, "the successor", func() bool {
				due, err := f.JS.Consumer(t.Context(), retries.Name(), testkit.DueConsumer)
				return err == nil && due.CachedInfo().NumWaiting > 0
			})
			f.publish(numbered("day", fresh)...)
			// A pull that the busy worker has left open may take a few.
			testkit.Await(t, "the new retries", func() bool { return f.waitingRetries() >= fresh-held })
			// This takes the consumer of what is due past those that wait, so that a stale ack would count.
			f.publish("last")
			w.awaitSuccesses(s, held+1)
			time.Sleep(notice)
			g.open()
			w.await("the handlers", func() bool { return w.results.len() == w.calls.len() && f.info().NumAckPending == 0 })
			w.stop()

			assert.Empty(t, finalAcks(proxy, retries.Name(), deleted))
			f.awaitAcksApplied(retries.Name(), testkit.DueConsumer)
			assert.Equal(t, fresh, f.waitingRetries())
		})
	}
}

func TestDeliveriesOfAReplacedSourceAreNotAcked(t *testing.T) {
	t.Parallel()
	s := setup{stream: jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy}, consumer: leaseOf(time.Hour).consumer}
	f, g := start(t, s), newGate(t)
	p, proxy := f.proxied()
	f.publish(numbered("old", 2)...)
	w := p.run(worker.Config{Concurrency: 2}, g.handle)
	w.awaitCalls(2)

	deleted := time.Now()
	require.NoError(t, f.JS.DeleteStream(t.Context(), "S"))
	successor := startOn(t, f.URL, s)
	successor.publish(numbered("new", 2)...)
	successor.fetch(2)
	time.Sleep(notice)
	g.open()
	w.awaitResults(2)
	w.cancel()
	if err := w.wait(); err != nil {
		assert.ErrorIs(t, err, jetstream.ErrConsumerNotFound)
	}
	require.NoError(t, p.Conn.Flush(t.Context()))

	assert.Empty(t, finalAcks(proxy, "S", deleted))
	f.awaitAcksApplied("S", "C")
	assert.EqualValues(t, 2, successor.StreamInfo("S").State.Msgs)
}

func TestSourceThatIsReplacedInAnOutageGetsNoAck(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(time.Hour)), newGate(t)
	p, proxy := f.proxied()
	f.publish("old")
	w := p.run(worker.Config{}, g.handle)
	w.awaitCalls(1)
	w.awaitPull()
	p.cutOff(proxy)
	require.NoError(t, f.JS.DeleteStream(t.Context(), "S"))
	replaced := time.Now()
	startOn(t, f.URL, setup{}).publish("new")
	g.open()
	w.awaitResults(1)
	proxy.Resume()
	w.awaitResults(2)
	w.stop()
	assert.Empty(t, finalAcks(proxy, "S", replaced))
}

func TestBusyWorkerSendsNoAckForADeletedConsumer(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(time.Hour)), newGate(t)
	p, proxy := f.proxied()
	f.publish("job")
	w := p.run(worker.Config{Concurrency: 1}, g.handle)
	w.awaitCalls(1)
	w.cancel()
	require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C"))
	time.Sleep(replaceTime)
	g.open()
	require.NoError(t, w.wait())
	assert.Empty(t, proxy.AckBodies())
}

func TestDeletedConsumerEndsItsHandlers(t *testing.T) {
	t.Parallel()
	for name, slots := range map[string]int{"with a pull open": 2, "with all slots busy": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, leaseOf(time.Hour))
			f.publish("job")
			w := f.run(worker.Config{Concurrency: slots, Grace: time.Hour}, blockOn(newGate(t).opened))
			w.awaitCalls(1)
			require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C"))
			assert.ErrorIs(t, w.awaitResults(1)[0].Err, ack.ErrLeaseLost)
			assert.ErrorIs(t, w.wait(), jetstream.ErrConsumerNotFound)
		})
	}
}

func TestRetryStreamThatIsReplacedInAPauseIsOpenedAgain(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	require.NoError(t, f.consumer.Pause(t.Context(), time.Now().Add(time.Hour)))
	p, proxy := f.proxied()
	p.run(parking(), succeed).awaitPull()
	f.awaitSent(proxy, 1, infoRequest)
	require.NoError(t, f.JS.DeleteStream(t.Context(), retries.Name()))
	f.createRetryStream(jetstream.StreamConfig{})
	testkit.Await(t, "schedules", func() bool { return f.StreamInfo(retries.Name()).Config.AllowMsgSchedules })
}

func TestPrefetchOfAReplacedSourceIsNotRun(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(time.Hour)), newGate(t)
	f.publish(numbered("old", 8)...)
	w := f.run(worker.Config{Concurrency: 1, Prefetch: 4}, g.handle)
	testkit.Await(t, "a prefetch", func() bool { return f.info().NumAckPending == 4 })
	w.awaitCalls(1)
	require.NoError(t, f.JS.DeleteStream(t.Context(), "S"))
	startOn(t, f.URL, leaseOf(time.Hour)).publish("new")
	time.Sleep(replaceTime)
	g.open()
	assert.Equal(t, []string{"old1", "new"}, bodies(w.awaitCalls(2)))
}

func TestLoopSendsNoAckForADeletedConsumer(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("job")
	r, err := f.consumer.Receiver(nil)
	require.NoError(t, err)
	defer r.Close()
	m, err := r.Next(t.Context())
	require.NoError(t, err)
	require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "C"))
	_, err = r.Next(t.Context())
	require.ErrorIs(t, err, jetstream.ErrConsumerNotFound)
	assert.ErrorIs(t, m.Ack(), jetstream.ErrConsumerNotFound)
}
