package worker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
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

func TestTenantsThatHangFailAndSnoozeHoldUpNoOther(t *testing.T) {
	t.Parallel()
	const queued, others = 10_000, 300
	f, log, repaired, healthy := startKeyed(t, setup{}), newKeyLog(), newGate(t), numbered("t", 197)
	f.publishKeys(1, queued, "hangs")
	f.publishKeys(1, others, "dead", "snoozes")
	f.publishKeys(1, 3, healthy...)
	cfg := keyed(worker.Limits{Concurrency: 5, Breaker: &worker.Breaker{Cooldown: ack.Schedule{moment}}})
	cfg.Concurrency, cfg.MaxAttempts, cfg.DeadLetter, cfg.Backoff = 20, 3, f.queue(), ack.Schedule{moment}
	w := f.run(cfg, log.wrap(byKey{
		"hangs": repaired.handle, "dead": repaired.failUnless,
		"snoozes": func(context.Context, *jetstream.Msg) error { return ack.Snooze(time.Hour, nil) },
	}.handle))

	f.awaitDone(log, 3*len(healthy))
	f.awaitSetAside(5+1, queued+2*others)
	w.await("the snoozes", func() bool { return w.Stats().Snoozed == others })
	assert.LessOrEqual(t, f.StreamInfo(retries.Name()).State.LastSeq, uint64(queued+2*2*others), "writes")

	repaired.open()
	f.awaitDone(log, 3*len(healthy)+queued+others)
	f.awaitBacklog(worker.Backlog{Parked: others})
	assert.Equal(t, 5, log.of("hangs").most)
	assert.Len(t, log.of("hangs").called, queued)
	assert.Empty(t, f.letters())
	assert.Equal(t, []worker.ProblemKind{worker.ProblemBreaker}, slices.DeleteFunc(kinds(w.problems.list()), func(k worker.ProblemKind) bool { return k == worker.ProblemStall }))
}

func TestKeysTakeTurnsEvenWithoutLimits(t *testing.T) {
	t.Parallel()
	f, log, found := startKeyed(t, setup{}), newKeyLog(), newGate(t)
	f.publishKeys(1, 2000, "large")
	f.publishKeys(1, 5, "small")
	cfg := keyed(worker.Limits{})
	cfg.Concurrency = 1
	w := f.run(cfg, log.wrap(found.handle))
	testkit.Await(t, "the small key", func() bool { return f.info().Delivered.Stream > 2000 })
	found.open()
	f.awaitDone(log, 2005)
	last := log.of("small").began[4]
	assert.Less(t, w.callsBetween(time.Time{}, last), 1000, "the small key has waited for the large one")
	log.assertKeyOrdered(t, "large", 2000)
	f.awaitIdle()
	testkit.Await(t, "an empty retry stream", func() bool { return f.StreamInfo(retries.Name()).State.Msgs == 0 })
}

func TestManyBlockedKeysLeaveASmallMaxAckPendingToOthers(t *testing.T) {
	t.Parallel()
	f, log, blocked := startKeyed(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 8}}), newKeyLog(), numbered("k", 200)
	f.publishKeys(1, 3, blocked...)
	f.publishKeys(1, 1, "last")
	f.run(keyed(worker.Limits{Rate: 1.0 / 3600}), log.wrap(succeed))
	f.awaitDone(log, len(blocked)+1)
	f.awaitBacklog(worker.Backlog{Parked: 2 * uint64(len(blocked))})
	assert.Equal(t, len(blocked)+1, log.done())
}

func TestRateSpacesTheStartsOfEachKey(t *testing.T) {
	t.Parallel()
	f, log, began := startKeyed(t, setup{}), newKeyLog(), time.Now()
	f.publishKeys(1, 80, "a", "b")
	w := f.run(keyed(worker.Limits{Rate: 50, Burst: 3}), log.wrap(succeed))
	f.awaitDone(log, 160)
	log.of("a").assertPaced(t, began, 50, 3)
	log.of("b").assertPaced(t, began, 50, 3)
	w.awaitResults(160)
	assert.Equal(t, []int{1}, slices.Compact(w.attempts()), "waiting costs no attempt")
}

func TestRateOutlastsATimeWithoutMessages(t *testing.T) {
	t.Parallel()
	f, log, began := startKeyed(t, setup{}), newKeyLog(), time.Now()
	f.run(keyed(worker.Limits{Rate: 2}), log.wrap(succeed))
	for n := 1; n <= 4; n++ {
		f.publishKeys(n, n, "a")
		f.awaitDone(log, n)
	}
	log.of("a").assertPaced(t, began, 2, 1)
}

// This needs no retry stream, and so works on every server.
func TestWithoutAKeyTheLimitsAreTheConsumers(t *testing.T) {
	t.Parallel()
	f, began := start(t, setup{}), time.Now()
	f.publishKeys(1, 2000, "a", "b")
	var running, most atomic.Int32
	w := f.run(worker.Config{PerKey: worker.Limits{Concurrency: 1, Rate: 200}}, func(context.Context, *jetstream.Msg) error {
		most.Store(max(most.Load(), running.Add(1)))
		running.Add(-1)
		return nil
	})
	calls := w.awaitCalls(200)
	assert.GreaterOrEqual(t, calls[199].at.Sub(began), 199*time.Second/200)
	assert.EqualValues(t, 1, most.Load())
	assert.Less(t, f.info().NumAckPending, 200, "it pulls no more than it can start soon")
	_, err := f.JS.Stream(t.Context(), retries.Name())
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}

func TestAKeyIsAnyText(t *testing.T) {
	t.Parallel()
	keys := []string{"", "~", "a.b", "a b", "*", ">", "a\r\nPUB x 0\r\n", "\xff\x00", "größe", strings.Repeat("x", 64), strings.Repeat("x", 100_000), strings.Repeat("x", 100_001)}
	f, held := startKeyed(t, setup{}), newGate(t)
	key := func(m *jetstream.Msg) string { return keys[numberOf(m)%len(keys)] }
	f.publishKeys(1, 3*len(keys), "x")
	cfg := worker.Config{Concurrency: 2 * len(keys), Key: key, PerKey: worker.Limits{Concurrency: 1, Shared: true}}
	w := f.run(cfg, held.handle)
	f.awaitSetAside(len(keys), 3*len(keys))
	assert.Len(t, w.awaitCalls(len(keys)), len(keys), "each is a key of its own")
	held.open()
	var seen []string
	for _, r := range w.awaitResults(3 * len(keys)) {
		seen = append(seen, r.Attempt.Key)
	}
	assert.ElementsMatch(t, slices.Repeat(keys, 3), seen)
	f.awaitIdle()
}

func TestPanicInKeyFailsThatMessageAlone(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]worker.Limits{"limited": {Concurrency: 1}, "ordered": {Ordered: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startKeyed(t, setup{})
			f.publish("good1", "bad", "good2")
			cfg := keyed(limits)
			cfg.MaxAttempts, cfg.DeadLetter, cfg.Backoff = 2, f.queue(), ack.Schedule{tick}
			cfg.Key = func(m *jetstream.Msg) string {
				if string(m.Data()) == "bad" {
					panic("no key")
				}
				return ""
			}
			w := f.run(cfg, succeed)
			results := w.awaitResults(4)
			f.awaitIdle()
			assert.Equal(t, []string{"good1", "good2"}, bodies(w.calls.list()))
			require.Equal(t, []string{"bad"}, f.letterBodies())
			assert.Contains(t, f.letters()[0].Error, "no key")
			assert.Equal(t, 2, f.letters()[0].Attempts)
			assert.True(t, slices.ContainsFunc(results, func(r worker.Result) bool { return errors.As(r.Err, new(*worker.PanicError)) }))
		})
	}
}

func TestRetriesOfOneKeyDoNotFillMaxAckPending(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 50}}), newKeyLog()
	f.publishKeys(1, 300, "dead")
	f.publishKeys(1, 10, "healthy")
	cfg := keyed(worker.Limits{})
	cfg.Backoff = ack.Schedule{time.Hour}
	w := f.run(cfg, log.wrap(byKey{"dead": fail}.handle))
	f.awaitDone(log, 10)
	w.awaitResults(310)
	assert.Len(t, log.of("dead").called, 300)
}

func TestLimitsHoldForRetriesAndReplays(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, setup{}), newKeyLog()
	f.publishKeys(1, 30, "a")
	cfg := keyed(worker.Limits{Concurrency: 2})
	cfg.MaxAttempts, cfg.DeadLetter, cfg.ParkAfter, cfg.Backoff = 3, f.queue(), 2*tick, ack.Schedule{tick, 3 * tick}
	repaired := newGate(t)
	w := f.run(cfg, log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
		workFor(tick)
		return repaired.failUnless(ctx, m)
	}))
	w.await("the letters", func() bool { return w.Stats().DeadLettered == 30 })
	assert.Len(t, log.of("a").called, 90)
	repaired.open()
	_, err := f.queue().Replay(t.Context(), nil, nil)
	require.NoError(t, err)
	f.awaitDone(log, 30)
	f.awaitIdle()
	assert.LessOrEqual(t, log.of("a").most, 2)
}

func TestOldServerRefusesKeysAtTheStart(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	if f.Conn.ServerInfo().AtLeast(2, 12) {
		t.Skip("this server has all that keys need")
	}
	for _, cfg := range []worker.Config{keyed(worker.Limits{}), {PerKey: worker.Limits{Ordered: true}}, {PerKey: worker.Limits{Rate: 1, Shared: true}}} {
		err := f.run(cfg, succeed).wait()
		assert.ErrorIs(t, err, jetstream.ErrUnsupported)
		assert.ErrorContains(t, err, "need nats-server 2.12")
	}
}

func TestKeysNeedNoFurtherPermission(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for name, limits := range map[string]worker.Limits{"shared": {Concurrency: 1, Shared: true}, "ordered": {Ordered: true}} {
		for where, text := range map[string]string{"without a domain": "", "in a domain": "jetstream {domain: hub}"} {
			t.Run(name+" "+where, func(t *testing.T) {
				t.Parallel()
				users := "{user: admin, password: p}, " + userWith("worker", workerPermissions()...)
				server := natstest.Start(t, &natstest.Config{Text: "accounts {A {jetstream: enabled, users: [" + users + "]}}\n" + text})
				f, log, held := startOn(t, "admin:p@"+server.Addr(), setup{}), newKeyLog(), newGate(t)
				f.publishKeys(1, 100, "a")
				w := f.peer("worker:p@"+server.Addr()).run(keyed(limits), log.wrap(held.handle))
				f.awaitSetAside(1, 100)
				held.open()
				f.awaitDone(log, 100)
				f.awaitIdle()
				assert.Empty(t, w.problems.list())
			})
		}
	}
}
