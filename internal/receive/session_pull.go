package receive

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pull"
)

// pump sends the pulls that the machine asks for, and sets the alarm for its next deadline.
func (s *session) pump(now clock.Instant) {
	defer s.holdBudget()
	if !s.active() || s.fencing || s.afterAcks {
		return
	}
	defer s.noteWatching(now)
	s.informMachine()
	var r pull.Request
	for s.machine.Hungry() && s.subscribe() && s.machine.Next(now, &r) {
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

// holdBudget frees what the open pulls can no longer bring. An inbox that is being ended keeps its part until then.
func (s *session) holdBudget() {
	if !s.fencing {
		s.claim.Hold(s.machine.Reserved())
	}
}

// takeTurn is called when the budget has room that the session has waited for.
func (s *session) takeTurn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pump(s.clock.Now())
}

// keepAlive goes on after a stop, until the release: messages are still being handled.
func (s *session) keepAlive(now clock.Instant) {
	if s.released {
		return
	}
	s.informMachine()
	var r pull.Request
	if s.machine.KeepAlive(now, &r) && s.inbox != "" {
		_ = s.source.sendPull(&r, s.inbox) // Without a link, nothing can be kept.
	}
	s.alarm.Set(s.machine.KeepAliveDeadline())
}

// subscribe makes sure of an inbox. Each link gets a new one, so that pulls that
// the server still holds from the last link cannot add to those of this one.
func (s *session) subscribe() bool {
	if s.route == nil {
		s.inbox = s.engine.NewInbox() + "."
		s.subject = s.inbox + "*"
		s.route, _ = s.engine.Subscribe(s.subject, "", conn.Perishable, s) // LinkUp or Close follows a failure.
	}
	return s.route != nil
}
