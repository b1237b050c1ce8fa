package receive

import (
	"context"
	"fmt"

	"github.com/reprise-go/reprise/internal/conn"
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
		if s.gate != nil && s.gate.pending() != nil && !s.waitsForAcks {
			s.waitsForAcks = true
			go s.pullAfterAcks()
		}
		s.lookUp()
		s.sendPulls(now)
	}
}

// pullAfterAcks resumes pulling after a reconnect, once the acks that were held during the outage have
// reached the server. A pull that came first could bring back messages that are already handled.
func (s *session) pullAfterAcks() {
	ctx, cancel := context.WithTimeout(context.Background(), LookupTimeout)
	defer cancel()
	if s.gate.await(ctx) == nil {
		_ = s.engine.Sync(ctx) // The server takes acks and pulls from different queues.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waitsForAcks = false
	s.sendPulls(s.clock.Now())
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
	s.watch.interrupt()
	s.machine.Reset(now)
	s.holdBudget()
	if s.strict {
		s.stop(ErrInterrupted)
	} else if s.active() {
		s.alarm.Set(s.machine.Deadline(now))
	}
}

// Refused implements conn.Member.
func (s *session) Refused(err *conn.PermissionError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err.Subscribe && err.Subject == s.subject || !err.Subscribe && err.Subject == s.source.address.PullSubject {
		s.stop(err)
	}
}

// Reject implements conn.Sink. A Fetch or a push subscription stops. A session that pulls continuously
// goes on: its pulls get no answer, and after that timeout it tries a new inbox.
func (s *session) Reject(route *conn.Sub, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case route != s.route:
	case s.mode == pull.Push || s.mode == pull.Once:
		s.stop(err)
	default:
		s.act(pull.Outcome{Trouble: err})
	}
}

// Drain implements conn.Member.
func (s *session) Drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(ErrDrained)
}

// ErrDrained ends the sessions of a connection that drains.
var ErrDrained = fmt.Errorf("%w: %w", ErrClosed, conn.ErrDraining)

// Close implements conn.Member.
func (s *session) Close(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(err)
	s.release()
}
