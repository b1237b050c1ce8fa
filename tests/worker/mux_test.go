package worker_test

import (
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
)

func (f *workerEnv) runMux(cfg worker.Config, routes ...worker.Route) *running {
	f.T.Helper()
	return f.launch(cfg, func(r *running, cfg worker.Config) (*worker.Worker, error) {
		for i := range routes {
			routes[i].Handler = r.recorded(routes[i].Handler)
		}
		return worker.NewMux(routes, cfg)
	})
}

func TestRoutesKeepToTheirOwnLimits(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	for _, subject := range []string{"s.panics", "s.hangs", "s.patient", "s.other"} {
		f.publishOn(subject, subject)
	}
	soon := ack.Schedule{tick}
	f.runMux(worker.Config{MaxAttempts: 1, Backoff: ack.Schedule{time.Hour}, DeadLetter: f.queue()},
		worker.Route{Subject: "s.*", Handler: fail},
		worker.Route{Subject: "s.panics", Handler: func(context.Context, *jetstream.Msg) error { panic("boom") }, MaxAttempts: 3, Backoff: soon},
		worker.Route{Subject: "s.hangs", Handler: blockOn(nil), MaxAttempts: 2, Backoff: soon, Timeout: tick},
		worker.Route{Subject: "s.patient", Handler: failUntil(15), MaxAttempts: -1, Backoff: soon},
	)
	f.awaitIdle()
	attempts := map[string]int{}
	for _, letter := range f.letters() {
		attempts[letter.Subject] = letter.Attempts
	}
	assert.Equal(t, map[string]int{"s.other": 1, "s.hangs": 2, "s.panics": 3}, attempts)
}

func TestConsumerIsCheckedForEachRoute(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxDeliver: 5}})
	w := f.runMux(worker.Config{MaxAttempts: 2, DeadLetter: f.queue()},
		worker.Route{Subject: "s.a", Handler: succeed}, worker.Route{Subject: "s.*", Handler: succeed, MaxAttempts: 5})
	assert.ErrorIs(t, w.wait(), worker.ErrUnsafeConsumer)
}

func TestMessageWithoutARouteWaitsForAWorkerThatKnowsIt(t *testing.T) {
	t.Parallel()
	swallow := func(next worker.Handler) worker.Handler {
		return func(ctx context.Context, m *jetstream.Msg) error { _ = next(ctx, m); return nil }
	}
	for name, cfg := range map[string]worker.Config{
		"the zero config":          {},
		"one that drops":           {MaxAttempts: 1, MaxAge: time.Nanosecond, DropExhausted: true},
		"middleware that swallows": {Middleware: []worker.Middleware{swallow}},
		"keys":                     keyed(worker.Limits{Rate: 2, Breaker: &worker.Breaker{Failures: 1}}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if cfg.Key != nil {
				natstest.SkipBelow(t, "2.12")
			}
			f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 4}})
			parks, unknown := f.Conn.ServerInfo().AtLeast(2, 12), numbered("new", 3)
			if parks {
				unknown = numbered("new", 6) // They hold no slot.
			}
			f.publishOn("s.new", unknown...)
			f.publishOn("s.old", "old")
			old := f.peer("").runMux(cfg, worker.Route{Subject: "s.old", Handler: succeed})
			old.awaitAcked(1)
			assert.Contains(t, old.awaitProblem(worker.ProblemNoRoute).Detail, `"s.new"`)
			old.awaitResults(2*len(unknown) + 1)

			newer := f.runMux(cfg, worker.Route{Subject: "s.>", Handler: succeed})
			newer.awaitAcked(1) // The old one still runs.
			old.stop()
			f.awaitIdle()
			assert.ElementsMatch(t, unknown, bodies(newer.calls.list()))
			assert.NotContains(t, kinds(old.problems.list()), worker.ProblemBreaker)
			if parks {
				assert.Equal(t, []int{1}, slices.Compact(newer.attempts()))
			}
		})
	}
}

func TestMessageWithoutARouteGoesByNoKey(t *testing.T) {
	t.Parallel()
	third := func(m *jetstream.Msg) string { return strings.Split(m.Subject(), ".")[2] }
	for name, key := range map[string]func(*jetstream.Msg) string{"with keys": third, "with one rate for all": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startKeyed(t, setup{})
			f.publishOn("s.short", "the key function panics")
			f.publishOn("s.new.a", numbered("new", 5)...)
			f.publishOn("s.old.a", "old")
			cfg := oneAnHour()
			cfg.Key, cfg.MaxAttempts, cfg.DropExhausted = key, 1, true
			w := f.runMux(cfg, worker.Route{Subject: "s.old.*", Handler: succeed})
			w.awaitAcked(1)
			f.awaitBacklog(worker.Backlog{Parked: 6})
			assert.Zero(t, w.Stats().Dropped)
		})
	}
}

func TestOrderedMessageWithoutARouteKeepsItsPlace(t *testing.T) {
	t.Parallel()
	f, cfg := startKeyed(t, setup{}), ordered()
	f.publishOn("s.a.new", "1")
	f.publishOn("s.a.old", "2")
	f.publishOn("s.b.old", "other")
	old := f.runMux(cfg, worker.Route{Subject: "s.*.old", Handler: succeed})
	old.awaitResults(3)
	old.stop()
	require.Equal(t, []string{"other"}, bodies(old.calls.list()))
	assert.Equal(t, []string{"1", "2"}, bodies(f.run(cfg, succeed).awaitCalls(2)))
}
