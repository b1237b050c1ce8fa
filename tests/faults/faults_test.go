//go:build unix

package faults_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// fault does its harm, and returns once the cause is gone.
type fault struct {
	name   string
	inject func(*saboteur)
}

var serverFaults = []fault{
	{"server killed", func(s *saboteur) { s.downServer((*natstest.Server).Kill) }},
	{"server restarted", func(s *saboteur) { s.downServer(stopServer) }},
	{"lame duck", func(s *saboteur) { s.downServer(func(v *natstest.Server) error { return v.LameDuck(s.t.Context()) }) }},
}

var otherFaults = []fault{
	{"stream leader steps down", (*saboteur).stepDownStream},
	{"consumer leader steps down", (*saboteur).stepDownConsumer},
	{"worker gets SIGKILL", func(s *saboteur) { s.replaceWorker(syscall.SIGKILL) }},
	{"worker gets SIGTERM", func(s *saboteur) { s.replaceWorker(syscall.SIGTERM) }},
	{"links cut", (*saboteur).cutLinks},
	{"links stalled", (*saboteur).stallLinks},
	{"links slowed", (*saboteur).slowLinks},
	{"links cut in mid-frame", (*saboteur).tearLinks},
}

// outages are faults that stop all work for seconds, and so take too long for the usual run.
var outages = []fault{
	{"all servers killed", func(s *saboteur) { s.downServers(s.servers, (*natstest.Server).Kill, s.linger) }},
	{"all servers restarted", func(s *saboteur) { s.downServers(s.servers, stopServer, s.linger) }},
	{"quorum lost", (*saboteur).loseQuorum},
	{"server killed, links cut", (*saboteur).killServerAndCutLinks},
	{"worker frozen", (*saboteur).freezeWorker},
}

// bearableFaults leaves the servers of a 2.10 cluster up. A replica that comes back there
// may never catch up, and a kill during a snapshot makes a server forget its streams.
func bearableFaults(t *testing.T) []fault {
	t.Helper()
	version, err := natstest.Version(t.Context(), nil)
	require.NoError(t, err)
	if strings.HasPrefix(version, "2.10.") {
		return otherFaults
	}
	return slices.Concat(serverFaults, otherFaults)
}

// saboteur makes every choice from the seed. Timing, and who leads, are left to chance.
type saboteur struct {
	*rig
	cluster *natstest.Cluster
	random  *rand.Rand
	// longest bounds the time for which a fault lasts.
	longest time.Duration
}

func pick[T any](s *saboteur, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *saboteur) linger() { time.Sleep(time.Duration(s.random.Int64N(int64(s.longest)))) }

func stopServer(victim *natstest.Server) error {
	victim.Stop()
	return nil
}

func (s *saboteur) oneServer() []*natstest.Server { return []*natstest.Server{pick(s, s.servers...)} }

func (s *saboteur) downServer(down func(*natstest.Server) error) {
	s.downServers(s.oneServer(), down, s.linger)
}

func (s *saboteur) downServers(victims []*natstest.Server, down func(*natstest.Server) error, meanwhile func()) {
	// With one server behind and another down there would be no quorum.
	require.NoError(s.t, s.cluster.WaitReady(s.t.Context()))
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
	s.downServers(s.oneServer(), (*natstest.Server).Kill, s.cutLinks)
}

// freezeWorker has a worker wake up with leases that have ended.
func (s *saboteur) freezeWorker() {
	victim := pick(s, s.workers...).cmd.Process
	require.NoError(s.t, victim.Signal(syscall.SIGSTOP))
	time.Sleep(lease)
	s.linger()
	require.NoError(s.t, victim.Signal(syscall.SIGCONT))
}

func (s *saboteur) stepDownStream() {
	require.NoError(s.t, s.cluster.StepDownStream(s.t.Context(), pick(s, streamName, retries.Name(), letterStream)))
}

func (s *saboteur) stepDownConsumer() {
	names := pick(s, [2]string{streamName, consumerName}, [2]string{retries.Name(), testkit.DueConsumer})
	require.NoError(s.t, s.cluster.StepDownConsumer(s.t.Context(), names[0], names[1]))
}

func (s *saboteur) replaceWorker(signal syscall.Signal) {
	i := s.random.IntN(len(s.workers))
	if err := s.workers[i].end(s.t, signal); signal == syscall.SIGTERM {
		require.NoError(s.t, err, "the worker did not stop cleanly")
	}
	s.workers[i] = startWorker(s.t, s.urls, s.ledger)
}

func (s *saboteur) onLinks(do func(*testkit.Proxy)) {
	for _, relay := range s.relays {
		do(relay)
	}
}

func (s *saboteur) cutLinks() {
	s.onLinks((*testkit.Proxy).Refuse)
	s.onLinks((*testkit.Proxy).Cut)
	s.linger()
	s.onLinks((*testkit.Proxy).Resume)
}

// stallLinks ends every other stall in a cut, which loses bytes that both sides have written.
func (s *saboteur) stallLinks() {
	s.onLinks((*testkit.Proxy).Stall)
	s.linger()
	s.linger()
	if pick(s, true, false) {
		s.onLinks((*testkit.Proxy).Cut)
	}
	s.onLinks((*testkit.Proxy).Resume)
}

func (s *saboteur) slowLinks() {
	lag := pick(s, 20*time.Millisecond, 100*time.Millisecond, 300*time.Millisecond)
	s.onLinks(func(p *testkit.Proxy) { p.Slow(lag) })
	time.Sleep(lag)
	s.linger()
	s.onLinks((*testkit.Proxy).Resume)
}

func (s *saboteur) tearLinks() {
	torn := func() (n int) {
		s.onLinks(func(p *testkit.Proxy) { n += p.Torn() })
		return n
	}
	for _, way := range []testkit.Direction{testkit.ToServer, testkit.ToClient} {
		before := torn()
		s.onLinks(func(p *testkit.Proxy) { p.Tear(way) })
		require.True(s.t, eventually(func() bool { return torn() > before }), "no link carries a frame")
	}
	s.onLinks((*testkit.Proxy).Resume)
}
