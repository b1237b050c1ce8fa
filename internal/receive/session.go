package receive

import (
	"errors"
	"sync"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/queue"
	"github.com/reprise-go/reprise/internal/slab"
)

// ErrInterrupted ends a strict session that may have missed a delivery.
var ErrInterrupted = errors.New("jetstream: delivery was interrupted")

// session drives a pull.Machine over an inbox, and buffers what arrives. It has no goroutine of its
// own: the connection's reader, the session's alarm and its callers all advance it under its lock.
type session struct {
	source *Source
	engine *conn.Conn
	clock  clock.Clock
	ready  chan struct{} // Wakes a caller who waits.

	// Only the connection's reader uses these.
	slab     slab.Slab[Delivery]
	incoming []*Delivery

	mu       sync.Mutex
	machine  pull.Machine
	claim    *pull.Claim
	mode     pull.Mode
	priority pull.Priority
	alarm    clock.Alarm

	inbox   string // The prefix of the pulls' reply subjects, with its final dot.
	subject string // What is subscribed to.
	route   *conn.Sub
	fencing bool // The old inbox is unsubscribed, but messages may still arrive on it.

	buffer queue.Queue[*Delivery]
	leases bufferedLeases
	push   pushState
	// gate is nil unless the session belongs to a Flow. waitsForAcks says that pulling waits until the
	// gate has released the acks that it holds.
	gate         *identityGate
	waitsForAcks bool
	watch        deletionWatch

	// strict ends the session whenever a delivery may have been missed. It is for ordered consumers,
	// which take no acks and have no other reader.
	strict  bool
	arrived uint64

	lookupID uint64
	trouble  error // Why the consumer does not answer. It is nil once it does.
	waiters  int
	idleEnd  clock.Instant // When a session that waits for the next Fetch gives up, or 0.
	err      error         // Why it pulls no more. What is buffered can still be taken.
	stopped  chan struct{} // Closed when err is set. It is nil until someone asks for it.
	released bool          // Nobody takes messages any more.
}

// newLockedSession returns a session that has joined the connection, with its lock held. The lock keeps
// the connection's callbacks out until the caller has started the session.
func newLockedSession(src *Source) (*session, error) {
	if err := src.engine.NeedHeaders(); err != nil {
		return nil, err // A status would look like an empty message.
	}
	s := &session{source: src, engine: src.engine, clock: src.clock, ready: make(chan struct{}, 1)}
	s.alarm, s.claim = clock.NewAlarm(s.clock, s.onAlarm), src.budget.NewClaim(s.onBudgetFree)
	s.mu.Lock()
	if err := s.engine.Join(s); err != nil {
		s.mu.Unlock()
		return nil, err
	}
	return s, nil
}

func (s *session) limits() *Limits { return s.source.Limits() }

func (s *session) start(cfg *pull.Config, now clock.Instant) {
	cfg.Limits, cfg.Claim = s.limits().Pull, s.claim
	s.machine.Start(cfg, now)
	s.mode, s.priority, s.trouble, s.idleEnd = cfg.Mode, cfg.Priority, nil, 0
}

func (s *session) active() bool { return s.err == nil && s.idleEnd == 0 }

// onAlarm is called by the alarm. It does the work that depends on time: leases, keepalive pulls and the
// machine's deadlines.
func (s *session) onAlarm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.alarm.Clear()
	now := s.clock.Now()
	if s.idleEnd != 0 {
		s.expireIdle(now)
		return
	}
	s.keepLeases(now)
	s.keepAlive(now)
	if s.active() && (!s.fencing || s.mode == pull.Once) {
		s.act(s.machine.Tick(now))
		s.alarm.Set(s.machine.Deadline(now))
	}
	s.sendPulls(now)
	s.wakeWaiter()
}

// act carries out what the machine has decided.
func (s *session) act(o pull.Outcome) {
	if o.LeaderLost && !s.push.shared {
		s.source.acker.LeaderLost()
	}
	switch {
	case !s.active():
	case errors.Is(o.Fatal, pull.ErrConsumerDeleted):
		s.stopGone(o.Fatal)
	case o.Fatal != nil:
		s.stop(o.Fatal)
	case s.strict && (o.Fence || o.Trouble != nil || o.Delivered > s.arrived):
		s.stop(errors.Join(ErrInterrupted, o.Trouble))
	case o.Trouble != nil:
		s.handleTrouble(o.Trouble)
	case o.AskLeader:
		s.lookUp()
	case o.FlowControl != "":
		s.push.subject, s.push.after = o.FlowControl, s.buffer.Len()
		s.answerFlowControl()
	}
	if o.Served {
		s.trouble = nil
	}
	if o.Fence && s.mode != pull.Push {
		s.fence()
	}
}

// handleTrouble handles a consumer that does not answer. It reports the trouble once, has the link tested if
// heartbeats are missing, and reads the info to see whether the consumer is gone.
func (s *session) handleTrouble(trouble error) {
	if s.push.shared {
		s.lookUp() // Each heartbeat goes to one member of a group, so silence proves nothing.
		return
	}
	if errors.Is(trouble, pull.ErrNoHeartbeat) {
		s.engine.Probe()
	}
	if s.trouble == nil && s.engine.Online() {
		s.source.report(trouble)
	}
	s.trouble = trouble
	s.watch.interrupt()
	s.lookUp()
}

// fence unsubscribes from the inbox and forgets its open pulls. Pulling resumes on a new inbox once a
// PONG shows that nothing more can arrive on the old one.
func (s *session) fence() {
	if s.route == nil {
		return
	}
	route := s.route
	s.route = nil
	s.machine.Reset(s.clock.Now())
	s.noteWatching(s.clock.Now())
	s.fencing = s.engine.Fence(route, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.fencing = false
		s.sendPulls(s.clock.Now())
		s.wakeWaiter()
	})
	s.holdBudget()
}

// stop ends pulling for good. Only the first call's reason is kept.
func (s *session) stop(reason error) {
	if s.err == nil {
		s.err = reason
		if s.stopped != nil {
			close(s.stopped)
		}
		s.engine.Forget(s.lookupID)
		s.fence()
	}
	if s.idleEnd != 0 {
		s.release()
	}
	s.wakeWaiter()
}

// stopGone stops a session whose consumer has been deleted.
func (s *session) stopGone(cause error) {
	s.source.Invalidate()
	s.stop(s.source.handle.GoneError(cause))
}

// release ends the session and leaves the connection. It hands back the buffered messages, and any that
// arrive later are handed back as they come.
func (s *session) release() {
	if s.released {
		return
	}
	s.released = true
	s.leavePush()
	for s.buffer.Len() > 0 {
		handBack(s.pop())
	}
	s.alarm.Clear()
	s.engine.Leave(s)
	s.wakeWaiter()
}
