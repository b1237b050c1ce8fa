package jetstream

import (
	"fmt"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/pull"
)

// LinkUp implements conn.Member.
func (s *session) LinkUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active() {
		now := s.clock.Now()
		if s.mode == pull.Push {
			s.machine.Reset(now)
		}
		s.lookUp()
		s.pump(now)
	}
}

// LinkDown implements conn.Member.
func (s *session) LinkDown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mode == pull.Push {
		return
	}
	now := s.clock.Now()
	s.route, s.trouble = nil, nil
	s.machine.Reset(now)
	if s.strict {
		s.stop(errInterrupted)
	} else if s.active() {
		s.alarm.Set(s.machine.Deadline(now))
	}
}

// Refused implements conn.Member.
func (s *session) Refused(err *reprise.PermissionError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err.Subscribe && err.Subject == s.subject || !err.Subscribe && err.Subject == s.consumer.pullSubject {
		s.stop(err)
	}
}

// Drain implements conn.Member.
func (s *session) Drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(errDrained)
}

var errDrained = fmt.Errorf("%w: %w", ErrReceiverClosed, reprise.ErrDraining)

// Close implements conn.Member.
func (s *session) Close(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(err)
	s.release()
}
