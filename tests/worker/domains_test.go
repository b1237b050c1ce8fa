package worker_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// twoDomains gives a hub and its leaf node each a stream S with a consumer C, on "hub" and on
// "leaf". The server lets the acks of the two consumers cross, so their sequences are kept apart.
func twoDomains(t *testing.T) (hub, leaf *workerEnv) {
	t.Helper()
	link := startLink(t, "", natstest.Config{Text: "jetstream {domain: leaf}"})
	in := func(server *natstest.Server, subject string, first uint64) *workerEnv {
		f := dial(t, server.URL())
		_, err := f.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{subject}, FirstSeq: first})
		require.NoError(t, err)
		f.consumer, err = worker.CreateConsumer(t.Context(), f.JS, "S", "C")
		require.NoError(t, err)
		return f
	}
	return in(link.hub, "hub", 1), in(link.leaf, "leaf", 1000)
}

// awaitLink returns once the subscriptions and messages that either server has had for the other
// have crossed the link. It sends a subscription and a message each way, behind them.
func awaitLink(a, b *workerEnv) {
	t := a.T
	t.Helper()
	for from, to := range map[*workerEnv]*workerEnv{a: b, b: a} {
		sub, err := to.Conn.Subscribe(to.Conn.NewInbox(), nil)
		require.NoError(t, err)
		testkit.Await(t, "a message across the link", func() bool {
			require.NoError(t, from.Conn.Publish(t.Context(), sub.Subject(), nil))
			m, _ := sub.TryNext()
			return m != nil
		})
		sub.Unsubscribe()
	}
}

// strangers counts the calls for messages on other subjects than this.
func (r *running) strangers(subject string) int {
	return len(slices.DeleteFunc(r.calls.list(), func(c call) bool { return c.Subject() == subject }))
}

func TestAcksThatReachTwoDomainsAreReported(t *testing.T) {
	t.Parallel()
	hub, leaf := twoDomains(t)
	awaitLink(hub, leaf)
	hub.publishOn("hub", "job")
	w := hub.run(worker.Config{}, succeed)
	assert.Contains(t, w.awaitProblem(worker.ProblemSharedAcks).Cure, "js_ack_fc_v2")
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
			awaitLink(a, b)
			a.CatchUp()
			b.CatchUp()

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
	domains := map[string]*workerEnv{"hub": hub, "leaf": leaf}
	workers, scripts := map[string]*running{}, map[string]*script{}
	for name, f := range domains {
		scripts[name] = newScript(0)
		workers[name] = f.run(worker.Config{DeadLetter: f.queue()}, scripts[name].handle)
		workers[name].awaitPull()
	}
	awaitLink(hub, leaf)
	for name, f := range domains {
		f.publishOn(name, "dead in the "+name)
		f.awaitIdle()
	}
	awaitLink(hub, leaf)
	for name, f := range domains {
		require.Equal(t, []string{"dead in the " + name}, f.letterBodies())
	}
	for name, f := range domains {
		f.replayOne()
		workers[name].awaitSuccesses(scripts[name], 1)
	}
	awaitLink(hub, leaf)
	for name, f := range domains {
		f.awaitIdle()
		assert.Zero(t, workers[name].strangers(name), name)
		assert.Empty(t, f.letters(), name)
	}
}

func TestLetterThatOnlyAnotherDomainTakesIsNotStored(t *testing.T) {
	t.Parallel()
	hub, leaf := twoDomains(t)
	for _, f := range []*workerEnv{hub, leaf} { // This is how the first release leaves the stream.
		f.UpdateStream(f.queue().Name(), func(cfg *jetstream.StreamConfig) { cfg.Subjects, cfg.SubjectTransform = cfg.Subjects[:1], nil })
	}
	q, err := deadletter.Open(t.Context(), hub.JS, "S", &deadletter.Config{MustExist: true})
	require.NoError(t, err)
	require.NoError(t, hub.JS.DeleteStream(t.Context(), q.Name()))
	hub.publishOn("hub", "job")
	m := hub.fetch(1)[0]
	testkit.Await(t, "the other domain's answer", func() bool {
		err = q.Put(t.Context(), m, deadletter.Failure{Err: errBoom})
		return !errors.Is(err, jetstream.ErrNoStreamResponse)
	})
	assert.ErrorIs(t, err, jetstream.ErrWrongStream)
}
