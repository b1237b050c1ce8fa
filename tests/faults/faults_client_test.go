//go:build unix

package faults_test

import (
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func (s *saboteur) replaceWorker(i int, signal syscall.Signal) {
	if err := s.workers[i].end(s.t, signal); signal == syscall.SIGTERM {
		require.NoError(s.t, err, "the worker did not stop cleanly")
	}
	s.workers[i] = startWorker(s.t, s.deployment, s.ledgers)
}

// freezeWorker has a worker wake up with leases that have ended.
func (s *saboteur) freezeWorker() {
	victim := s.workers[s.oneWorker()].cmd.Process
	require.NoError(s.t, victim.Signal(syscall.SIGSTOP))
	time.Sleep(lease)
	s.linger()
	require.NoError(s.t, victim.Signal(syscall.SIGCONT))
}

func onEach(relays []*testkit.Proxy, do func(*testkit.Proxy)) {
	for _, relay := range relays {
		do(relay)
	}
}

func (s *saboteur) cutLinks() {
	onEach(s.relays, (*testkit.Proxy).Refuse)
	onEach(s.relays, (*testkit.Proxy).Cut)
	s.linger()
	onEach(s.relays, (*testkit.Proxy).Resume)
}

// stallLinks ends every other stall in a cut, which loses bytes that both sides have written.
func (s *saboteur) stallLinks() {
	onEach(s.relays, (*testkit.Proxy).Stall)
	s.linger()
	s.linger()
	if pick(s, true, false) {
		onEach(s.relays, (*testkit.Proxy).Cut)
	}
	onEach(s.relays, (*testkit.Proxy).Resume)
}

func (s *saboteur) slowLinks() {
	lag := pick(s, 20*time.Millisecond, 100*time.Millisecond, 300*time.Millisecond)
	onEach(s.relays, func(p *testkit.Proxy) { p.Slow(lag) })
	time.Sleep(lag)
	s.linger()
	onEach(s.relays, (*testkit.Proxy).Resume)
}

func (s *saboteur) tearLinks() {
	torn := func() (n int) {
		onEach(s.relays, func(p *testkit.Proxy) { n += p.Torn() })
		return n
	}
	for _, way := range []testkit.Direction{testkit.ToServer, testkit.ToClient} {
		before := torn()
		onEach(s.relays, func(p *testkit.Proxy) { p.Tear(way) })
		testkit.Await(s.t, "a link that carries a frame", func() bool { return torn() > before })
	}
	onEach(s.relays, (*testkit.Proxy).Resume)
}
