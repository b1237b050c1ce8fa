package sched

import (
	"iter"

	"github.com/reprise-go/reprise/internal/clock"
)

// An ordered job starts only when every earlier message of its key is finished. An earlier one
// is in its lane, in memory or on a shelf, or else it has been delivered to someone unknown.
// So nothing starts unless the worker is in step: it holds all that the consumer counts as unacked.

// consumerOrder is what is known of the consumer's deliveries as a whole.
type consumerOrder struct {
	outOfStep bool
	// doubtedAt is when a delivery last went, or may have gone, unaccounted for.
	doubtedAt clock.Instant
	// lastDelivery is the consumer's sequence of the last delivery, which has arrived at deliveredAt.
	lastDelivery uint64
	// missing is how many deliveries to pull for while out of step.
	missing int
	// activeUntil is until when no other worker can be the active one.
	activeUntil clock.Instant
}

// keyOrder is what keeps one key in order.
type keyOrder struct {
	// The ref of the rank waitsFor is not due before due.
	waitsFor uint64
	due      clock.Instant
	// finished is the last message that is.
	finished ID
}

// firstDue returns when the first message of an ordered lane is due, as far as that is known.
func (s *Scheduler[M]) firstDue(l *keyLane) clock.Instant {
	if e := s.first(l); e != nil {
		return e.due
	}
	if l.refs.Len() > 0 {
		if rank, _ := l.refs.First(); rank == l.order.waitsFor {
			return l.order.due
		}
	}
	return 0
}

func (s *Scheduler[M]) inOrder(now clock.Instant) bool {
	return !s.cfg.Keys.Ordered || !s.order.outOfStep && now < s.order.activeUntil
}

// ActiveUntil says until when no other worker can be the active one of an ordered consumer.
func (s *Scheduler[M]) ActiveUntil(until clock.Instant) { s.order.activeUntil = until }

// Doubt says that a delivery may have gone astray, as with a broken link.
func (s *Scheduler[M]) Doubt(now clock.Instant) {
	if s.cfg.Keys.Ordered {
		s.order.outOfStep, s.order.doubtedAt = true, now
	}
}

func (s *Scheduler[M]) followDelivery(sequence uint64, now clock.Instant) {
	if sequence != s.order.lastDelivery+1 {
		s.Doubt(now)
	}
	s.order.lastDelivery, s.order.missing = sequence, max(s.order.missing-1, 0)
}

// OutOfStep reports whether the driver must read the consumer's info, and call Counted.
func (s *Scheduler[M]) OutOfStep() bool { return s.order.outOfStep && s.phase == working }

// Unacked returns the jobs of the Consumer that had arrived before an instant, and whose acks are not under way.
func (s *Scheduler[M]) Unacked(before clock.Instant) iter.Seq[Job[M]] {
	return func(yield func(Job[M]) bool) {
		for id := range int32(len(s.entries)) {
			e := &s.entries[id]
			inHand := e.state == queued || e.state == asleep || e.state == running
			if inHand && e.source == Consumer && e.arrived < before && !yield(s.job(id)) {
				return
			}
		}
	}
}

// Counted takes an info that was asked for at an instant. missing is by how much its unacked
// messages exceed those of Unacked, and lastDelivery is its count of deliveries, which may lag.
func (s *Scheduler[M]) Counted(missing int, lastDelivery uint64, asked, now clock.Instant) {
	o := &s.order
	if !o.outOfStep {
		return
	}
	if o.missing = max(missing, 0); missing <= 0 && asked > o.doubtedAt {
		if o.outOfStep = false; s.deliveredAt < asked {
			o.lastDelivery = max(o.lastDelivery, lastDelivery)
		}
		s.offerSlots(now)
	}
}
