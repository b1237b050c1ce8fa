package worker_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
			require.NoError(t, f.js.DeleteStream(t.Context(), retries.Name()))
			if slots == held {
				f.run(parking(), s.handle)
			}
			f.await("the successor", func() bool {
				due, err := f.js.Consumer(t.Context(), retries.Name(), testkit.DueConsumer)
				return err == nil && due.CachedInfo().NumWaiting > 0
			})
			f.publish(numbered("day", fresh)...)
			// A pull that the busy worker has left open may take a few.
			f.await("the new retries", func() bool { return f.waitingRetries() >= fresh-held })
			// This takes the consumer of what is due past those that wait, so that a stale ack would count.
			f.publish("last")
			w.awaitSuccesses(s, held+1)
			time.Sleep(notice)
			g.open()
			w.await("the handlers", func() bool { return w.results.len() == w.calls.len() && f.info().NumAckPending == 0 })
			w.stop()

			assert.Empty(t, finalAcks(proxy, retries.Name(), deleted))
			time.Sleep(moment)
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
	require.NoError(t, f.js.DeleteStream(t.Context(), "S"))
	successor := startOn(t, f.url, s)
	successor.publish(numbered("new", 2)...)
	inHand, err := successor.consumer.Fetch(t.Context(), 2, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(t, err)
	require.Len(t, inHand, 2)
	time.Sleep(notice)
	g.open()
	w.awaitResults(2)
	w.cancel()
	if err := w.wait(); err != nil {
		assert.ErrorIs(t, err, jetstream.ErrConsumerNotFound)
	}
	require.NoError(t, p.nc.Flush(t.Context()))

	assert.Empty(t, finalAcks(proxy, "S", deleted))
	time.Sleep(moment)
	assert.EqualValues(t, 2, successor.stream("S").State.Msgs)
}

func TestPrefetchOfAReplacedSourceIsNotRun(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(time.Hour)), newGate(t)
	f.publish(numbered("old", 8)...)
	w := f.run(worker.Config{Concurrency: 1, Prefetch: 4}, g.handle)
	f.await("a prefetch", func() bool { return f.info().NumAckPending == 4 })
	w.awaitCalls(1)
	require.NoError(t, f.js.DeleteStream(t.Context(), "S"))
	startOn(t, f.url, leaseOf(time.Hour)).publish("new")
	time.Sleep(moment)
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
	require.NoError(t, f.js.DeleteConsumer(t.Context(), "S", "C"))
	_, err = r.Next(t.Context())
	require.ErrorIs(t, err, jetstream.ErrConsumerNotFound)
	assert.ErrorIs(t, m.Ack(), jetstream.ErrConsumerNotFound)
}

func TestWorkThatSucceedsInAnOutageIsAckedAfterIt(t *testing.T) {
	t.Parallel()
	f, g := start(t, leaseOf(2*shortLease)), newGate(t)
	p, proxy := f.proxied()
	f.publish("done")
	w := p.run(worker.Config{Concurrency: 1}, g.handle)
	w.awaitCalls(1)
	proxy.Refuse()
	proxy.Cut()
	p.awaitOutage()
	time.Sleep(moment)
	g.open()
	require.Equal(t, worker.Acked, w.awaitResults(1)[0].Outcome)
	time.Sleep(2*shortLease + moment)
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
	w.cancel()
	time.Sleep(moment)
	proxy.Slow(moment / 4)
	g.open()
	require.NoError(t, w.wait())
	assert.Equal(t, []string{"+ACK"}, proxy.AckBodies())
}

func TestAcksThatReachTwoDomainsAreReported(t *testing.T) {
	t.Parallel()
	hub, _ := twoDomains(t)
	time.Sleep(moment) // For the subjects of the acks to cross the link.
	hub.publishOn("hub", "job")
	w := hub.run(worker.Config{}, succeed)
	assert.Contains(t, w.awaitProblem(worker.ProblemSharedAcks).Cure, "js_ack_fc_v2")
}

// twoDomains gives a hub and its leaf node each a stream S with a consumer C, on "hub" and on
// "leaf". The server lets the acks of the two consumers cross, so their sequences are kept apart.
func twoDomains(t *testing.T) (hub, leaf *fixture) {
	t.Helper()
	link := startLink(t, "", natstest.Config{Text: "jetstream {domain: leaf}"})
	in := func(server *natstest.Server, subject string, first uint64) *fixture {
		f := dial(t, server.URL())
		_, err := f.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{subject}, FirstSeq: first})
		require.NoError(t, err)
		f.consumer, err = worker.CreateConsumer(t.Context(), f.js, "S", "C")
		require.NoError(t, err)
		return f
	}
	return in(link.hub, "hub", 1), in(link.leaf, "leaf", 1000)
}

// strangers counts the calls for messages on other subjects than this.
func (r *running) strangers(subject string) int {
	return len(slices.DeleteFunc(r.calls.list(), func(c call) bool { return c.Subject() == subject }))
}

func TestDomainsKeepTheirRetriesApart(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const waiting, finished = 30, 10
	for _, waitsInHub := range []bool{true, false} {
		t.Run(fmt.Sprint("retries wait in the hub: ", waitsInHub), func(t *testing.T) {
			t.Parallel()
			a, b := twoDomains(t)
			ofA, ofB := "hub", "leaf"
			if !waitsInHub {
				a, b, ofA, ofB = b, a, ofB, ofA
			}
			scriptA, scriptB := newScript(moment), newScript(moment)
			inA, inB := a.run(parking(), scriptA.handle), b.run(parking(), scriptB.handle)
			inA.awaitPull()
			inB.awaitPull()

			// The last one takes the consumer of what is due past those that wait, so that a stray ack would count.
			a.publishOn(ofA, append(numbered("day", waiting), "soon")...)
			inA.awaitSuccesses(scriptA, 1)
			b.publishOn(ofB, numbered("soon", finished)...)
			inB.awaitSuccesses(scriptB, finished)
			time.Sleep(2 * moment)

			assert.Zero(t, inA.strangers(ofA))
			assert.Zero(t, inB.strangers(ofB))
			assert.EqualValues(t, finished, inB.Stats().Parked)
			b.awaitIdle()
			a.awaitBacklog(worker.Backlog{Parked: waiting})
		})
	}
}

func TestDomainsKeepTheirLettersAndReplaysApart(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	hub, leaf := twoDomains(t)
	domains := map[string]*fixture{"hub": hub, "leaf": leaf}
	workers, scripts := map[string]*running{}, map[string]*script{}
	for name, f := range domains {
		scripts[name] = newScript(0)
		workers[name] = f.run(worker.Config{DeadLetter: f.queue()}, scripts[name].handle)
		workers[name].awaitPull()
	}
	time.Sleep(moment) // For the subjects of the new streams to cross the link, if they do.
	for name, f := range domains {
		f.publishOn(name, "dead in the "+name)
		f.awaitIdle()
	}
	time.Sleep(moment)
	for name, f := range domains {
		require.Equal(t, []string{"dead in the " + name}, f.letterBodies())
	}
	for name, f := range domains {
		f.replayOne()
		workers[name].awaitSuccesses(scripts[name], 1)
	}
	time.Sleep(moment)
	for name, f := range domains {
		f.awaitIdle()
		assert.Zero(t, workers[name].strangers(name), name)
		assert.Empty(t, f.letters(), name)
	}
}
