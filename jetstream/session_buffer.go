package jetstream

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/wire"
)

// Deliver implements conn.Sink.
func (s *session) Deliver(f *wire.Frame, now clock.Instant) {
	if !pull.IsStatus(f) {
		m, text, data := s.slab.Cut(f)
		m.subject, m.reply, m.header = text.Split(f)
		m.data, m.source, m.arrived = data, &s.consumer.source, now
		s.incoming = append(s.incoming, m)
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
	if !s.machine.Finished() {
		s.pump(s.clock.Now())
	}
	s.nudge()
	return min(s.machine.Requested(), s.terms().maxAckPending)
}

func (s *session) admitIncoming() {
	for _, m := range s.incoming {
		switch {
		case s.released || s.idleEnd != 0:
			s.handBack(m)
		case s.mode == pull.Push && s.overflows(m):
		default:
			s.arrived++
			s.trouble = nil
			s.buffer.Push(m)
			s.machine.Arrived(m.size(), m.header, m.arrived)
			if s.buffer.Len() == 1 {
				s.watchLeases(m.arrived)
			}
		}
	}
	clear(s.incoming)
	s.incoming = s.incoming[:0]
}

// handBack asks for a message again, unless the server has taken it back by itself.
func (s *session) handBack(m *Msg) {
	if t := s.terms(); t.takesAcks() && s.clock.Now().Sub(m.leasedAt()) < t.lease(m) {
		_ = m.Nak() // If this fails, the lease brings the message back.
	}
}

func (s *session) pop() *Msg {
	m := s.buffer.Pop()
	s.machine.Taken(m.size())
	if s.flow.subject != "" {
		s.flow.after--
		s.answerFlowControl()
	}
	return m
}
