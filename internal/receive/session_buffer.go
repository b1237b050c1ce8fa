package receive

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/wire"
)

// Deliver implements conn.Sink.
func (s *session) Deliver(f *wire.Frame, now clock.Instant) {
	if !pull.IsStatus(f) {
		d, text, data := s.slab.Cut(f)
		subject, reply, header := text.Split(f)
		d.subject, d.header, d.data = subject, header, data
		s.source.acker.Issue(&d.ticket, reply, now)
		s.incoming = append(s.incoming, d)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admitIncoming()
	id, _ := wire.ParseUint(f.Subject[min(len(s.inbox), len(f.Subject)):])
	s.act(s.machine.Status(id, string(f.Reply), string(f.Header()), now))
}

// Commit implements conn.Sink.
func (s *session) Commit() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admitIncoming()
	if s.machine.Finished() {
		s.holdBudget()
	} else {
		s.sendPulls(s.clock.Now())
	}
	s.wakeWaiter()
	return min(s.machine.Requested(), s.limits().MaxAckPending)
}

func (s *session) admitIncoming() {
	for _, d := range s.incoming {
		switch {
		case s.released || s.idleEnd != 0:
			handBack(d)
		case s.mode == pull.Push && s.overflows(d):
		default:
			s.arrived++
			s.trouble = nil
			s.buffer.Push(d)
			if s.source.snapshot.Load() {
				s.source.followSnapshot(d)
			}
			s.machine.Arrived(d.Size(), d.header, d.Arrived())
			if s.buffer.Len() == 1 {
				s.watchLeases(d.Arrived())
			}
		}
	}
	clear(s.incoming)
	s.incoming = s.incoming[:0]
}

// handBack NAKs a message that nobody will handle. An error is ignored: the message then comes back
// when its lease ends, if the server redelivers it at all.
func handBack(d *Delivery) { _ = d.HandBack(0) }

func (s *session) pop() *Delivery {
	d := s.buffer.Pop()
	s.machine.Taken(d.Size())
	if s.push.subject != "" {
		s.push.after--
		s.answerFlowControl()
	}
	return d
}

// popAll empties the buffer into a slice of the caller's type, which is nil if there is nothing.
func popAll[M any](s *session, convert func(*Delivery) M) []M {
	if s.buffer.Len() == 0 {
		return nil
	}
	all := make([]M, s.buffer.Len())
	for i := range all {
		all[i] = convert(s.pop())
	}
	return all
}
