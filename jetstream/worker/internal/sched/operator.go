package sched

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// These are the events that come from an operator.

// PauseKeys pauses these keys, and resumes all others. The scheduler keeps the map, so the
// caller must not change it.
func (s *Scheduler[M]) PauseKeys(keys map[string]bool, now clock.Instant) {
	before := s.keys.paused
	s.keys.paused = keys
	for _, changed := range [...]map[string]bool{before, keys} {
		for key := range changed {
			if l := s.keys.byKey[key]; l != nil && l.paused != keys[key] {
				l.paused, l.movedAt, l.rate = keys[key], now, l.rate.From(now)
				s.updateLane(l, now)
			}
		}
	}
	s.offerSlots(now)
}

// CloseBreaker resets a key's breaker, and reports whether it was open. A shared breaker is then read again.
func (s *Scheduler[M]) CloseBreaker(key string, now clock.Instant) (wasOpen bool) {
	l := s.keys.byKey[key]
	if l == nil {
		hash := maphash.String(s.keys.idle.seed, key)
		idle := s.keys.idle.breakers[hash]
		delete(s.keys.idle.breakers, hash)
		return idle.IsOpen()
	}
	wasOpen = l.breaker.IsOpen()
	l.breaker, l.share.urgent = limit.Breaker{}, s.cfg.Keys.Shared
	s.updateLane(l, now)
	return wasOpen
}

// Reread forgets the content and the due time of the messages on shelves that have these stream sequences. Each is
// then read back before it starts or waits any longer. Reread returns those that have already started.
func (s *Scheduler[M]) Reread(sequences map[uint64]bool, now clock.Instant) (started []M) {
	for id := range int32(len(s.entries)) {
		switch e := &s.entries[id]; {
		case e.lane == nil || !sequences[e.id.Sequence]:
		case e.source == Shelf && (e.state == queued || e.state == asleep):
			l := e.lane
			s.leaveRef(id, e.ref, 0, now)
			s.updateLane(l, now)
		case e.source == Shelf && (e.state == running || e.state == settling):
			started = append(started, e.msg)
			fallthrough
		default:
			e.outdated = true
		}
	}
	s.wakeRefs(sequences, now)
	if s.cfg.Keys.Ordered {
		for _, l := range s.keys.byKey {
			if l.order.due > now && sequences[l.order.waitsFor] {
				l.order.due = 0
				s.updateLane(l, now)
			}
		}
	}
	return started
}

// wakeRefs queues the sleeping refs that have these stream sequences.
func (s *Scheduler[M]) wakeRefs(sequences map[uint64]bool, now clock.Instant) {
	var woken []Ref
	s.shelves.messages -= s.sleepers.DeleteFunc(func(z sleeper) bool {
		wakes := z.ref != (Ref{}) && sequences[z.ref.Sequence]
		if wakes {
			woken = append(woken, z.ref)
		}
		return wakes
	})
	slices.SortFunc(woken, func(a, b Ref) int { return cmp.Compare(a.Sequence, b.Sequence) })
	for _, ref := range woken {
		s.Adopt(ref, now)
	}
}
