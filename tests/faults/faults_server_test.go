//go:build unix

package faults_test

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func stopServer(victim *natstest.Server) error {
	victim.Stop()
	return nil
}

func (s *saboteur) retireServer() {
	s.downServer(func(victim *natstest.Server) error { return victim.LameDuck(s.t.Context()) })
}

func (s *saboteur) downServer(down func(*natstest.Server) error) {
	s.downServers([]*natstest.Server{s.oneServer()}, down, s.linger)
}

// awaitCluster comes before a fault that takes a server away. With another one behind, there would be no quorum.
func (s *saboteur) awaitCluster() { require.NoError(s.t, s.cluster.WaitReady(s.t.Context())) }

func (s *saboteur) downServers(victims []*natstest.Server, down func(*natstest.Server) error, meanwhile func()) {
	s.awaitCluster()
	for _, victim := range victims {
		require.NoError(s.t, down(victim))
	}
	meanwhile()
	for _, victim := range victims {
		require.NoError(s.t, victim.Restart(s.t.Context()))
	}
}

// loseQuorum may outlast the 10 s after which a server without a leader refuses requests.
func (s *saboteur) loseQuorum() {
	spared, length := s.random.IntN(len(s.servers)), pick(s, time.Second, 15*time.Second)
	victims := slices.Delete(slices.Clone(s.servers), spared, spared+1)
	s.downServers(victims, (*natstest.Server).Kill, func() { time.Sleep(length) })
}

func (s *saboteur) killServerAndCutLinks() {
	s.downServers([]*natstest.Server{s.oneServer()}, (*natstest.Server).Kill, s.cutLinks)
}

// partition lasts, in a long run, for up to 12 s. From 4 s on the other servers elect new leaders, while the old
// ones still serve their own clients.
func (s *saboteur) partition(routes []*testkit.Proxy) {
	s.breakRoutes(routes, time.Duration(s.random.Int64N(int64(8*s.longest))))
}

// partitionForLong outlasts the 20 s after which a leader without followers steps down.
func (s *saboteur) partitionForLong() {
	s.breakRoutes(s.cluster.routesOf(s.oneServer()), 25*time.Second)
}

// breakRoutes holds back all bytes. Half of the time it then drops them, and otherwise they arrive late.
func (s *saboteur) breakRoutes(routes []*testkit.Proxy, length time.Duration) {
	s.awaitCluster()
	onEach(routes, (*testkit.Proxy).Stall)
	time.Sleep(length)
	if pick(s, true, false) {
		onEach(routes, (*testkit.Proxy).Cut)
	}
	onEach(routes, (*testkit.Proxy).Resume)
}

func (s *saboteur) stepDownStream() {
	require.NoError(s.t, s.cluster.StepDownStream(s.t.Context(), pick(s, streamName, s.oneWorkload().retries().Name(), letterStream)))
}

func (s *saboteur) stepDownConsumer() {
	of := s.oneWorkload()
	names := pick(s, [2]string{streamName, of.name}, [2]string{of.retries().Name(), testkit.DueConsumer})
	require.NoError(s.t, s.cluster.StepDownConsumer(s.t.Context(), names[0], names[1]))
}
