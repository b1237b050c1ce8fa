package receive

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/denial"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/internal/wire"
)

const (
	// refreshEvery is how often the consumer's info is read while a handle receives.
	refreshEvery = 30 * time.Second
	// LookupTimeout bounds a request that is made as a side step of another call, such as a read of the
	// consumer's info.
	LookupTimeout = time.Second
)

// ConfirmGone returns an error if the consumer is deleted, and nil if it exists or that cannot be told.
// A deleted consumer and one that has no leader both leave pulls and acks unanswered, so it reads the info.
func (src *Source) ConfirmGone(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, LookupTimeout)
	defer cancel()
	for {
		asked := time.Now()
		denied, err := src.handle.ReadInfo(ctx)
		if !denied {
			return nil
		}
		if src.noteDenial(asked) {
			return src.handle.GoneError(err)
		}
		if wait.Sleep(ctx, denial.Pause) != nil {
			return nil
		}
	}
}

// noteDenial records a "not found" for an info that was requested at asked. It reports whether the
// consumer is now gone beyond doubt; see package denial.
func (src *Source) noteDenial(asked time.Time) bool {
	src.mu.Lock()
	defer src.mu.Unlock()
	return src.denials.Note(asked)
}

func (src *Source) nextRefresh() clock.Instant {
	return clock.Instant(src.readAt.Load()).Add(refreshEvery)
}

// claimRefresh reports whether the info is due to be read again. It reports true to only one caller in
// each period.
func (src *Source) claimRefresh(now clock.Instant) bool {
	last := src.readAt.Load()
	return now.Sub(clock.Instant(last)) >= refreshEvery && src.readAt.CompareAndSwap(last, int64(now))
}

// lookUp reads the consumer's info without waiting for it. The answer refreshes the
// handle, or ends the session if the consumer is gone.
func (s *session) lookUp() {
	subject := s.source.address.InfoSubject
	s.engine.Forget(s.lookupID)
	var err error
	if s.lookupID, err = s.engine.Expect(subject, &lookup{s, time.Now()}); err != nil {
		return
	}
	if s.engine.SendTo(subject, s.lookupID, nil, conn.Perishable) != nil {
		s.engine.Forget(s.lookupID)
	}
}

type lookup struct {
	session *session
	asked   time.Time
}

func (l *lookup) Answer(f *wire.Frame) {
	s := l.session
	denied := s.source.handle.TakeInfo(f.Data())
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case denied == nil:
		s.checkLeader(time.Since(l.asked))
	case s.source.noteDenial(l.asked):
		s.stopGone(denied)
	default:
		time.AfterFunc(denial.Pause, s.lookUpAgain)
	}
}

// checkLeader pulls anew if the last info shows that the open pulls were lost with a leader. The
// lookup's duration bounds how much later than it was the election can seem on our clock.
func (s *session) checkLeader(took time.Duration) {
	s.admitIncoming()
	if l := s.limits(); s.active() && s.mode != pull.Push && !l.LeaderSince.IsZero() && !l.ServerEpoch.IsZero() {
		s.act(s.machine.LeaderSince(clock.Instant(l.LeaderSince.Sub(l.ServerEpoch)-took), s.clock.Now()))
	}
}

func (s *session) lookUpAgain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active() {
		s.lookUp()
	}
}

// Fail does nothing. If the trouble that caused the lookup lasts, it causes another.
func (*lookup) Fail(error) {}
