package worker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	operator "github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestPausedKeyWaitsInAllWorkersAndThroughADeploy(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, f *workerEnv, limits worker.Limits) {
		ctx, q, log, cfg := t.Context(), f.operate(), newKeyLog(), keyed(limits)
		cfg.Concurrency, cfg.MaxAttempts, cfg.DropExhausted = 2, 1, true
		first, second := f.peer("").run(cfg, log.wrap(succeed)), f.peer("").run(cfg, log.wrap(succeed))
		f.publishKeys(1, 1, "free")
		f.awaitDone(log, 1)
		paused := []string{"p1", "p2", "p3"} // More than a worker has slots.
		for _, key := range paused {
			require.NoError(t, q.PauseKey(ctx, key))
		}
		time.Sleep(notice)

		began := time.Now()
		f.publishKeys(1, 10, paused...)
		f.publishKeys(2, 10, "free")
		f.awaitDone(log, 10)
		assert.WithinRange(t, f.awaitHeld("p1", operator.HeldByPause, 10).Oldest, began, time.Now())
		first.stop()
		second.stop()
		f.publishKeys(11, 20, "p1", "free")
		last := f.run(cfg, log.wrap(succeed))
		f.awaitDone(log, 20)
		f.awaitHeld("p1", operator.HeldByPause, 20)
		assert.Empty(t, log.of("p1").called)

		for _, key := range append(paused, "free") {
			wasPaused, err := q.ResumeKey(ctx, key)
			require.NoError(t, err)
			assert.Equal(t, key != "free", wasPaused)
		}
		f.awaitDone(log, 20+20+10+10)
		if assert.NotContains(t, last.attempts(), 2); limits.Ordered {
			log.assertKeyOrdered(t, "p1", 20)
		}
		testkit.Await(t, "no key to be held up", func() bool { return len(f.heldKeys()) == 0 })
	}
	t.Run("limited", func(t *testing.T) {
		t.Parallel()
		onOneAndThree(t, func(t *testing.T, f *workerEnv) { test(t, f, everyMode["limited"]) })
	})
	for _, mode := range []string{"shared", "ordered"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, startKeyed(t, setup{}), everyMode[mode])
		})
	}
}

func TestBreakerIsListedAndClosedByHand(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, f *workerEnv, shared bool) {
		var changes record[worker.BreakerState]
		repaired, log := newGate(t), newKeyLog()
		cfg := keyed(worker.Limits{Concurrency: 1, Shared: shared, Breaker: &worker.Breaker{Failures: 2, Cooldown: ack.Schedule{day}}})
		cfg.Backoff = ack.Schedule{tick}
		cfg.Hooks = []worker.Hook{{BreakerChanged: func(_ context.Context, c worker.BreakerChange) { changes.add(c.State) }}}
		f.publishKeys(1, 20, "down", "up")
		for range 2 {
			f.peer("").run(cfg, log.wrap(byKey{"down": repaired.failUnless}.handle))
		}
		f.awaitDone(log, 20)
		held := f.awaitHeld("down", operator.HeldByBreaker, 20)
		assert.WithinDuration(t, time.Now().Add(day), held.Until, time.Minute)
		assert.Len(t, f.heldKeys(), 1)

		repaired.open()
		require.NoError(t, f.operate().CloseBreaker(t.Context(), "down"))
		f.awaitDone(log, 40)
		testkit.Await(t, "the hook", func() bool { return changes.list()[changes.len()-1] == worker.BreakerClosed })
		testkit.Await(t, "no key to be held up", func() bool { return len(f.heldKeys()) == 0 })
	}
	t.Run("of each worker", func(t *testing.T) {
		t.Parallel()
		test(t, startKeyed(t, setup{}), false)
	})
	t.Run("shared", func(t *testing.T) {
		t.Parallel()
		onOneAndThree(t, func(t *testing.T, f *workerEnv) { test(t, f, true) })
	})
}

func TestKeyOfAnyTextIsListedPausedAndSelectedByItsName(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), startKeyed(t, setup{})
	keys := []string{"", "~", "a.b *>", "Zoë \x1b[2J", "\xff\xfe", strings.Repeat("long", 100)}
	for _, key := range keys {
		var header msg.Header
		header.Set("Tenant", key)
		for range 3 {
			_, err := f.JS.Publish(ctx, "s.x", []byte(key), &jetstream.PublishOptions{Header: header})
			require.NoError(t, err)
		}
	}
	cfg := oneAnHour()
	cfg.Key = worker.KeyFromHeader("Tenant")
	w, q := f.run(cfg, succeed), f.operate()
	f.awaitBacklog(worker.Backlog{Parked: uint64(2 * len(keys))})
	f.awaitHeld("a.b *>", operator.HeldByLimit, 2)
	f.awaitHeld("Zoë \x1b[2J", operator.HeldByLimit, 2)
	var selected []string
	for _, held := range f.heldKeys() {
		bodies := retryBodies(f.listRetries(&operator.Filter{Key: held.Key}))
		require.Len(t, bodies, 2, "%q", held.Key)
		selected = append(selected, bodies[0])
	}
	assert.ElementsMatch(t, keys, selected)

	require.NoError(t, q.PauseKey(ctx, "a.b *>"))
	w.stop()
	require.Len(t, f.heldKeys(), 1, "a worker that has stopped holds nothing up")
	f.awaitHeld("a.b *>", operator.HeldByPause, 2)
}

func TestOrderedConsumerWithoutAKeyIsPausedAsTheEmptyKey(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	w, q := f.run(worker.Config{PerKey: worker.Limits{Ordered: true}}, succeed), f.operate()
	f.publish("one")
	w.awaitResults(1)
	require.NoError(t, q.PauseKey(t.Context(), ""))
	require.NoError(t, q.PauseKey(t.Context(), "acme"))
	w.awaitProblem(worker.ProblemPausedKey) // The read that has found the second pause has found the first too.
	f.CatchUp()
	f.publish("two")
	f.awaitHeld("~", operator.HeldByPause, 1)
	assert.Equal(t, 1, w.calls.len())
	_, err := q.ResumeKey(t.Context(), "~")
	require.NoError(t, err)
	f.awaitIdle()
}

func TestWorkerReportsTheLargestOfVeryManyHeldKeys(t *testing.T) {
	t.Parallel()
	const many = 1500
	f := startKeyed(t, setup{})
	f.publishKeys(1, 2, numbered("k", many)...)
	f.publishKeys(3, 4, "k777")
	f.run(oneAnHour(), succeed)
	f.awaitBacklog(worker.Backlog{Parked: many + 2})
	testkit.Await(t, "all keys to be counted", func() bool {
		keys, unlisted, err := f.operate().HeldKeys(t.Context())
		require.NoError(t, err)
		return len(keys)+unlisted == many && unlisted > 0 && keys[0].Key == "k777" && keys[0].Waiting == 3
	})
}

func TestOpenBreakerIsListedThoughAllItsMessagesAreParked(t *testing.T) {
	t.Parallel()
	for _, shared := range []bool{false, true} {
		f := startKeyed(t, setup{})
		cfg := keyed(worker.Limits{Shared: shared, Breaker: &worker.Breaker{Failures: 1, Cooldown: ack.Schedule{day}}})
		cfg.ParkAfter = time.Minute
		f.publishKeys(1, 1, "ann@down")
		f.run(cfg, failOnceFor(day)).awaitResults(1)
		assert.Equal(t, "boom", f.awaitHeld("ann@down", operator.HeldByBreaker, 0).Error)
		require.NoError(t, f.operate().CloseBreaker(t.Context(), "ann@down"))
		f.must(1)(f.operate().RunNow(t.Context(), nil))
		f.awaitIdle()
	}
}
