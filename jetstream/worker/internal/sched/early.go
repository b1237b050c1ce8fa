package sched

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/queue"
)

// A delivery is early if it arrives before its NotBefore. It takes no slot, does not count against its
// key's limits, and is parked. Under Ordered it is set aside instead, so that it keeps its place in its
// key. Until it has been stored, it sleeps in memory.
const (
	// parkLateness is how late the server can release a parked message. A shorter wait is spent in memory.
	parkLateness = 250 * time.Millisecond
	// parkAgain is the time between two tries to store an early delivery.
	parkAgain = 2 * time.Second
)

// parks are the early deliveries on their way to the retry stream.
type parks struct {
	toPark       queue.Queue[int32]
	underWay     int
	backoffUntil clock.Instant
}

func (s *Scheduler[M]) arrivedEarly(e *entry[M], a *Arrival, now clock.Instant) {
	if s.cfg.Keys.InUse() && !a.Keyless {
		s.placeInLane(e, a, now)
	}
	e.due, e.early, e.speculative = a.Due, true, false
	s.storeEarly(s.add(*e), now)
}

// storeEarly parks an early delivery or sets it aside. If that is not possible now, or the wait is too
// short to be worth it, the delivery sleeps.
func (s *Scheduler[M]) storeEarly(id int32, now clock.Instant) {
	e, c := &s.entries[id], &s.control
	crowded := c.MaxAckPending > 0 && s.sleeping >= c.MaxAckPending/crowdedDivisor
	switch worthIt := s.phase == working && (e.due.Sub(now) > parkLateness || crowded); {
	case worthIt && !s.cfg.Keys.Ordered && now >= s.parks.backoffUntil:
		s.move(id, parking)
		s.parks.toPark.Push(id)
	case worthIt && s.cfg.Keys.Ordered && c.CanStore && !s.order.outOfStep && s.reset.preResetJobs == 0 && now >= s.shelves.backoffUntil:
		s.setAside(id)
		s.updateLane(e.lane, now)
	default:
		s.queueAgain(id, now)
	}
}

// NotParked answers a Park that has failed.
func (s *Scheduler[M]) NotParked(j Job[M], now clock.Instant) {
	if s.entryOf(j) == nil {
		return
	}
	s.parks.backoffUntil = now.Add(storeBackoff)
	// The parks that have not begun are called off too, since each could take a timeout.
	for s.parks.toPark.Push(j.id); s.parks.toPark.Len() > 0; {
		s.rejoin(s.parks.toPark.Pop(), now)
	}
}
