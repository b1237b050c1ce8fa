package worker_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func watchBreakers(cfg *worker.Config) *record[worker.BreakerChange] {
	changes := new(record[worker.BreakerChange])
	cfg.Hooks = append(cfg.Hooks, worker.Hook{BreakerChanged: func(_ context.Context, c worker.BreakerChange) { changes.add(c) }})
	return changes
}

func states(changes []worker.BreakerChange) (all []worker.BreakerState) {
	for _, c := range changes {
		all = append(all, c.State)
	}
	return all
}

// The outage lasts for ten probes, at a tenth of the usual scale.
func TestBreakerLetsOneProbeThroughAfterEachCooldown(t *testing.T) {
	t.Parallel()
	const cooldown, probes, messages = 100 * time.Millisecond, 10, 300
	for name, workers := range map[string]int{"one worker": 1, "shared by three": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log, repaired := startKeyed(t, setup{}), newKeyLog(), newGate(t)
			var cooldowns record[int]
			cfg := keyed(worker.Limits{Concurrency: 5, Shared: workers > 1, Breaker: &worker.Breaker{
				Failures: 5,
				Cooldown: ack.PolicyFunc(func(a ack.Attempt) time.Duration {
					if cooldowns.add(a.N); a.N > probes {
						repaired.open()
					}
					return cooldown
				}),
			}})
			cfg.MaxAttempts, cfg.DeadLetter, cfg.Backoff = 3, f.queue(), ack.Schedule{cooldown}
			changes := watchBreakers(&cfg)
			f.publishKeys(1, messages, "down", "up")
			var all []*running
			for range workers {
				all = append(all, f.peer("").run(cfg, log.wrap(byKey{"down": repaired.failUnless}.handle)))
			}
			f.awaitDone(log, 2*messages)
			f.awaitIdle()

			down := log.of("down")
			failures := len(down.called) - messages
			assert.GreaterOrEqual(t, failures, 5+probes)
			assert.LessOrEqual(t, failures, 5+4+probes, "five to open it, four that ran meanwhile, and the probes")
			assert.LessOrEqual(t, down.most, 5)
			for i := failures - probes + 1; i <= failures; i++ {
				assert.GreaterOrEqual(t, down.began[i].Sub(down.began[i-1]), cooldown*9/10, "call %d", i) // The workers' views of the server's clock differ.
			}
			assert.Equal(t, upTo(probes+1), slices.Compact(slices.Sorted(slices.Values(cooldowns.list()))))
			assert.Empty(t, f.letters(), "no message has had all the probes")

			want := append(slices.Repeat([]worker.BreakerState{worker.BreakerOpen, worker.BreakerHalfOpen}, probes+1), worker.BreakerClosed)
			testkit.Await(t, "the changes", func() bool { return changes.len() >= len(want) })
			if assert.ElementsMatch(t, want, states(changes.list())); workers == 1 {
				assert.Equal(t, want, states(changes.list()))
				assert.Equal(t, worker.BreakerChange{Stream: "S", Consumer: "C", Key: "down", State: worker.BreakerOpen, Cooldown: cooldown, Err: errBoom}, changes.list()[0])
				assert.Contains(t, all[0].awaitProblem(worker.ProblemBreaker).Detail, `"down"`)
			}
		})
	}
}

func TestPermanentErrorsAndSnoozesDoNotTripTheBreaker(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, setup{})
	cfg := keyed(worker.Limits{Breaker: &worker.Breaker{Failures: 1, Cooldown: ack.Schedule{time.Hour}}})
	cfg.DropExhausted = true
	changes := watchBreakers(&cfg)
	f.publishKeys(1, 30, "permanent", "snoozes")
	w := f.run(cfg, byKey{
		"permanent": func(context.Context, *jetstream.Msg) error { return ack.Permanent(errBoom) },
		"snoozes":   func(context.Context, *jetstream.Msg) error { return ack.Snooze(time.Hour, errBoom) },
	}.handle)
	w.awaitResults(60)
	w.stop()
	assert.Empty(t, changes.list())
}

func TestBreakerCountsFailuresAcrossTimesWithoutMessages(t *testing.T) {
	t.Parallel()
	for name, shared := range map[string]bool{"own": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startKeyed(t, setup{})
			cfg := keyed(worker.Limits{Shared: shared, Breaker: &worker.Breaker{Failures: 3, Cooldown: ack.Schedule{time.Hour}}})
			cfg.MaxAttempts, cfg.DropExhausted = 1, true
			w := f.run(cfg, func(_ context.Context, m *jetstream.Msg) error {
				if numberOf(m) == 3 {
					return nil
				}
				return errBoom
			})
			for n := 1; n <= 6; n++ { // The success of the third begins the row anew.
				f.publishKeys(n, n, "a")
				w.awaitResults(n)
			}
			w.awaitProblem(worker.ProblemBreaker)
			f.publishKeys(7, 8, "a")
			f.awaitBacklog(worker.Backlog{Parked: 2})
			require.Equal(t, 6, w.calls.len())
		})
	}
}

func TestPanicsOfACooldownAndOfABreakerHookAreSurvived(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	cfg := worker.Config{PerKey: worker.Limits{Breaker: &worker.Breaker{
		Failures: 1, Cooldown: ack.PolicyFunc(func(ack.Attempt) time.Duration { panic("cooldown") }),
	}}}
	cfg.Hooks = []worker.Hook{{BreakerChanged: func(context.Context, worker.BreakerChange) { panic("hook") }}}
	changes := watchBreakers(&cfg)
	f.publish("x")
	w := f.run(cfg, fail)
	w.await("a change", func() bool { return changes.len() > 0 })
	assert.GreaterOrEqual(t, changes.list()[0].Cooldown, 4*time.Second, "the default")
	w.stop()
}
