package sched

import "github.com/reprise-go/reprise/internal/clock"

// Plan is what the driver must do with the passing of time.
type Plan[M comparable] struct {
	// Renew has every job with a lease, if some lease needs attention. The driver answers with Renewed.
	Renew []Job[M]
	// Store has jobs to move to the retry stream, where they lose no attempt. The
	// driver answers each with Settled or NotStored.
	Store []Job[M]
	// Nak has jobs to hand back to their consumer, which counts a delivery. The driver answers each with Settled.
	Nak []Job[M]
	// Lapsed has running jobs whose shared permits may be another worker's by now. The driver ends their contexts.
	Lapsed []Job[M]
	// Slowed says for each source that its prefetch has proved too large, and is now 0.
	Slowed [Sources]bool
}

// Deadline returns when Tick must be called if nothing happens before.
func (s *Scheduler[M]) Deadline(now clock.Instant) clock.Instant {
	at := min(s.renewAt, s.reviewAt, s.shelves.reviewAt, s.keys.idle.sweepAt, firstOf(&s.keys.timers), firstOf(&s.sleepers))
	if s.paused(now) {
		at = min(at, s.control.PausedUntil)
	}
	if check := s.checkStallAt(now); check > now {
		at = min(at, check)
	}
	return at
}

// Tick fills p with what is due. It may be called at any moment.
func (s *Scheduler[M]) Tick(now clock.Instant, p *Plan[M]) {
	*p = Plan[M]{}
	s.wakeSleepers(now)
	s.ringTimers(now, p)
	s.keys.idle.sweep(now)
	s.reviewLanes(now)
	if now >= s.reviewAt {
		s.review(now, p)
	}
	s.offerSlots(now) // A pause may have ended.
	if now >= s.renewAt {
		s.renewAt = clock.Never
		for id := range int32(len(s.entries)) {
			if e := &s.entries[id]; e.state != unused && e.source != Shelf {
				p.Renew = append(p.Renew, s.job(id))
			}
		}
	}
}

// review hands back the queued jobs that another worker should have.
func (s *Scheduler[M]) review(now clock.Instant, p *Plan[M]) {
	s.reviewAt = clock.Never
	if s.phase == stopping {
		return
	}
	if s.paused(now) && s.phase == working {
		s.reviewAt = s.control.PausedUntil // No other worker could start them either.
		return
	}
	slowed := s.slowedSources(now)
	for source, is := range slowed {
		if p.Slowed[source] = is; is {
			s.SetPrefetch(Source(source), 0)
		}
	}
	s.keepWaiting(now, func(id int32) bool {
		switch e := &s.entries[id]; s.wayBack(e, e.spare && slowed[e.source]) {
		case byStore:
			p.Store = append(p.Store, s.job(id))
		case byNak:
			p.Nak = append(p.Nak, s.job(id))
			s.Doubt(now)
		case toShelf:
			s.setAside(id)
			return false
		case byRef:
			s.leaveRef(id, e.ref, e.due, now)
			return false
		case stays:
			if end := e.arrived.Add(s.control.patience()); e.spare && end > now {
				s.reviewAt = min(s.reviewAt, end)
			}
			return true
		}
		s.move(id, returning)
		return false
	})
}

// slowedSources reports which sources have a spare job that has run out of patience.
func (s *Scheduler[M]) slowedSources(now clock.Instant) (slowed [Sources]bool) {
	for i := range s.entries {
		if e := &s.entries[i]; e.state == queued && e.spare && now.Sub(e.arrived) >= s.control.patience() {
			slowed[e.source] = true
		}
	}
	return slowed
}

type way uint8

const (
	stays way = iota
	byStore
	byNak
	toShelf
	byRef // It is on a shelf already.
)

// wayBack says how a queued job leaves without a call of its handler, if it does. Only a stop, or a
// standby whose retry stream refuses it, may cost a message one of a limited number of attempts.
func (s *Scheduler[M]) wayBack(e *entry[M], surplus bool) way {
	forOthers := s.control.Standby && e.source != Consumer || s.displaced(e)
	switch {
	case e.source == Shelf && s.phase == stopped:
		return byRef
	case s.phase == working && (!surplus && !forOthers || e.source == Shelf || s.cfg.Keys.Ordered):
		return stays
	case s.canStore(e) && s.cfg.Keys.Ordered:
		return toShelf
	case s.canStore(e):
		return byStore
	case e.last:
		return stays
	case s.phase == stopped, e.source == Rescue, !s.control.AttemptsLimited:
		return byNak
	case e.source != Consumer && forOthers:
		return byNak // It could wait here for ever.
	}
	return stays
}
