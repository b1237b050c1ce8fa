package sched

import (
	"iter"

	"github.com/reprise-go/reprise/internal/clock"
)

// An ordered job starts only when every earlier message of its key is finished. An earlier message is
// either in the key's lane, in memory or on a shelf, or it has been delivered and has not reached this
// worker. The key of such a missing message is unknown.
//
// So nothing starts unless the worker is "in step": it holds every message that the consumer counts as unacked.
// Whatever may have lost a delivery puts it out of step, until a count shows that none is missing.
//
// The counts can match by chance if the worker holds a message that is no longer unacked. That happens to a
// redelivery when the ack of an earlier delivery comes late, as from a worker that was cut off. So
// redeliveries are set aside, which takes them out of both counts, before a count is believed.

// consumerOrder is what is known of the consumer's deliveries as a whole.
type consumerOrder struct {
	outOfStep bool
	// outOfStepAt is the last time that a delivery was lost, or may have been.
	outOfStepAt clock.Instant
	// lastDelivery is the consumer sequence of the last delivery, which arrived at Scheduler.deliveredAt.
	lastDelivery uint64
	// missing is how many deliveries to pull for while out of step.
	missing int
	// lostDeliveries counts the deliveries that are known to be lost, and have not been redelivered.
	lostDeliveries int
	// countFrom is when a count must have been asked for at the earliest. It is clock.Never while
	// redeliveries are being set aside, since they would seem to be missing.
	countFrom clock.Instant
	// activeUntil is until when no other worker can be the active one.
	activeUntil clock.Instant
}

// keyOrder is what keeps one key in order.
type keyOrder struct {
	// The ref whose rank is waitsFor must not start before due.
	waitsFor uint64
	due      clock.Instant
	// finished is the key's last finished message.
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

// inOrder reports whether the order allows any job to start.
func (s *Scheduler[M]) inOrder(now clock.Instant) bool {
	return !s.cfg.Keys.Ordered || !s.order.outOfStep && now < s.order.activeUntil
}

// ActiveUntil says until when no other worker can be the active one of an ordered consumer.
func (s *Scheduler[M]) ActiveUntil(until clock.Instant) { s.order.activeUntil = until }

// MarkOutOfStep says that a delivery may have been lost, as with a broken link. It has no effect
// unless the keys are ordered.
func (s *Scheduler[M]) MarkOutOfStep(now clock.Instant) {
	if s.cfg.Keys.Ordered {
		s.order.outOfStep, s.order.outOfStepAt = true, now
	}
}

// followDelivery looks for a gap in the consumer sequences, which shows a lost delivery.
func (s *Scheduler[M]) followDelivery(a *Arrival, now clock.Instant) {
	s.followPosition(a, now)
	o := &s.order
	if a.ConsumerSeq != o.lastDelivery+1 {
		s.MarkOutOfStep(now)
	}
	if a.ConsumerSeq > o.lastDelivery {
		o.lostDeliveries += int(min(a.ConsumerSeq-o.lastDelivery-1, maxPull))
	}
	if a.Redelivered {
		o.lostDeliveries = max(o.lostDeliveries-1, 0)
	}
	o.lastDelivery, o.missing = a.ConsumerSeq, max(o.missing-1, 0)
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

// Count is the result of comparing the consumer's info with the jobs of Unacked.
type Count struct {
	// Held is how many of the consumer's unacked messages are among those jobs, and Missing how many are not.
	Held, Missing int
	// LastDelivery is the consumer sequence of its last delivery. The info may lag behind the deliveries.
	LastDelivery uint64
	// Position is the last stream sequence that the consumer has delivered, and Pending its
	// count of later messages.
	Position, Pending uint64
	// Asked is when the info was requested.
	Asked clock.Instant
}

// Counted puts the worker back in step if it holds all unacked messages.
func (s *Scheduler[M]) Counted(c Count, now clock.Instant) {
	o := &s.order
	if o.countFrom == clock.Never && s.shelves.writing+s.shelves.toWrite.Len() == 0 {
		o.countFrom = now
	}
	if !o.outOfStep || c.Asked < o.countFrom {
		return
	}
	if c.Held == 0 && s.deliveredAt < c.Asked {
		o.lostDeliveries, o.lastDelivery = c.Missing, max(o.lastDelivery, c.LastDelivery)
	}
	// If the stream has removed a message that the worker holds, the counts can match although another
	// message is missing. Where the stream can do that, the lost deliveries must first come again, or
	// their leases must have ended.
	if !s.control.RemovesOutOfOrder || now.Sub(o.outOfStepAt) > s.control.Lease+longWait {
		o.lostDeliveries = 0
	}
	if o.missing = max(c.Missing, o.lostDeliveries); o.missing == 0 && c.Asked > o.outOfStepAt && !s.setAsideRedeliveries(now) {
		if o.outOfStep = false; s.deliveredAt < c.Asked {
			o.lastDelivery = max(o.lastDelivery, c.LastDelivery)
		}
		s.reachPosition(c.Position, c.Pending > 0, now)
		s.offerSlots(now)
	}
}

// setAsideRedeliveries sets aside each waiting message that has been redelivered, with all its copies,
// and reports whether there was one. If the shelf takes no messages, the count has to do as it is.
func (s *Scheduler[M]) setAsideRedeliveries(now clock.Instant) (found bool) {
	if !s.shelfIsOpen(now) {
		return false
	}
	redelivered := make(map[ID]bool)
	for j := range s.Unacked() {
		if e := s.entryOf(j); e.redelivered && !j.Duplicate {
			redelivered[e.id] = true
		}
	}
	for j := range s.Unacked() {
		if e := s.entryOf(j); e.state == running { // The ack of a copy would be an ack of this one too.
			delete(redelivered, e.id)
		}
	}
	for j := range s.Unacked() {
		if e := s.entryOf(j); redelivered[e.id] {
			e.redelivered = false // One try is enough, or a full shelf could keep the worker out of step.
			s.setAside(j.id)
			s.updateLane(e.lane, now)
			found, s.order.countFrom = true, clock.Never
		}
	}
	return found
}
