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
	// owed is how many deliveries are known to have gone astray, and have not come again.
	owed int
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

func (s *Scheduler[M]) followDelivery(a *Arrival, now clock.Instant) {
	s.followReplay(a, now)
	o := &s.order
	if a.Delivery != o.lastDelivery+1 {
		s.Doubt(now)
	}
	if a.Delivery > o.lastDelivery {
		o.owed += int(min(a.Delivery-o.lastDelivery-1, maxPull))
	}
	if a.Again {
		o.owed = max(o.owed-1, 0)
	}
	o.lastDelivery, o.missing = a.Delivery, max(o.missing-1, 0)
}

// OutOfStep reports whether the driver must read the consumer's info, and call Counted.
func (s *Scheduler[M]) OutOfStep() bool { return s.order.outOfStep && s.phase == working }

// Unacked returns the jobs of the Consumer whose acks are not under way.
func (s *Scheduler[M]) Unacked() iter.Seq[Job[M]] {
	return func(yield func(Job[M]) bool) {
		for id := range int32(len(s.entries)) {
			e := &s.entries[id]
			inHand := e.state == queued || e.state == asleep || e.state == running
			if inHand && e.source == Consumer && !yield(s.job(id)) {
				return
			}
		}
	}
}

// Count is what an info of the consumer has shown.
type Count struct {
	// Held is how many of its unacked messages are among those of Unacked, and Missing how many are not.
	Held, Missing int
	// LastDelivery is its count of deliveries, which may lag.
	LastDelivery uint64
	// Position is the last stream sequence that it has delivered, and Pending its count of the messages after that.
	Position, Pending uint64
	Asked             clock.Instant
}

// Counted brings the worker into step if it holds all unacked messages.
func (s *Scheduler[M]) Counted(c Count, now clock.Instant) {
	o := &s.order
	if !o.outOfStep {
		return
	}
	if c.Held == 0 && s.deliveredAt < c.Asked {
		o.owed, o.lastDelivery = c.Missing, max(o.lastDelivery, c.LastDelivery)
	}
	// A message in hand that the stream has removed would hide one that is missing. So
	// those that are owed must come again, or their leases must have ended.
	if !s.control.RemovesAny || now.Sub(o.doubtedAt) > s.control.Lease+longWait {
		o.owed = 0
	}
	if o.missing = max(c.Missing, o.owed); o.missing == 0 && c.Asked > o.doubtedAt {
		if o.outOfStep = false; s.deliveredAt < c.Asked {
			o.lastDelivery = max(o.lastDelivery, c.LastDelivery)
		}
		s.reachPosition(c.Position, c.Pending > 0, now)
		s.offerSlots(now)
	}
}
