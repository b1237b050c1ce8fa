package worker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func (r *running) awaitHealthy() {
	r.f.T.Helper()
	r.await("good health", func() bool { return r.Health() == nil })
}

func (r *running) awaitUnhealthy() {
	r.f.T.Helper()
	var err error
	r.await("bad health", func() bool { err = r.Health(); return err != nil })
	assert.NotErrorIs(r.f.T, err, worker.ErrNotRunning)
}

func TestHealthFollowsRunAndSendsNothing(t *testing.T) {
	t.Parallel()
	unused, err := worker.New(succeed, worker.Config{})
	require.NoError(t, err)
	assert.ErrorIs(t, unused.Health(), worker.ErrNotRunning)

	f := start(t, setup{})
	w := f.run(worker.Config{}, succeed)
	w.awaitHealthy()
	const looks = 1000
	before := f.Conn.Stats().OutMsgs
	for range looks {
		require.NoError(t, w.Health())
	}
	assert.Less(t, f.Conn.Stats().OutMsgs-before, uint64(looks/10), "only the worker's own requests")
	w.stop()
	assert.ErrorIs(t, w.Health(), worker.ErrNotRunning)
}

func TestWorkerThatGetsNoMessagesIsHealthy(t *testing.T) {
	t.Parallel()
	const missedHeartbeats = 5 * time.Second
	for _, why := range []string{"idle", "busy", "paused"} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			if why == "paused" {
				natstest.SkipBelow(t, "2.11")
			}
			f := start(t, setup{})
			w := f.run(worker.Config{Concurrency: 1, Grace: -1}, blockOn(nil))
			w.awaitHealthy()
			if why == "paused" {
				require.NoError(t, f.consumer.Pause(t.Context(), time.Now().Add(time.Hour)))
			}
			if why != "idle" {
				f.publish(numbered("", 3)...)
			}
			for end := time.Now().Add(missedHeartbeats); time.Now().Before(end); time.Sleep(5 * tick) {
				require.NoError(t, w.Health())
			}
			assert.Empty(t, w.problems.list())
			w.stop()
			assert.ErrorIs(t, w.Health(), worker.ErrNotRunning)
		})
	}
}

func TestHealthIsBadWhileTheLinkIsDown(t *testing.T) {
	t.Parallel()
	for name, messages := range map[string]int{"idle": 0, "busy": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, leaseOf(time.Hour))
			p, proxy := f.proxied()
			w := p.run(worker.Config{Concurrency: 1, Grace: -1}, blockOn(nil))
			w.awaitPull()
			f.publish(numbered("", messages)...)
			w.awaitCalls(messages)
			w.awaitHealthy()
			proxy.Refuse()
			proxy.Cut()
			w.awaitUnhealthy()
			proxy.Resume()
			w.awaitHealthy()
		})
	}
}

func TestHealthIsBadWhilePullsGoUnanswered(t *testing.T) {
	t.Parallel()
	p, proxy := start(t, setup{}).proxied()
	w := p.run(worker.Config{}, succeed)
	w.awaitPull()
	w.awaitHealthy()
	proxy.Stall()
	defer proxy.Resume()
	w.awaitUnhealthy()
	w.awaitProblem(worker.ProblemUnreachable)
	proxy.Resume()
	w.awaitHealthy()
}

func TestHealthIsBadWhileTheQuorumIsLost(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11") // A replica that comes back to an older cluster may never catch up.
	cluster := testkit.StartClusterToBreak(t, nil)
	f := startOn(t, cluster.URL(), setup{stream: jetstream.StreamConfig{Replicas: 3}})
	// A leader that is left alone takes many seconds to notice, so a follower stays.
	leader, err := cluster.ConsumerLeader(t.Context(), "S", "C")
	require.NoError(t, err)
	followers := slices.DeleteFunc(cluster.Servers(), func(s *natstest.Server) bool { return s == leader })
	p := f.peer(followers[0].URL())
	w := p.run(worker.Config{}, succeed)
	w.awaitPull()
	w.awaitHealthy()

	followers[1].Stop()
	leader.Stop()
	w.awaitUnhealthy()
	assert.Equal(t, reprise.Connected, p.Conn.Status())
	require.NoError(t, leader.Restart(t.Context()))
	require.NoError(t, followers[1].Restart(t.Context()))
	w.awaitHealthy()
}
