package worker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func (f *workerEnv) runThree(cfg worker.Config, h worker.Handler) (all []*running) {
	for range 3 {
		all = append(all, f.peer("").run(cfg, h))
	}
	testkit.Await(f.T, "three pulls", func() bool { return f.info().NumWaiting >= 3 })
	return all
}

func TestSharedConcurrencyHoldsAcrossWorkers(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]func(*jetstream.Msg) string{"of a key": keyOf, "of the consumer": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log, held := startKeyed(t, setup{}), newKeyLog(), newGate(t)
			// No worker can use the limit up alone.
			all := f.runThree(worker.Config{Concurrency: 3, Key: key, PerKey: worker.Limits{Concurrency: 5, Shared: true}},
				log.wrap(func(ctx context.Context, m *jetstream.Msg) error {
					workFor(tick / 2)
					return held.handle(ctx, m)
				}))
			f.publishKeys(1, 400, "a")
			testkit.Await(t, "five at once", func() bool { return log.of("a").running == 5 })
			time.Sleep(moment) // Each worker asks for a permit again within 200 ms.
			held.open()
			f.awaitDone(log, 400)
			assert.Equal(t, 5, log.of("a").most)
			for _, w := range all {
				assert.Positive(t, w.calls.len())
			}
			f.awaitIdle()
			testkit.Await(t, "an idle key to cost nothing", func() bool { return f.StreamInfo(retries.Name()).State.Msgs == 0 })
		})
	}
}

func TestSharedRateHoldsAcrossWorkers(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, setup{}), newKeyLog()
	f.runThree(keyed(worker.Limits{Rate: 50, Burst: 2, Shared: true}), log.wrap(succeed))
	began := time.Now()
	f.publishKeys(1, 100, "a", "b")
	f.awaitDone(log, 200)
	log.of("a").assertPaced(t, began.Add(-tick), 50, 2) // The workers' views of the server's clock differ.
	log.of("b").assertPaced(t, began.Add(-tick), 50, 2)
}

func TestWorkersTakeTurnsForOneSharedPermit(t *testing.T) {
	t.Parallel()
	f, log := startKeyed(t, setup{}), newKeyLog()
	all := f.runThree(keyed(worker.Limits{Concurrency: 1, Shared: true}), log.wrap(taking(5*tick)))
	f.publishKeys(1, 6000, "a")
	for _, w := range all {
		w.awaitCalls(1)
	}
	assert.Equal(t, 1, log.of("a").most)
}

func TestSharedPermitsComeFree(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		lease time.Duration
		end   func(*running)
	}{
		"at a stop":             {2 * patience, (*running).stop},
		"a lease after a crash": {shortLease, func(w *running) { _ = w.f.Conn.Close() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, log := startKeyed(t, leaseOf(tc.lease)), newKeyLog()
			cfg := keyed(worker.Limits{Concurrency: 2, Shared: true})
			cfg.Grace = -1
			f.publishKeys(1, 2, "a")
			first := f.peer("").run(cfg, log.wrap(blockOn(nil)))
			first.awaitCalls(2)
			f.run(cfg, log.wrap(succeed))
			f.publishKeys(3, 20, "a")
			time.Sleep(2 * shortLease) // The first worker has to renew its permits.
			tc.end(first)
			f.awaitDone(log, 20)
			assert.Equal(t, 2, log.of("a").most)
		})
	}
}

func TestSharedLimitIsKeptWhileItCannotBeReached(t *testing.T) {
	t.Parallel()
	f := startKeyed(t, leaseOf(2*shortLease))
	limits := strings.TrimSuffix(retries.Subjects(), ">") + "trial.limit.>"
	var causes record[error]
	w := f.run(keyed(worker.Limits{Concurrency: 1, Shared: true}), func(ctx context.Context, m *jetstream.Msg) error {
		if keyOf(m) == "a" && causes.len() == 0 {
			<-ctx.Done()
			causes.add(context.Cause(ctx))
			return ctx.Err()
		}
		return nil
	})
	f.publishKeys(1, 1, "a")
	w.awaitCalls(1)
	f.swallow(limits).Unsubscribe()
	f.publishKeys(1, 5, "b")
	w.awaitProblem(worker.ProblemSharedLimits)
	w.awaitResults(1)
	assert.ErrorIs(t, causes.list()[0], ack.ErrLeaseLost, "its permit may be another worker's by now")
	assert.Equal(t, 1, w.calls.len())

	f.restore(limits)
	w.awaitCalls(7)
	f.awaitIdle()
}
