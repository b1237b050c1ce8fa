package sched

import "github.com/reprise-go/reprise/internal/clock"

// Nothing more is pulled or read back while so much sleeps in memory.
const maxSleeping, maxSleepingBytes = 1 << 16, 32 << 20

// sleeper is a message that waits for its time: a ref, or else a job in memory.
type sleeper struct {
	ref Ref
	job int32
}

// Keep has a started job wait in memory until due, under its lease. m replaces the job's message. If a
// failed write may have left a copy on a shelf, maybe is its ref. Otherwise maybe is zero.
func (s *Scheduler[M]) Keep(j Job[M], m M, maybe Ref, due, now clock.Instant) {
	e := s.entryOf(j)
	if e == nil {
		return
	}
	s.move(j.id, returning)
	// A job from a shelf is marked unstorable, so that it is not dropped for the copy on the
	// shelf, whose history is older.
	e.msg, e.due, e.speculative, e.early, e.unstorable = m, due, false, false, e.source == Shelf
	if maybe != (Ref{}) && e.undone {
		s.Shelved(j, maybe, due, now)
		return
	}
	s.rejoin(j.id, now)
	if maybe != (Ref{}) {
		s.addRef(e.lane, e.rank, maybe)
		s.updateLane(e.lane, now)
	}
	s.offerSlots(now)
}

// rejoin sends a job to the back of its lane. In an ordered lane it keeps its place.
func (s *Scheduler[M]) rejoin(id int32, now clock.Instant) {
	if e := &s.entries[id]; e.lane != nil {
		if e.rank = s.nextRank(e.id); e.lane.backlog() == 0 && !s.cfg.Keys.Ordered {
			e.lane.gathersFrom = now
		}
	}
	s.queueAgain(id, now)
}

// queueAgain queues a job that has left the queue, or puts it to sleep if it is not due. A job that a
// reset has undone is dropped.
func (s *Scheduler[M]) queueAgain(id int32, now clock.Instant) {
	e := &s.entries[id]
	if e.undone {
		s.end(s.job(id), now)
		return
	}
	if e.due > now {
		s.move(id, asleep)
		wakeAt := e.due
		if e.early {
			wakeAt = min(wakeAt, now.Add(parkAgain))
		}
		s.sleepers.Push(wakeAt, sleeper{job: id})
	} else {
		s.move(id, queued)
	}
	if s.phase >= stopped || s.control.Standby {
		s.reviewAt = 0
	}
	if e.isDelivery() && e.lane != nil {
		s.shelves.reviewAt = min(s.shelves.reviewAt, now.Add(shortWait))
	}
	s.updateLane(e.lane, now)
}

func (s *Scheduler[M]) wakeSleepers(now clock.Instant) {
	for firstOf(&s.sleepers) <= now {
		_, z := s.sleepers.Pop()
		if z.ref != (Ref{}) {
			s.shelves.messages--
			s.Adopt(z.ref, now)
			continue
		}
		switch e := &s.entries[z.job]; {
		case e.state != asleep: // The job has ended or moved since it was put to sleep.
		case e.due <= now:
			s.rejoin(z.job, now)
		case e.early:
			s.storeEarly(z.job, now)
		}
	}
}

func (s *Scheduler[M]) sleepersFull() bool {
	return s.sleeping >= maxSleeping || s.sleepingBytes >= maxSleepingBytes
}
