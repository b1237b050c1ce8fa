package sched

import "github.com/reprise-go/reprise/internal/clock"

// Arrival describes a delivery.
type Arrival struct {
	Source Source
	Size   int
	// Last says that the server would not deliver the message again.
	Last bool
	// RenewBy is when its lease first needs attention.
	RenewBy clock.Instant
}

// Arrived queues a delivery.
func (s *Scheduler[M]) Arrived(m M, a Arrival, now clock.Instant) {
	d := &s.sources[a.Source]
	spare := d.forSlots == 0 && a.Source != Rescue && !s.hasFixedPrefetch(a.Source)
	d.forSlots, d.ahead = max(d.forSlots-1, 0), max(d.ahead-1, 0)
	s.move(s.add(entry[M]{msg: m, arrived: now, size: a.Size, source: a.Source, last: a.Last, spare: spare}), queued)

	s.renewAt = min(s.renewAt, a.RenewBy)
	if a.Source == Consumer {
		s.deliveredAt = now
	}
	if s.phase >= stopped || s.control.Standby && a.Source != Consumer {
		s.reviewAt = 0
	} else if spare {
		s.reviewAt = min(s.reviewAt, now.Add(s.control.patience()))
	}
}

// LeftSlot frees the slot of a running job whose fate is still being carried out.
func (s *Scheduler[M]) LeftSlot(j Job[M], now clock.Instant) {
	if s.entryOf(j) != nil {
		s.move(j.id, settling)
		s.offerSlots(now)
	}
}

// Settled ends a job that was started or handed back, whatever has become of it.
func (s *Scheduler[M]) Settled(j Job[M], now clock.Instant) {
	if s.entryOf(j) != nil {
		s.remove(j.id)
		s.offerSlots(now)
	}
}

// NotCalled queues a started job again, since its handler has not been called. With solo,
// it starts only while no other solo job runs.
func (s *Scheduler[M]) NotCalled(j Job[M], solo bool, now clock.Instant) {
	if e := s.entryOf(j); e != nil {
		s.move(j.id, returning)
		e.solo, s.reviewAt = e.solo || solo, 0
		s.move(j.id, queued)
		s.offerSlots(now)
	}
}

// NotStored queues a job again that the retry stream has not taken.
func (s *Scheduler[M]) NotStored(j Job[M]) {
	if e := s.entryOf(j); e != nil {
		e.unstorable, s.reviewAt = true, 0
		s.move(j.id, queued)
	}
}

// Renewed answers Plan.Renew. The jobs in lost have lost their leases, and the others need
// attention by next. A lost job that is queued is dropped, unless nobody else would get it.
func (s *Scheduler[M]) Renewed(lost []Job[M], next, now clock.Instant) {
	s.renewAt = min(s.renewAt, next)
	if len(lost) == 0 {
		return
	}
	dropped := make(map[int32]bool)
	for _, j := range lost {
		e := s.entryOf(j)
		dropped[j.id] = dropped[j.id] || e != nil && !e.last
	}
	s.keepQueued(func(id int32) bool {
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
	s.offerSlots(now)
}

// ControlUnreadable says that the consumer's info could not be read. Until it can, what
// the Consumer has delivered goes by the last controls, and retries wait.
func (s *Scheduler[M]) ControlUnreadable() { s.unreadable = true }

// Stop ends pulling and starting. Last deliveries still start, unless they can be stored.
func (s *Scheduler[M]) Stop() { s.phase = max(s.phase, stopping) }

// PullsEnded says that nothing more arrives after a Stop, so that the queued jobs can be handed back.
func (s *Scheduler[M]) PullsEnded() { s.phase, s.reviewAt = max(s.phase, stopped), 0 }

// Abort ends the run. It returns the jobs that were not settled, of which later events are ignored.
func (s *Scheduler[M]) Abort() (unsettled []Job[M]) {
	s.phase = aborted
	s.keepQueued(func(int32) bool { return false })
	for id := range int32(len(s.entries)) {
		if s.entries[id].state != unused {
			unsettled = append(unsettled, s.job(id))
			s.remove(id)
		}
	}
	return unsettled
}
