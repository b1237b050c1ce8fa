package sched

import "github.com/reprise-go/reprise/internal/clock"

// Plan is what the driver must do after a Tick.
type Plan[M comparable] struct {
	// Renew has every job with a lease, if some lease needs attention. The driver answers with Renewed.
	Renew []Job[M]
	// Store has jobs to move to the retry stream, where they lose no attempt. The driver answers each
	// with Unfinished or NotStored.
	Store []Job[M]
	// Nak has jobs to hand back to their consumer, which raises their delivery count. The driver
	// answers each with Unfinished.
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
	if refresh := s.controlAt.Add(s.controlRefreshAge()); now < refresh && refresh < s.startsExpectedUntil {
		at = min(at, refresh)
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
	s.fireTimers(now, p)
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
	s.filterWaiting(now, func(id int32) bool {
		switch e := &s.entries[id]; s.handBackWayOf(e, e.speculative && slowed[e.source]) {
		case byStore:
			p.Store = append(p.Store, s.job(id))
		case byNak:
			p.Nak = append(p.Nak, s.job(id))
			s.MarkOutOfStep(now)
		case toShelf:
			s.setAside(id)
			return false
		case byRef:
			s.leaveRef(id, e.ref, e.due, now)
			return false
		case stays:
			if end := e.arrived.Add(s.control.maxPrefetchWait()); e.speculative && end > now {
				s.reviewAt = min(s.reviewAt, end)
			}
			return true
		}
		s.move(id, returning)
		return false
	})
}

// slowedSources reports which sources have a speculative job that has waited for maxPrefetchWait.
func (s *Scheduler[M]) slowedSources(now clock.Instant) (slowed [Sources]bool) {
	for i := range s.entries {
		if e := &s.entries[i]; e.state == queued && e.speculative && now.Sub(e.arrived) >= s.control.maxPrefetchWait() {
			slowed[e.source] = true
		}
	}
	return slowed
}

// handBackWay is how a queued job leaves the worker without a call of its handler.
type handBackWay uint8

const (
	stays handBackWay = iota
	byStore
	byNak
	toShelf
	byRef // It is on a shelf already, so only its ref is kept.
)

// handBackWayOf says whether a queued job is handed back, and how. surplus says that the job is part of
// a prefetch that has proved too large.
//
// A NAK costs the message an attempt. If attempts are limited, a delivery is therefore NAKed only at a
// stop, or by a standby that cannot move it to the retry stream.
func (s *Scheduler[M]) handBackWayOf(e *entry[M], surplus bool) handBackWay {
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
	case e.atMaxDeliver:
		return stays
	case s.phase == stopped, e.source == Rescue, !s.control.AttemptsLimited:
		return byNak
	case e.source != Consumer && forOthers:
		return byNak // It could wait here for ever.
	}
	return stays
}
