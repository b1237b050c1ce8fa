package sched

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/queue"
)

// A delivery is early if it arrives before the time that its publisher has asked for. It takes no
// slot and no part of its key's limits, and is parked. An ordered one goes to the shelf instead,
// where it keeps its place. Until that has worked it sleeps in memory.
const (
	// parkLateness is how late the server can release a parked message. A shorter wait is spent in memory.
	parkLateness = 250 * time.Millisecond
	// parkAgain is the time between two tries to store an early delivery.
	parkAgain = 2 * time.Second
)

// parks are the early deliveries on their way to the retry stream.
type parks struct {
	toPark    queue.Queue[int32]
	underWay  int
	restUntil clock.Instant
}

func (s *Scheduler[M]) arrivedEarly(e *entry[M], a *Arrival, now clock.Instant) {
	if s.cfg.Keys.InUse() && !a.Keyless {
		s.placeInLane(e, a, now)
	}
	e.due, e.early, e.spare = a.Due, true, false
	s.storeEarly(s.add(*e), now)
}

// storeEarly has an early delivery stored if it can be, and otherwise has it sleep for a while.
func (s *Scheduler[M]) storeEarly(id int32, now clock.Instant) {
	e, c := &s.entries[id], &s.control
	crowded := c.MaxRunning > 0 && s.sleeping >= c.MaxRunning/crowdShare
	switch worthIt := s.phase == working && (e.due.Sub(now) > parkLateness || crowded); {
	case worthIt && !s.cfg.Keys.Ordered && now >= s.parks.restUntil:
		s.move(id, parking)
		s.parks.toPark.Push(id)
	case worthIt && s.cfg.Keys.Ordered && c.CanStore && !s.order.outOfStep && s.replay.stragglers == 0 && now >= s.shelves.restUntil:
		s.setAside(id)
		s.advance(e.lane, now)
	default:
		s.queueAgain(id, now)
	}
}

// NotParked answers a Park that has failed.
func (s *Scheduler[M]) NotParked(j Job[M], now clock.Instant) {
	if s.entryOf(j) == nil {
		return
	}
	s.parks.restUntil = now.Add(storeRest)
	// The others are not tried, since each could take a timeout.
	for s.parks.toPark.Push(j.id); s.parks.toPark.Len() > 0; {
		s.rejoin(s.parks.toPark.Pop(), now)
	}
}
