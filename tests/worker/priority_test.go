package worker_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// pinnedTTL is one that a test can outlast, and that a busy machine can still renew.
const pinnedTTL = 2 * time.Second

var group = jetstream.Priority{Group: "g"}

func TestAnOverflowWorkerTakesOnlyFromABacklog(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, setup{consumer: jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityOverflow, PriorityGroups: []string{"g"}}})
	f.publish(numbered("early", 3)...)
	r := f.run(worker.Config{Priority: jetstream.Priority{Group: "g", MinPending: 5}}, succeed)
	testkit.Await(t, "a pull", func() bool { return f.info().NumWaiting > 0 })
	f.CatchUp()
	assert.Zero(t, f.info().Delivered.Consumer)
	assert.Zero(t, r.calls.len())

	f.publish(numbered("late", 3)...)
	r.await("the oldest", func() bool { return slices.Contains(bodies(r.calls.list()), "early1") })
	r.stop()
}

func pinnedGroup() setup {
	return setup{consumer: jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityPinnedClient, PriorityGroups: []string{"g"}, PinnedTTL: pinnedTTL}}
}

// pinnedTeam starts a worker that parks and has the pin, and then its standbys.
func (f *workerEnv) pinnedTeam(h worker.Handler, standbys int) (pinned *running, others []*running) {
	f.T.Helper()
	cfg := worker.Config{ParkAfter: time.Millisecond, Priority: group}
	f.publish("good")
	pinned = f.peer("").run(cfg, h)
	pinned.awaitResults(1)
	for range standbys {
		others = append(others, f.peer("").run(cfg, h))
	}
	testkit.Await(f.T, "the standbys", func() bool { return f.info().NumWaiting > standbys })
	return pinned, others
}

func TestStandbyRunsNoParkedRetries(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f, s := start(t, pinnedGroup()), newScript(2*moment)
	pinned, standbys := f.pinnedTeam(s.handle, 1)
	f.publish(numbered("soon", 40)...)
	pinned.awaitSuccesses(s, 41)
	assert.Zero(t, standbys[0].calls.len())
}

func TestOneStandbyRunsTheRetriesOfAPinnedWorkerThatHasGone(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f, s := start(t, pinnedGroup()), newScript(2*time.Second)
	pinned, standbys := f.pinnedTeam(func(ctx context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered > 1 {
			workFor(moment) // Or the first to find nobody pinned would be done before the second looks.
		}
		return s.handle(ctx, m)
	}, 2)
	f.publish(numbered("soon", 40)...)
	pinned.awaitResults(41)
	pinned.stop()
	standbys[0].awaitSuccesses(s, 41)
	f.awaitIdle()
	a, b := standbys[0].calls.len(), standbys[1].calls.len()
	assert.Zero(t, min(a, b), "the standbys ran %d and %d", a, b)
}

func TestBusyClientKeepsItsPin(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	for name, begin := range map[string]func(*workerEnv, worker.Handler){
		"a worker": func(f *workerEnv, h worker.Handler) { f.run(worker.Config{Concurrency: 1, Priority: group}, h) },
		"a loop": func(f *workerEnv, h worker.Handler) {
			var loop sync.WaitGroup
			f.T.Cleanup(loop.Wait)
			loop.Go(func() {
				ctx := f.T.Context()
				_ = f.consumer.Consume(ctx, jetstream.AutoAck(nil, func(m *jetstream.Msg) error { return h(ctx, m) }), &jetstream.PullOptions{Priority: group})
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, g := start(t, pinnedGroup()), newGate(t)
			f.publish(numbered("", 5)...)
			var handled record[string]
			begin(f.peer(""), func(ctx context.Context, m *jetstream.Msg) error {
				handled.add(string(m.Data()))
				return g.handle(ctx, m)
			})
			testkit.Await(f.T, "a call", func() bool { return handled.len() > 0 })
			standby := f.peer("").run(worker.Config{Priority: group}, succeed)
			time.Sleep(2 * pinnedTTL)
			g.open()
			f.awaitIdle()
			assert.Zero(t, standby.calls.len())
			assert.ElementsMatch(t, numbered("", 5), handled.list())
		})
	}
}

func TestOverflowWorkerTakesNoDueRetriesWithoutABacklog(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, setup{consumer: jetstream.ConsumerConfig{PriorityPolicy: jetstream.PriorityOverflow, PriorityGroups: []string{"g"}}})
	f.publish("job")
	f.giveUp(group)
	f.replayOne()
	p, proxy := f.proxied()
	overflow := p.run(worker.Config{DeadLetter: f.queue(), Priority: jetstream.Priority{Group: "g", MinPending: 100}}, succeed)
	overflow.awaitPull()
	f.awaitSent(proxy, 2, infoRequest)
	regular := f.run(worker.Config{DeadLetter: f.queue(), Priority: group}, succeed)
	f.awaitIdle()
	assert.Zero(t, overflow.calls.len())
	assert.Equal(t, 1, regular.calls.len())
}
