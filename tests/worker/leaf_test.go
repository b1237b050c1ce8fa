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

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// link is a hub with the JetStream domain "hub", and a leaf node.
type link struct {
	t         *testing.T
	hub, leaf *natstest.Server
}

func startLink(t *testing.T, hubText string, leaf natstest.Config) *link {
	t.Helper()
	port := natstest.ReservePort(t)
	l := &link{t: t}
	l.hub = natstest.Start(t, &natstest.Config{Text: fmt.Sprintf("jetstream {domain: hub}\nleafnodes {listen: \"127.0.0.1:%d\"}\n%s", port, hubText)})
	leaf.Text += fmt.Sprintf("\nleafnodes {remotes: [{url: \"nats://127.0.0.1:%d\"}]}", port)
	l.leaf = natstest.Start(t, &leaf)
	testkit.Connect(t, l.leaf.URL(), nil, &jetstream.Config{Domain: "hub", Timeout: time.Second}).AwaitJetStream()
	return l
}

// throughLeaf returns a fixture on a hub, and one that reaches the same consumer through
// a leaf node. The test fails if the link between the two servers drops.
func throughLeaf(t *testing.T, hubPayload, leafPayload int, s setup) (near, far *workerEnv) {
	t.Helper()
	l := startLink(t, fmt.Sprint("max_payload: ", hubPayload), natstest.Config{NoJetStream: true, Text: fmt.Sprint("max_payload: ", leafPayload)})
	t.Cleanup(func() {
		assert.Zero(t, strings.Count(l.hub.Log()+l.leaf.Log(), "Leafnode connection closed"), "the link has dropped")
	})
	near = startOn(t, l.hub.URL(), s)
	return near, open(testkit.Connect(t, l.leaf.URL(), nil, &jetstream.Config{Domain: "hub"}))
}

func TestLettersAreCountedThroughALeaf(t *testing.T) {
	t.Parallel()
	// A list of the subjects of these letters is twice the limit.
	const limit, ours, others = 64 << 10, 2500, 7
	near, far := throughLeaf(t, limit, limit, setup{stream: jetstream.StreamConfig{Storage: jetstream.MemoryStorage}})
	near.queue()
	now := time.Now()
	for i := range ours + others {
		letter := testkit.Record{Stream: "S", Consumer: "C", Sequence: uint64(i + 1), Stored: now, Attempts: 1, Subject: "s.x"}
		if i >= ours {
			letter.Consumer = "OTHER"
		}
		subject := fmt.Sprintf("$REPRISE.DEAD.S.letter.%s.%d.%d", letter.Consumer, letter.Sequence, now.UnixNano())
		_, err := near.JS.PublishAsync(t.Context(), subject, letter.Letter(), nil)
		require.NoError(t, err)
	}
	require.NoError(t, near.JS.WaitPublished(t.Context()))

	q := far.queue()
	for consumer, want := range map[string]int{"C": ours, "OTHER": others, "NONE": 0, "": ours + others} {
		n, err := q.Count(t.Context(), &deadletter.Filter{Consumer: consumer})
		require.NoError(t, err, consumer)
		assert.Equal(t, want, n, consumer)
	}
	assert.Zero(t, far.backlog())
}

// A delivery that is abandoned in the handler gets no ack after its park, just as when the worker dies there.
func TestLargeParkedCopyIsFoundThroughALeaf(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	near, far := throughLeaf(t, 1<<20, 1<<20, leaseOf(2*shortLease))
	near.publish(padded("job", 1, 800_000)...)
	w := far.run(parking(), func(_ context.Context, m *jetstream.Msg) error {
		m.Abandon()
		return ack.RetryAfter(time.Hour, errBoom)
	})
	w.await("the repeated delivery", func() bool { return w.calls.len() > 1 || near.backlog() == worker.Backlog{Parked: 1} })
	assert.Equal(t, 1, w.calls.len(), "the repeated delivery is not an attempt")
}

func TestCopyThatWasParkedWholeInTheHubIsFoundThroughASmallLeaf(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	near, far := throughLeaf(t, 1<<20, 64<<10, leaseOf(time.Hour))
	near.parkWithoutAck(padded("job", 1, 60_000)[0])()
	w := far.run(parking(), succeed)
	near.awaitBacklog(worker.Backlog{Parked: 1})
	assert.Zero(t, w.calls.len())
}

func TestLargeLetterReachesAHubWithASmallerLimit(t *testing.T) {
	t.Parallel()
	near, far := throughLeaf(t, 1<<20, 8<<20, setup{})
	body := padded("job", 1, 1<<20-100)
	near.publish(body...)
	w := far.run(worker.Config{MaxAttempts: 1, DeadLetter: far.queue()}, fail)
	require.Equal(t, worker.DeadLettered, w.awaitResults(1)[0].Outcome)
	near.awaitIdle()
	assert.True(t, slices.Equal(body, far.letterBodies()), "one whole letter")
}

func TestMessageAtTheLimitOfASmallHubIsFollowedThroughALeaf(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const limit = 64 << 10
	for _, leafLimit := range []int{limit, 1 << 20} {
		t.Run(fmt.Sprint("the leaf allows ", leafLimit), func(t *testing.T) {
			t.Parallel()
			near, far := throughLeaf(t, limit, leafLimit, setup{})
			body := padded("job", 1, limit-10)
			near.publish(body...)
			q := far.queue()
			w := far.run(worker.Config{MaxAttempts: 2, ParkAfter: time.Millisecond, Backoff: ack.Schedule{10 * time.Millisecond}, DeadLetter: q}, fail)
			for round, replay := range []*deadletter.ReplayOptions{{}, {Republish: true}, nil} {
				require.Equal(t, []worker.Outcome{worker.Parked, worker.DeadLettered}, outcomes(w.awaitResults(2 * (round + 1))[2*round:]), round)
				near.awaitIdle()
				require.True(t, slices.Equal(body, far.letterBodies()), "one whole letter in round %d", round)
				if replay != nil {
					n, err := q.Replay(t.Context(), nil, replay)
					require.NoError(t, err, round)
					require.Equal(t, 1, n, round)
				}
			}
			assert.True(t, slices.Equal(slices.Repeat(body, 6), bodies(w.calls.list())), "six calls with the whole body")
		})
	}
}

// Through a leaf node, a large retry that waits is known only by its subject, which a rescue shares with it.
func TestRescuedRetryIsNotTakenForItsOwnSuccessor(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	l := startLink(t, "jetstream {domain: hub, max_file_store: 1MB}", natstest.Config{NoJetStream: true, Text: "max_payload: 16384"})
	near := startOn(t, l.hub.URL(), setup{})
	near.publish(padded("job", 1, 5000)...)
	far := open(testkit.Connect(t, l.leaf.URL(), nil, &jetstream.Config{Domain: "hub"}))
	w := far.run(parking(), func(_ context.Context, m *jetstream.Msg) error {
		return map[uint64]error{1: ack.RetryAfter(strandDelay, errBoom), 2: ack.RetryAfter(0, errBoom)}[m.Metadata().NumDelivered]
	})
	w.awaitResults(1)
	near.strand()
	assert.Equal(t, []worker.Outcome{worker.Parked, worker.Retried, worker.Acked}, outcomes(w.awaitResults(3)))
}

func TestLargeMessagesAreSetAsideAndHandedOverThroughALeaf(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const limit, n = 64 << 10, 20
	for name, limits := range everyMode {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			near, far := throughLeaf(t, limit, 1<<20, setup{})
			body, log, held := padded("", n, limit-10), newKeyLog(), newGate(t)
			near.publishOn("s.a", body...)
			first := far.run(keyed(limits), log.wrap(held.handle))
			near.awaitSetAside(1, n)
			first.cancel()
			held.open()
			require.NoError(t, first.wait())
			second := far.run(keyed(limits), log.wrap(succeed))
			near.awaitDone(log, n)
			near.awaitIdle()
			assert.True(t, slices.Equal(body, bodies(slices.Concat(first.calls.list(), second.calls.list()))), "each once, whole and in order")
			assert.Empty(t, second.problems.list())
		})
	}
}

func TestShelfIsListedThroughALeafWithASmallLimit(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const limit, keys, each = 64 << 10, 100, 30 // A list of their subjects is three times the limit.
	near, far := throughLeaf(t, limit, limit, setup{stream: jetstream.StreamConfig{Storage: jetstream.MemoryStorage}})
	near.publishKeys(1, each, numbered("k", keys)...)
	first := near.run(ordered(), func(context.Context, *jetstream.Msg) error { return ack.Snooze(notice, nil) })
	near.awaitSetAside(keys, keys*each)
	first.stop()
	log := newKeyLog()
	far.run(ordered(), log.wrap(succeed))
	near.awaitDone(log, keys*each)
	log.assertOrdered(t, each)
}
