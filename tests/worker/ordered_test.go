package worker_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

func ordered() worker.Config {
	cfg := keyed(worker.Limits{Ordered: true})
	cfg.Backoff, cfg.ParkAfter = ack.Schedule{tick, 5 * tick}, 2*tick
	return cfg
}

// unreliable fails, snoozes or NAKs one call in five.
func unreliable(_ context.Context, m *jetstream.Msg) error {
	switch rand.N(15) {
	case 0:
		return errBoom
	case 1:
		return ack.Snooze(tick, nil)
	case 2:
		_ = m.NakWithDelay(tick)
		return errBoom
	}
	return nil
}

func TestOrderHoldsThroughRetriesWhileOtherKeysFlow(t *testing.T) {
	t.Parallel()
	const each = 30
	f, log, repaired, accounts := startKeyed(t, setup{}), newKeyLog(), newGate(t), numbered("a", 99)
	f.publishKeys(1, each, append(accounts, "stuck")...)
	w := f.run(ordered(), log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
		if keyOf(m) == "stuck" {
			return repaired.failUnless(ctx, m)
		}
		return unreliable(ctx, m)
	}))
	f.awaitDone(log, each*len(accounts))
	f.awaitBacklog(worker.Backlog{Parked: each})
	repaired.open()
	f.awaitDone(log, each*(len(accounts)+1))
	f.awaitIdle()
	log.assertOrdered(t, each)
	assert.Len(t, log.of("stuck").succeeded, each)
	assert.Empty(t, slices.DeleteFunc(kinds(w.problems.list()), func(k worker.ProblemKind) bool { return k == worker.ProblemStall }))
}

func TestOrderOfAWholeConsumer(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]int{"by default": 0, "under MaxAckPending 1": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log, cfg := startKeyed(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: limit}}), newKeyLog(), ordered()
			cfg.Key = nil
			f.publishKeys(1, 200, "a")
			f.run(cfg, log.wrap(unreliable))
			f.awaitDone(log, 200)
			log.assertOrdered(t, 200)
		})
	}
}

func TestOneOrderedWorkerIsActiveAndADeployHandsOver(t *testing.T) {
	t.Parallel()
	const each = 60
	f, log, accounts := startKeyed(t, setup{}), newKeyLog(), numbered("a", 20)
	handle := log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
		workFor(time.Millisecond)
		return unreliable(ctx, m)
	})
	active := f.peer("").run(ordered(), handle)
	for round := range 3 {
		f.publishKeys(round*each/3+1, (round+1)*each/3, accounts...)
		active.awaitCalls(1)
		standby := f.peer("").run(ordered(), handle)
		standby.await("a standby to be ready", func() bool { return standby.Health() == nil })
		assert.Zero(t, standby.calls.len())
		active.stop()
		active = standby
	}
	f.awaitDone(log, each*len(accounts))
	f.awaitIdle()
	log.assertOrdered(t, each)
	assert.Len(t, log.of("a1").succeeded, each, "a deploy repeats nothing")
}

func TestOrderedRetryKeepsItsTimeAndItsCountThroughADeploy(t *testing.T) {
	t.Parallel()
	const delay = 2 * time.Second
	f, cfg := startKeyed(t, setup{}), ordered()
	cfg.Backoff = ack.Schedule{delay}
	f.publishKeys(1, 3, "a")
	first := f.run(cfg, fail)
	first.awaitResults(1)
	first.stop()
	second := f.run(cfg, succeed)
	second.awaitResults(3)
	calls := second.calls.list()
	assert.Equal(t, []string{"1", "2", "3"}, bodies(calls))
	assert.Equal(t, []int{first.calls.len() + 1, 1, 1}, second.attempts())
	assert.GreaterOrEqual(t, calls[0].at.Sub(first.calls.list()[0].at), delay)
}

func TestKeyGoesOnAfterADeadLetterAndItsReplayGoesFirst(t *testing.T) {
	t.Parallel()
	f, log, cfg, replayed := startKeyed(t, setup{}), newKeyLog(), ordered(), newGate(t)
	cfg.DeadLetter = f.queue()
	f.publishKeys(1, 4, "a")
	var first record[int]
	w := f.run(cfg, log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
		switch n := numberOf(m); {
		case n == 1 && first.len() == 0:
			first.add(n)
			return ack.Permanent(errBoom)
		case n == 1:
			replayed.open()
		case n == 3: // It cannot do without the first.
			return replayed.failUnless(ctx, m)
		}
		return nil
	}))
	w.awaitResults(4)
	f.replayOne()
	f.awaitDone(log, 4)
	assert.Equal(t, []int{2, 1, 3, 4}, log.of("a").succeeded)
}

func TestOrderedRefusesPriorityGroups(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f, cfg := start(t, setup{consumer: jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityPinnedClient, PriorityGroups: []string{"g"}}}), ordered()
	cfg.Priority.Group = "g"
	err := f.run(cfg, succeed).wait()
	assert.ErrorIs(t, err, worker.ErrUnsafeConsumer)
	assert.ErrorContains(t, err, "priority groups")
}
