package jetstream

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// leaseKeeper is the state with which a session looks after its buffered messages.
type leaseKeeper struct {
	nextCheck clock.Instant
	// guessed says that the prefetch was our own choice. When that turns out too
	// large, the excess goes back to the consumer's other clients.
	guessed bool
}

// checkInterval is short enough that a message leaves the buffer with more than
// half of its lease, since it is renewed once a quarter has passed.
func checkInterval(t *terms) time.Duration { return max(t.shortestLease/6, time.Millisecond) }

// watchLeases sets the alarm for a buffer that is no longer empty.
func (s *session) watchLeases(now clock.Instant) {
	if t := s.terms(); t.takesAcks() {
		s.leases.nextCheck = now.Add(checkInterval(t))
		s.alarm.Set(s.leases.nextCheck)
	}
}

// keepLeases renews the leases of buffered messages, so that none is delivered a
// second time while it waits for its turn.
func (s *session) keepLeases(now clock.Instant) {
	t := s.terms()
	switch {
	case s.buffer.Len() == 0 || !t.takesAcks():
		return
	case now < s.leases.nextCheck:
		s.alarm.Set(s.leases.nextCheck)
		return
	}
	// A hand-back counts as a delivery, so it is not done where those are limited.
	surplus := s.leases.guessed && t.maxDeliver <= 0 && now.Sub((*s.buffer.At(0)).arrived) >= t.shortestLease
	if surplus {
		s.machine.SetLimit(0)
		s.fence() // An open pull would bring them straight back.
	}
	for range s.buffer.Len() {
		m := s.buffer.Pop()
		age, lease := now.Sub(m.leasedAt()), t.lease(m)
		if (surplus || age >= lease) && t.comesBack(m) {
			s.machine.Taken(m.size())
			s.flow.after--
			s.handBack(m)
			continue
		}
		if age >= lease/4 && age < lease {
			_ = m.InProgress() // Without a link the lease runs out, and the message is dropped above.
		}
		s.buffer.Push(m)
	}
	s.answerFlowControl()
	if s.buffer.Len() > 0 {
		s.watchLeases(now)
	}
}
