package sched

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

const (
	// ControlLife is how long the controls are trusted after they have been read. A delivery from the Consumer
	// also shows that the controls allow work, but that counts only for the Consumer's own jobs.
	ControlLife = 100 * time.Millisecond

	// Nothing starts while so much is being settled outside the slots.
	maxSettling, maxSettlingBytes = 512, 16 << 20
)

// Start returns the next job to run, if one may start now. The job then has a slot.
func (s *Scheduler[M]) Start(now clock.Instant) (Job[M], bool) {
	lane := s.nextLane(now)
	if lane < 0 {
		return Job[M]{}, false
	}
	if s.turn = lane + 1; s.lanes[lane].Len() == 0 {
		return s.job(s.startKeyed(Source(lane), now)), true
	}
	id := s.lanes[lane].Pop()
	s.move(id, running)
	return s.job(id), true
}

// CanStart reports whether Start would return a job.
func (s *Scheduler[M]) CanStart(now clock.Instant) bool { return s.nextLane(now) >= 0 }

// NeedsControl reports whether the controls must be read for a job to start. It asks for that
// before they are too old, so that a steady flow of jobs does not wait for the read.
func (s *Scheduler[M]) NeedsControl(now clock.Instant) bool {
	if s.phase != working || s.unreadable || s.paused(now) {
		return false // The driver reads them at its own pace while they are unreadable or paused.
	}
	if stalled := now >= s.checkStallAt(now); stalled || now < s.controlAt.Add(s.controlRefreshAge()) {
		return stalled
	}
	if now < s.startsExpectedUntil {
		return true
	}
	s.dropStaleReady(now)
	for i := range s.lanes {
		if e := s.head(i); e != nil && now >= s.controlFreshAt(e).Add(s.controlRefreshAge()) && s.freeSlots() > 0 && (!e.solo || !s.soloRunning) {
			return true
		}
	}
	return false
}

// controlRefreshAge is the age from which the controls are read again. The read must be answered within ControlLife.
func (s *Scheduler[M]) controlRefreshAge() time.Duration {
	return max(ControlLife-max(ControlLife/2, 2*s.roundTrip.estimate), 0)
}

// nextLane returns the lane whose first job starts next, or -1.
func (s *Scheduler[M]) nextLane(now clock.Instant) int {
	if s.freeSlots() <= 0 || s.paused(now) || s.settling >= maxSettling || s.settlingBytes >= maxSettlingBytes || !s.inOrder(now) {
		return -1
	}
	s.dropStaleReady(now)
	for i := range lanes {
		lane := (s.turn + i) % lanes
		if e := s.head(lane); e != nil && s.mayStart(e, now) {
			return lane
		}
	}
	return -1
}

func (s *Scheduler[M]) head(lane int) *entry[M] {
	switch {
	case s.lanes[lane].Len() > 0:
		return &s.entries[*s.lanes[lane].At(0)]
	case lane != soloLane && s.keys.ready[lane].Len() > 0:
		return s.first(*s.keys.ready[lane].At(0))
	}
	return nil
}

func (s *Scheduler[M]) mayStart(e *entry[M], now clock.Instant) bool {
	switch fresh := now.Sub(s.controlFreshAt(e)) <= ControlLife; {
	case e.solo && s.soloRunning:
		return false
	case s.phase != working:
		return s.phase == stopped && e.atMaxDeliver && !s.canStore(e)
	case e.source != Consumer:
		return fresh && !s.control.Standby
	case s.displaced(e) && s.canStore(e):
		return false
	default:
		return fresh || s.unreadable
	}
}

// controlFreshAt returns when the controls were last known to allow a job to start. A delivery is no
// evidence if the job's batch may include jobs of other sources.
func (s *Scheduler[M]) controlFreshAt(e *entry[M]) clock.Instant {
	mixed := s.batches() && s.sources[Due].queued+s.sources[Rescue].queued+s.sources[Shelf].queued > 0
	if e.source == Consumer && !mixed {
		return max(s.controlAt, s.deliveredAt)
	}
	return s.controlAt
}

// displaced reports whether the pin has gone to another worker since the job arrived.
func (s *Scheduler[M]) displaced(e *entry[M]) bool {
	return s.control.Displaced && s.deliveredAt < s.controlAt && e.source == Consumer
}

func (s *Scheduler[M]) paused(now clock.Instant) bool { return now < s.control.PausedUntil }

func (s *Scheduler[M]) canStore(e *entry[M]) bool {
	return s.control.CanStore && !e.unstorable && e.isDelivery()
}

func (s *Scheduler[M]) freeSlots() int {
	slots := s.cfg.Slots
	if s.control.MaxAckPending > 0 {
		slots = min(slots, s.control.MaxAckPending)
	}
	return slots - s.running
}
