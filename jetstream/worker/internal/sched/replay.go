package sched

import (
	"math"

	"github.com/reprise-go/reprise/internal/clock"
)

// A consumer that is reset forgets its deliveries, and delivers again from an earlier message on.
// What an ordered worker still holds of the first round must not run in between. So it drops
// those deliveries, and a message on a shelf waits until the consumer has reached it again.

// replay is where the consumer of an ordered worker stands in its stream.
type replay struct {
	// position is the last stream sequence that it has delivered, or caughtUp.
	position uint64
	// lastArrival is the consumer's own sequence of the delivery that has arrived last.
	lastArrival uint64
	// stragglers counts the jobs that were at work when it went back, and still are. The end of one from a shelf
	// would remove a new copy of its message too, so nothing is set aside until then.
	stragglers int
	// awaited says that a lane may be waiting for position to rise.
	awaited bool
}

// caughtUp is the position of a consumer that has had nothing more to deliver.
const caughtUp = math.MaxUint64

// RewindFor takes a delivery before Arrived does. If that shows the consumer to have gone
// back, it returns the jobs that the consumer has forgotten, whose work the driver ends.
func (s *Scheduler[M]) RewindFor(a *Arrival, now clock.Instant) (forgotten []Job[M]) {
	if !s.cfg.Keys.Ordered || a.Source != Consumer {
		return nil
	}
	if !a.Again && a.Delivery <= s.replay.lastArrival {
		forgotten = s.rewind(a.ID.Sequence, now)
	}
	s.replay.lastArrival = a.Delivery
	return forgotten
}

// RewindTo is RewindFor when the ack of a job has shown the consumer to have gone back to before it.
func (s *Scheduler[M]) RewindTo(j Job[M], now clock.Instant) (forgotten []Job[M]) {
	if e := s.entryOf(j); e != nil && s.cfg.Keys.Ordered && e.source == Consumer && !e.undone {
		return s.rewind(e.rank, now)
	}
	return nil
}

// rewind drops the deliveries from a stream sequence on that have not started, and marks those that have.
func (s *Scheduler[M]) rewind(to uint64, now clock.Instant) (forgotten []Job[M]) {
	s.replay.position = to - 1
	s.Doubt(now)
	for _, l := range s.keys.byKey {
		if l.order.finished.Sequence >= to {
			l.order.finished = ID{} // Its next delivery is no second copy.
		}
	}
	for id := range int32(len(s.entries)) {
		e := &s.entries[id]
		if e.lane == nil || e.rank < to {
			continue
		}
		if (e.state == running || e.state == settling) && !e.straggles {
			e.straggles = true
			s.replay.stragglers++
		}
		if e.source == Consumer && !e.undone {
			e.undone, forgotten = true, append(forgotten, s.job(id))
		}
	}
	s.keepWaiting(now, func(id int32) bool {
		undone := s.entries[id].undone
		if undone {
			s.remove(id)
		}
		return !undone
	})
	s.reviewReplay(now)
	s.offerSlots(now)
	return forgotten
}

// endStraggling takes a job that is no longer at work.
func (s *Scheduler[M]) endStraggling(e *entry[M]) {
	if e.straggles {
		e.straggles = false
		s.replay.stragglers--
	}
}

func (s *Scheduler[M]) followReplay(a *Arrival, now clock.Instant) {
	if s.replay.position = max(s.replay.position, a.ID.Sequence); !s.backlogged {
		s.reachPosition(caughtUp, false, now)
	}
}

// reachPosition takes the consumer's position, and whether it has more to deliver.
func (s *Scheduler[M]) reachPosition(position uint64, more bool, now clock.Instant) {
	if !more {
		position = caughtUp
	}
	if s.replay.position = max(s.replay.position, position); s.replay.awaited {
		s.reviewReplay(now)
	}
}

func (s *Scheduler[M]) reviewReplay(now clock.Instant) {
	s.replay.awaited = false
	for _, l := range s.keys.byKey {
		s.advance(l, now)
	}
}

// CheckReplay asks for a count if a lane waits for the consumer. The message that
// it waits for may have left the stream, and then no delivery wakes the lane.
func (s *Scheduler[M]) CheckReplay(now clock.Instant) {
	if s.replay.awaited {
		s.Doubt(now)
	}
}

func (s *Scheduler[M]) isAheadOfConsumer(rank uint64) bool {
	return s.cfg.Keys.Ordered && rank > s.replay.position
}

// awaitsReplay reports whether the consumer has yet to reach the first message of a lane.
func (s *Scheduler[M]) awaitsReplay(l *keyLane) bool {
	if !s.cfg.Keys.Ordered || s.replay.position == caughtUp || l.backlog() == 0 {
		return false
	}
	if e := s.first(l); e != nil {
		return s.isAheadOfConsumer(e.rank)
	}
	rank, _ := l.refs.First()
	return s.isAheadOfConsumer(rank)
}
