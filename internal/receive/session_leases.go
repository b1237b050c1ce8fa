package receive

import "github.com/reprise-go/reprise/internal/clock"

// bufferedLeases is a session's state for renewing the leases of its buffered messages.
type bufferedLeases struct {
	nextCheck clock.Instant
	// autoPrefetch says that we chose the prefetch, and not the user. If it turns out too large, the excess
	// is handed back for the consumer's other clients.
	autoPrefetch bool
}

// watchLeases sets the alarm for a buffer that is no longer empty.
func (s *session) watchLeases(now clock.Instant) {
	if l := s.limits(); l.TakesAcks() {
		s.leases.nextCheck = now.Add(l.CheckInterval())
		s.alarm.Set(s.leases.nextCheck)
	}
}

// keepLeases renews the leases of buffered messages, so that none is delivered a
// second time while it waits for its turn.
func (s *session) keepLeases(now clock.Instant) {
	l := s.limits()
	switch {
	case s.buffer.Len() == 0 || !l.TakesAcks():
		return
	case now < s.leases.nextCheck:
		s.alarm.Set(s.leases.nextCheck)
		return
	}
	// A message that is handed back uses up one of its deliveries, so that is not done if the consumer
	// has a MaxDeliver.
	surplus := s.leases.autoPrefetch && l.MaxDeliver <= 0 && now.Sub((*s.buffer.At(0)).Arrived()) >= l.ShortestLease()
	if surplus {
		s.machine.SetLimit(0)
		s.fence() // An open pull would bring them straight back.
	}
	for range s.buffer.Len() {
		d := s.buffer.Pop()
		if surplus {
			handBack(d)
		} else if _, held := d.KeepLease(now); held || !d.ComesBack() {
			s.buffer.Push(d)
			continue
		}
		s.machine.Taken(d.Size())
		s.push.after--
	}
	s.answerFlowControl()
	if s.buffer.Len() > 0 {
		s.watchLeases(now)
	}
}
