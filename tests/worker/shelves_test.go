package worker_test

import (
	"bytes"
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
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// oneAnHour lets the first message of each key through, and has the rest set aside.
func oneAnHour() worker.Config { return keyed(worker.Limits{Rate: 1.0 / 3600}) }

// shelve leaves the messages 2 to n of the key "a" on the shelf of a worker, which still runs.
func (f *workerEnv) shelve(n int) *running {
	f.T.Helper()
	f.publishKeys(1, n, "a")
	w := f.peer("").run(oneAnHour(), succeed)
	f.awaitBacklog(worker.Backlog{Parked: uint64(n - 1)})
	return w
}

func (f *workerEnv) purgeRetries(filter string) {
	f.T.Helper()
	s, err := f.JS.Stream(f.T.Context(), retries.Name())
	require.NoError(f.T, err)
	_, err = s.Purge(f.T.Context(), &jetstream.PurgeOptions{Subject: strings.TrimSuffix(retries.Subjects(), ">") + filter})
	require.NoError(f.T, err)
}

func TestWhatIsSetAsideIsNeverStranded(t *testing.T) {
	t.Parallel()
	const n = 600 // Enough for several shelves.
	for name, leave := range map[string]func(*workerEnv, *running){
		"after a stop":  func(_ *workerEnv, w *running) { w.stop() },
		"after a crash": func(_ *workerEnv, w *running) { _ = w.f.Conn.Close() },
		"without its claim": func(f *workerEnv, w *running) {
			w.stop()
			f.purgeRetries("trial.>")
		},
	} {
		for later, cfg := range map[string]worker.Config{"no keys": {Concurrency: 1}, "order": keyed(worker.Limits{Ordered: true})} {
			t.Run(name+", for a config with "+later, func(t *testing.T) {
				t.Parallel()
				f, log := startKeyed(t, leaseOf(2*shortLease)), newKeyLog()
				leave(f, f.shelve(n-1))
				f.publishKeys(n, n, "a")
				w := f.run(cfg, log.wrap(succeed))
				f.awaitDone(log, n-1)
				f.awaitIdle()
				called := log.of("a").called
				if !cfg.PerKey.Ordered { // The leases of a dead worker's shelves end one by one.
					slices.Sort(called)
				}
				assert.True(t, slices.Equal(upTo(n)[1:], slices.Compact(called)), "the calls: %v", called)
				assert.Equal(t, []int{1}, slices.Compact(w.attempts()))
			})
		}
	}
}

func TestShelfOfALiveWorkerIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	first := f.shelve(10)
	second := f.run(worker.Config{}, succeed)
	time.Sleep(2 * notice) // A worker looks for shelves to adopt once a second.
	assert.Zero(t, second.calls.len())
	first.stop()
	second.awaitCalls(9)
}

func TestMessageFromAShelfIsTheOriginalWithEveryFate(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	large := bytes.Repeat([]byte("large"), 200_000)
	f.publishOn("s.a", "first", "retry", "dead", "own ack", "own nak", "own term", "snooze")
	var options jetstream.PublishOptions
	options.Header.Set("Tenant", "acme")
	_, err := f.JS.Publish(t.Context(), "s.a", large, &options)
	require.NoError(t, err)
	shelver := f.run(oneAnHour(), succeed)
	f.awaitBacklog(worker.Backlog{Parked: 7})
	shelver.stop()

	var seen record[string]
	w := f.run(worker.Config{DeadLetter: f.queue(), Backoff: ack.Schedule{moment}}, func(_ context.Context, m *jetstream.Msg) error {
		body := string(m.Data())
		again := slices.Contains(seen.list(), body)
		seen.add(body)
		clear(m.Data())
		switch {
		case len(body) == len(large):
			assert.Equal(t, "acme", m.Header().Get("Tenant"))
			assert.Equal(t, [2]any{"S", uint64(8)}, [2]any{m.Metadata().Stream, m.Metadata().StreamSeq})
		case body == "dead":
			return ack.Permanent(errBoom)
		case body == "own ack":
			assert.NoError(t, m.InProgress())
			assert.NoError(t, m.AckConfirmed(t.Context()))
			assert.ErrorIs(t, m.Nak(), ack.ErrAlreadyAcked)
			return errBoom
		case body == "own term":
			return m.Term()
		case body == "own nak" && !again:
			return m.NakWithDelay(moment)
		case body == "snooze" && !again:
			return ack.Snooze(moment, nil)
		}
		if !again {
			return errBoom
		}
		return nil
	})
	results := w.awaitResults(11)
	f.awaitIdle()
	assert.True(t, slices.Equal(
		[]string{"dead", string(large), string(large), "own ack", "own nak", "own nak", "own term", "retry", "retry", "snooze", "snooze"},
		slices.Sorted(slices.Values(seen.list()))), "the bodies that the handler has seen")
	assert.ElementsMatch(t, []int{1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2}, w.attempts())
	assert.Equal(t, worker.Stats{Started: 11, Acked: 4, Parked: 2, DeadLettered: 1, Settled: 3, Snoozed: 1, HandlerTime: w.Stats().HandlerTime}, w.Stats())
	assert.True(t, results[0].Attempt.Unparked)
	assert.Equal(t, []string{"dead"}, f.letterBodies())
	first := map[uint64]time.Time{}
	for _, c := range w.calls.list() {
		assert.GreaterOrEqual(t, c.at.Sub(first[c.Metadata().StreamSeq]), moment, "a second call before its time")
		first[c.Metadata().StreamSeq] = c.at
	}
	testkit.Await(t, "an empty retry stream", func() bool { return f.StreamInfo(retries.Name()).State.Msgs == 0 })
}

func TestPauseHoldsForWhatIsSetAside(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	f.shelve(20).stop()
	until := time.Now().Add(2 * notice)
	require.NoError(t, f.consumer.Pause(t.Context(), until))
	w := f.run(keyed(worker.Limits{}), succeed)
	assert.False(t, w.awaitCalls(19)[0].at.Before(until))
}

func TestMessagesThatMustWaitOutliveTheRetryStream(t *testing.T) {
	t.Parallel()
	f, log, held := startKeyed(t, leaseOf(2*shortLease)), newKeyLog(), newGate(t)
	f.publishKeys(1, 10, "a")
	f.run(keyed(worker.Limits{Concurrency: 1}), log.wrap(byKey{"a": held.handle, "b": held.handle}.handle))
	f.awaitSetAside(1, 10)
	require.NoError(t, f.JS.DeleteStream(t.Context(), retries.Name()))
	f.publishKeys(1, 10, "b")
	testkit.Await(t, "the new ones to be set aside", func() bool { info := f.info(); return info.NumPending == 0 && info.NumAckPending <= 2 })
	held.open()
	f.awaitDone(log, 11)
	f.awaitIdle()
}

func TestStandbyOfAPinnedGroupGivesUpItsShelf(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{consumer: jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityPinnedClient, PriorityGroups: []string{"g"}}})
	cfg := oneAnHour()
	cfg.Priority.Group = "g"
	f.publishKeys(1, 10, "a")
	f.peer("").run(cfg, succeed)
	f.awaitBacklog(worker.Backlog{Parked: 9})

	second := f.run(worker.Config{Priority: cfg.Priority}, succeed)
	second.await("the pin to move", func() bool {
		require.NoError(t, f.consumer.Unpin(t.Context(), "g"))
		f.publishKeys(1, 1, "b")
		time.Sleep(moment) // The second worker may get the message, before the pin is taken away again.
		return second.calls.len() > 0
	})
	second.await("the other's messages", func() bool {
		return len(slices.DeleteFunc(second.calls.list(), func(c call) bool { return keyOf(c.Msg) != "a" })) == 9
	})
}

func TestWorkerThatStartsLaterSharesABacklog(t *testing.T) {
	t.Parallel()
	const n = 1500
	f, log, held := startKeyed(t, leaseOf(4*shortLease)), newKeyLog(), newGate(t)
	cfg := keyed(worker.Limits{Concurrency: 2})
	f.publishKeys(1, n, "a")
	first := f.peer("").run(cfg, log.wrap(held.handle))
	f.awaitSetAside(2, n)
	second := f.run(cfg, log.wrap(succeed))
	second.awaitCalls(n / 3)
	held.open()
	f.awaitDone(log, n)
	f.awaitIdle()
	assert.Len(t, log.of("a").called, n, "none is handled by both")
	assert.Empty(t, slices.Concat(first.problems.list(), second.problems.list()))
	testkit.Await(t, "an empty retry stream", func() bool { return f.StreamInfo(retries.Name()).State.Msgs == 0 })
}
