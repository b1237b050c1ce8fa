package sched

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/queue"
)

// Arrival describes a delivery.
type Arrival struct {
	Source Source
	Size   int
	// AtMaxDeliver says that the server would not deliver the message again.
	AtMaxDeliver bool
	// RenewBy is when its lease first needs attention.
	RenewBy clock.Instant
	// Due is when it may first start, or 0.
	Due clock.Instant

	// The remaining fields matter most with keys. Keyless keeps the delivery out of the keys' lanes and limits.
	Keyless bool
	Key     string
	ID      ID
	// ConsumerSeq is the delivery's consumer sequence. Pending is the consumer's count of undelivered messages.
	ConsumerSeq, Pending uint64
	// Redelivered says that the message has been delivered before.
	Redelivered bool
}

// Arrived queues a delivery.
func (s *Scheduler[M]) Arrived(m M, a Arrival, now clock.Instant) {
	d := &s.sources[a.Source]
	speculative := d.forSlots == 0 && a.Source != Rescue && !s.hasFixedPrefetch(a.Source) && !s.batches()
	e := entry[M]{msg: m, arrived: now, size: a.Size, source: a.Source, atMaxDeliver: a.AtMaxDeliver, redelivered: a.Redelivered, speculative: speculative}
	if a.Source == Consumer {
		s.backlogged = a.Pending > 0
	}
	if !s.maySearch() {
		a.Pending = 0
	}
	switch {
	case a.Due > now:
		s.arrivedEarly(&e, &a, now)
		d.arrived(false, a.Pending)
	case s.cfg.Keys.InUse() && !a.Keyless:
		d.arrived(s.joinLane(&e, &a, now), a.Pending)
	default:
		s.move(s.add(e), queued)
		d.arrived(true, 0)
	}

	s.renewAt, s.arrivedAt = min(s.renewAt, a.RenewBy), now
	if a.Source == Consumer {
		s.deliveredAt = now
	}
	if s.phase >= stopped || s.control.Standby && a.Source != Consumer {
		s.reviewAt = 0
	} else if speculative {
		s.reviewAt = min(s.reviewAt, now.Add(s.control.maxPrefetchWait()))
	}
}

// joinLane queues a delivery in the lane of its key. It reports whether the delivery can fill a free
// slot. With many keys, that is so only if its key had no work, and is not held up by a limit.
func (s *Scheduler[M]) joinLane(e *entry[M], a *Arrival, now clock.Instant) (isNew bool) {
	l, d := s.placeInLane(e, a, now), &s.sources[a.Source]
	if isNew = l.backlog()+l.running == 0 && !s.batches(); isNew {
		l.countedFor = d
		d.countedLanes++
	}
	if s.move(s.add(*e), queued); a.Source == Rescue {
		l.gathersFrom = gatheringOver // The other retries get room only when this one ends, so it must not wait.
	}
	s.updateLane(l, now)
	if isNew = isNew && l.countedFor != nil; !isNew && s.maySetAside(now) {
		s.setAsideFrom(l, len(l.waiting)-1, now)
	}
	s.shelves.reviewAt = min(s.shelves.reviewAt, now.Add(shortWait))
	return isNew || !s.cfg.Keys.Distinct
}

// placeInLane gives a delivery its lane and its rank there.
func (s *Scheduler[M]) placeInLane(e *entry[M], a *Arrival, now clock.Instant) *keyLane {
	if s.cfg.Keys.Ordered && a.Source == Consumer {
		s.followDelivery(a, now)
	}
	e.lane, e.id, e.rank = s.laneOf(a.Key, now), a.ID, s.nextRank(a.ID)
	return e.lane
}

// LeftSlot frees the slot of a job whose handler has returned, and which is still being settled.
func (s *Scheduler[M]) LeftSlot(j Job[M], now clock.Instant) {
	if e := s.entryOf(j); e != nil {
		s.move(j.id, settling)
		s.updateLane(e.lane, now)
		s.offerSlots(now)
	}
}

// Finished ends a job whose message is gone from its source. Under Ordered, the server must have confirmed that.
func (s *Scheduler[M]) Finished(j Job[M], now clock.Instant) {
	if e := s.entryOf(j); e != nil && e.lane != nil && !e.predatesReset {
		e.lane.order.finished = e.id
	}
	s.end(j, now)
}

// Unfinished ends a job that was started or handed back, and whose message may come again.
func (s *Scheduler[M]) Unfinished(j Job[M], now clock.Instant) {
	switch e := s.entryOf(j); {
	case e == nil:
	case e.source == Shelf:
		s.Shelved(j, e.ref, now.Add(storeBackoff), now)
	case e.source == Consumer:
		if s.MarkOutOfStep(now); s.cfg.Keys.Ordered { // If a reset is why its ack has failed, the next delivery shows that.
			s.sources[Consumer].forSlots = max(s.sources[Consumer].forSlots, 1)
		}
		fallthrough
	default:
		s.end(j, now)
	}
}

func (s *Scheduler[M]) end(j Job[M], now clock.Instant) {
	if e := s.entryOf(j); e != nil {
		l := e.lane
		s.remove(j.id)
		s.endedAt = now
		s.updateLane(l, now)
		s.offerSlots(now)
	}
}

// NotCalled queues a started job again, in its old place if it has a key, because its attempt was not
// made or does not count. With solo, it starts only while no other solo job runs.
func (s *Scheduler[M]) NotCalled(j Job[M], solo bool, now clock.Instant) {
	if e := s.entryOf(j); e != nil {
		s.move(j.id, returning)
		if e.solo, s.reviewAt = e.solo || solo, 0; e.lane != nil {
			e.lane.gathersFrom = gatheringOver // It has waited for its batch already.
		}
		s.queueAgain(j.id, now)
		s.offerSlots(now)
	}
}

// NotStored answers Plan.Store for a job that the retry stream has not taken, and queues the job again.
func (s *Scheduler[M]) NotStored(j Job[M], now clock.Instant) {
	if e := s.entryOf(j); e != nil {
		e.unstorable, s.reviewAt = true, 0
		s.queueAgain(j.id, now)
	}
}

// Renewed answers Plan.Renew. The jobs in lost have lost their leases, and the other leases need attention by
// next. A lost job that is still waiting is dropped, unless it is at MaxDeliver and so would not come again.
func (s *Scheduler[M]) Renewed(lost []Job[M], next, now clock.Instant) {
	s.renewAt = min(s.renewAt, next)
	if len(lost) == 0 {
		return
	}
	dropped := make(map[int32]bool)
	for _, j := range lost {
		e := s.entryOf(j)
		dropped[j.id] = dropped[j.id] || e != nil && !e.atMaxDeliver
		if e != nil && e.source == Consumer {
			s.MarkOutOfStep(now)
		}
	}
	s.filterWaiting(now, func(id int32) bool {
		if dropped[id] {
			s.remove(id)
		}
		return !dropped[id]
	})
	s.offerSlots(now)
}

// ControlRead takes the controls as the consumer's info has just shown them.
func (s *Scheduler[M]) ControlRead(c Control, now clock.Instant) {
	if c.Standby || c.Displaced || c.CanStore != s.control.CanStore || s.control.PausedUntil != 0 {
		s.reviewAt = 0
	}
	if c.Lease < s.control.Lease {
		s.renewAt = 0
	}
	s.control, s.controlAt, s.unreadable = c, now, false
	s.endGatheringIfStalled(now)
	s.offerSlots(now)
}

// ControlUnreadable says that the consumer's info could not be read. Until it can, the Consumer's
// deliveries start under the last known controls, and the jobs of other sources wait.
func (s *Scheduler[M]) ControlUnreadable() { s.unreadable = true }

// Stop ends pulling and starting. The exception is a delivery at MaxDeliver that cannot be moved to the
// retry stream: it still starts, after PullsEnded.
func (s *Scheduler[M]) Stop() { s.phase = max(s.phase, stopping) }

// PullsEnded says that nothing more arrives after a Stop, so that the queued jobs can be handed back.
func (s *Scheduler[M]) PullsEnded(now clock.Instant) {
	s.phase, s.reviewAt = max(s.phase, stopped), 0
	if s.cfg.Keys.Shared || s.batches() {
		for _, l := range s.keys.byKey {
			s.updateLane(l, now) // The lane gives back its permits, and stops gathering.
		}
	}
}

// Abort ends the run at once, and returns the jobs that had not ended. Later events for those jobs are ignored.
func (s *Scheduler[M]) Abort() (unsettled []Job[M]) {
	s.phase = aborted
	s.lanes = [lanes]queue.Queue[int32]{}
	for id := range int32(len(s.entries)) {
		if s.entries[id].state != unused {
			unsettled = append(unsettled, s.job(id))
			s.remove(id)
		}
	}
	return unsettled
}
