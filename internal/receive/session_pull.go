package receive

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pull"
)

// sendPulls sends the pulls that the machine asks for, and sets the alarm for its next deadline.
func (s *session) sendPulls(now clock.Instant) {
	defer s.holdBudget()
	if !s.active() || s.fencing || s.waitsForAcks {
		return
	}
	defer s.noteWatching(now)
	s.informMachine()
	var r pull.Request
	for s.machine.WantsPull() && s.subscribe() && s.machine.Next(now, &r) {
		if s.source.sendPull(&r, s.inbox) != nil {
			s.machine.Unsent(now)
		}
	}
	if s.route != nil && !s.strict && s.source.claimRefresh(now) {
		s.lookUp()
	}
	s.alarm.Set(min(s.machine.Deadline(now), s.machine.KeepAliveDeadline()))
	if s.mode == pull.Push {
		s.alarm.Set(s.source.nextRefresh()) // Without heartbeats, nothing else tells of a deletion.
	}
}

// informMachine passes on what the size of a pull depends on.
func (s *session) informMachine() {
	s.machine.SetMaxPayload(s.engine.Info().MaxPayload)
	s.machine.SetSnapshot(s.source.snapshot.Load(), int(s.source.largestSeen.Load()))
}

// holdBudget returns to the connection's budget the bytes that the open pulls can no longer bring.
// While an inbox is being fenced, messages may still arrive on it, so the session keeps its part.
func (s *session) holdBudget() {
	if !s.fencing {
		s.claim.Hold(s.machine.Reserved())
	}
}

// onBudgetFree is called when the budget has room that the session has waited for.
func (s *session) onBudgetFree() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendPulls(s.clock.Now())
}

// keepAlive sends a keepalive pull if one is due. It also does so between stop and release, while
// messages are still being handled.
func (s *session) keepAlive(now clock.Instant) {
	if s.released {
		return
	}
	s.informMachine()
	var r pull.Request
	if s.machine.KeepAlive(now, &r) && s.inbox != "" {
		_ = s.source.sendPull(&r, s.inbox) // Without a link, no keepalive is possible.
	}
	s.alarm.Set(s.machine.KeepAliveDeadline())
}

// subscribe subscribes to a new inbox if the session has none, and reports whether it now has one. Each
// link gets a new inbox, so that pulls that the server still holds from the last link cannot add to the
// new ones.
func (s *session) subscribe() bool {
	if s.route == nil {
		s.inbox = s.engine.NewInbox() + "."
		s.subject = s.inbox + "*"
		s.route, _ = s.engine.Subscribe(s.subject, "", conn.Perishable, s) // LinkUp or Close follows a failure.
	}
	return s.route != nil
}
