package worker_test

import (
	"slices"
	"strconv"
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

// publishLater publishes on "s.a", and returns the NotBefore.
func (f *workerEnv) publishLater(delay time.Duration, bodies ...string) time.Time {
	f.T.Helper()
	due := time.Now().Add(delay)
	for _, body := range bodies {
		_, err := f.JS.PublishAsync(f.T.Context(), "s.a", []byte(body), &jetstream.PublishOptions{NotBefore: due})
		require.NoError(f.T, err)
	}
	require.NoError(f.T, f.JS.WaitPublished(f.T.Context()))
	return due
}

func assertNoneEarly(t *testing.T, calls []call) {
	t.Helper()
	for _, c := range calls {
		due, err := c.NotBefore()
		require.NoError(t, err)
		assert.False(t, c.at.Before(due), "%s is early by %v", c.Data(), due.Sub(c.at))
	}
}

func TestDelayedMessagesWaitInTheRetryStreamAndHoldUpNoOther(t *testing.T) {
	t.Parallel()
	const n = 30
	for name, begin := range map[string]func(*workerEnv) *running{
		"without a retry stream": func(f *workerEnv) *running { return f.run(worker.Config{}, succeed) },
		"with one for replays": func(f *workerEnv) *running {
			return f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue()}, succeed)
		},
		"with a key's rate": func(f *workerEnv) *running { return f.run(keyed(worker.Limits{Rate: 1e-3, Burst: n + 1}), succeed) },
		"in batches": func(f *workerEnv) *running {
			return f.runBatches(worker.Batch{Size: 4, Wait: tick}, worker.Config{}, allSucceed).running
		},
		"under MaxAckPending 1": func(f *workerEnv) *running {
			f.updateConsumer(func(c *jetstream.ConsumerConfig) { c.MaxAckPending = 1 })
			return f.run(worker.Config{}, succeed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startKeyed(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 8}})
			f.publishLater(24*time.Hour, numbered("tomorrow", n)...)
			f.publishLater(2*notice, numbered("soon", n)...)
			f.publishOn("s.a", "now")
			w := begin(f)
			calls := w.awaitCalls(n + 1)
			assertNoneEarly(t, calls)
			assert.ElementsMatch(t, append(numbered("soon", n), "now"), bodies(calls))
			f.awaitBacklog(worker.Backlog{Parked: n})
			assert.Equal(t, slices.Repeat([]int{1}, n+1), w.attempts())
			assert.Empty(t, w.problems.list())
		})
	}
}

func TestDelayOutlastsTheStreamsMaxAgeAndItsWorker(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]worker.Config{"plain": {}, "ordered": {PerKey: worker.Limits{Ordered: true}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startKeyed(t, setup{stream: jetstream.StreamConfig{MaxAge: 3 * notice}})
			first := f.run(cfg, succeed)
			first.awaitPull()
			f.publishLater(5*notice, "reminder")
			f.awaitBacklog(worker.Backlog{Parked: 1})
			first.stop()
			testkit.Await(t, "its removal", func() bool { return f.StreamInfo("S").State.Msgs == 0 })
			calls := f.run(cfg, succeed).awaitCalls(1)
			assertNoneEarly(t, calls)
			assert.Equal(t, [2]uint64{1, 1}, [2]uint64{calls[0].Metadata().NumDelivered, calls[0].Metadata().StreamSeq})
			f.awaitIdle()
		})
	}
}

func TestShortAndPastDelaysNeedNoRetryStream(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	w := f.run(worker.Config{}, succeed)
	w.awaitPull()
	for i := -5; i < 20; i++ {
		f.publishLater(time.Duration(i)*5*time.Millisecond, strconv.Itoa(i))
	}
	assertNoneEarly(t, w.awaitCalls(25))
	_, err := f.JS.Stream(t.Context(), retries.Name())
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}

func TestMaxAgeCountsFromTheNotBefore(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publishLater(3*notice, "reminder")
	w := f.run(worker.Config{MaxAge: time.Hour + 3*notice - tick, Backoff: ack.Schedule{time.Hour}, DeadLetter: f.queue()}, fail)
	assert.Equal(t, worker.Retried, w.awaitResults(1)[0].Outcome)
}

func TestDelayedMessageKeepsItsPlaceInAnOrderedKey(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	f.publishOn("s.a", "1")
	f.publishLater(2*notice, "2")
	f.publishLater(notice, "3")
	f.publishOn("s.a", "4")
	f.publishLater(time.Hour, "5")
	f.publishOn("s.a", "6")
	w := f.runBatches(worker.Batch{Size: 10, Wait: tick}, ordered(), allSucceed)
	assertNoneEarly(t, w.awaitCalls(4))
	f.publishOn("s.b", "other")
	w.awaitCalls(5)
	f.awaitBacklog(worker.Backlog{Parked: 2})
	assert.Equal(t, []string{"1", "2", "3", "4", "other"}, bodies(w.calls.list()))
}

// On a server before 2.12 this needs no lack of permissions.
func TestDelayHoldsWhereNothingCanBeParked(t *testing.T) {
	t.Parallel()
	users := "{user: admin, password: p}, " + userWith("worker", workerPermissions()[:3]...)
	server := natstest.Start(t, &natstest.Config{Text: "accounts {A {jetstream: enabled, users: [" + users + "]}}"})
	f := startOn(t, "admin:p@"+server.Addr(), leaseOf(shortLease))
	p := f.peer("worker:p@" + server.Addr())
	if !f.Conn.ServerInfo().AtLeast(2, 12) {
		p = f
	}
	first := p.run(worker.Config{}, succeed)
	first.awaitPull()
	due := f.publishLater(5*shortLease, "reminder")
	assert.Error(t, first.awaitProblem(worker.ProblemNotBefore).Err)
	first.stop()
	second := p.run(worker.Config{}, succeed)
	second.await("its start", func() bool { return second.Health() == nil })
	inTime := time.Until(due) > 2*notice
	assertNoneEarly(t, second.awaitCalls(1))
	if second.awaitResults(1); inTime {
		assert.Equal(t, []int{1}, second.attempts())
	}
	f.awaitIdle()
}

func TestDelayedMessageIsParkedOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{server: account("max_file: 1MB")})
	f.publishLater(time.Hour, "a", "b")
	f.fillAccount()
	w := f.run(worker.Config{}, succeed)
	w.awaitProblem(worker.ProblemNotBefore)
	f.awaitBacklog(worker.Backlog{Unacked: 2})
	require.NoError(t, f.JS.DeleteStream(t.Context(), "FILLER"))
	f.awaitBacklog(worker.Backlog{Parked: 2})
	assert.Zero(t, w.calls.len())
}

func TestRetryStreamIsMadeAgainForTheNextDelayedMessage(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	w := f.run(worker.Config{}, succeed)
	for range 2 {
		f.publishLater(time.Hour, "reminder")
		f.awaitBacklog(worker.Backlog{Parked: 1})
		require.NoError(t, f.JS.DeleteStream(t.Context(), retries.Name()))
	}
	assert.Zero(t, w.calls.len())
}

func TestMalformedNotBeforeIsAReportedFailureThatAReplayOverrules(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	var header msg.Header
	header.Set("reprise-not-before", "tomorrow")
	_, err := f.JS.Publish(t.Context(), "s.a", []byte("reminder"), &jetstream.PublishOptions{Header: header})
	require.NoError(t, err)
	f.publish("healthy")
	w := f.runBatches(worker.Batch{Size: 2, Wait: moment}, worker.Config{DeadLetter: f.queue()}, allSucceed)
	assert.ErrorContains(t, w.awaitProblem(worker.ProblemBadNotBefore).Err, `Reprise-Not-Before is "tomorrow"`)
	f.awaitIdle()
	assert.Contains(t, f.letters()[0].Error, "tomorrow")
	assert.Equal(t, []string{"healthy"}, bodies(w.calls.list()))
	f.replayOne()
	assert.Equal(t, "reminder", bodies(w.awaitCalls(2))[1])
}
