package jetstream

import (
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
)

// leaseKeeper is the state with which a session looks after its buffered messages.
type leaseKeeper struct {
	nextCheck clock.Instant
	// guessed says that the prefetch was our own choice. When that turns out too
	// large, the excess goes back to the consumer's other clients.
	guessed bool
	// renewing says that the server has yet to show that it has the last progress acks.
	renewing bool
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
	var renewed []*Msg
	for range s.buffer.Len() {
		m := s.buffer.Pop()
		age, lease := now.Sub(m.leasedAt()), t.lease(m)
		if (surplus || age >= lease) && t.comesBack(m) {
			s.machine.Taken(m.size())
			s.flow.after--
			s.handBack(m)
			continue
		}
		// Without a link the lease runs out, and the message is dropped above.
		if age >= lease/4 && age < lease && !s.leases.renewing && m.queueAck(&answer{kind: ack.Progress}) == nil {
			renewed = append(renewed, m)
		}
		s.buffer.Push(m)
	}
	s.confirmRenewals(renewed, now)
	s.answerFlowControl()
	if s.buffer.Len() > 0 {
		s.watchLeases(now)
	}
}

// confirmRenewals extends leases only once the server has read their progress acks.
// On a stalled link they would otherwise seem to last for ever.
func (s *session) confirmRenewals(renewed []*Msg, sent clock.Instant) {
	if len(renewed) == 0 {
		return
	}
	s.leases.renewing = s.engine.Barrier(func(ponged bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.leases.renewing = false
		for _, m := range renewed {
			if ponged && m.leasedAt() < sent {
				m.setLeasedAt(sent)
			}
		}
	})
}
