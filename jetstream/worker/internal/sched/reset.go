package sched

import (
	"math"

	"github.com/reprise-go/reprise/internal/clock"
)

// A consumer that is reset forgets its deliveries, and delivers again from an earlier message on. The
// messages that an ordered worker still holds from before the reset must not run between the new
// deliveries. So the worker drops the deliveries that will come again, and a message on a shelf waits
// until the consumer has reached its sequence again.

// resetState follows the position of an ordered worker's consumer in its stream.
type resetState struct {
	// position is the last stream sequence that the consumer has delivered, or caughtUp.
	position uint64
	// lastArrival is the consumer sequence of the delivery that arrived last.
	lastArrival uint64
	// preResetJobs counts the jobs that were running or being settled at a reset, and still are. Nothing is set
	// aside until they have ended: finishing a job from a shelf would also remove a new copy of its message.
	preResetJobs int
	// awaited says that a lane may be waiting for position to rise.
	awaited bool
}

// caughtUp is the position of a consumer that has had nothing more to deliver.
const caughtUp = math.MaxUint64

// RewindFor must see each delivery before Arrived does. If the delivery shows that the consumer has been reset to
// an earlier message, RewindFor returns the jobs that the consumer has forgotten. The driver cancels those.
func (s *Scheduler[M]) RewindFor(a *Arrival, now clock.Instant) (forgotten []Job[M]) {
	if !s.cfg.Keys.Ordered || a.Source != Consumer {
		return nil
	}
	if !a.Redelivered && a.ConsumerSeq <= s.reset.lastArrival {
		forgotten = s.rewind(a.ID.Sequence, now)
	}
	s.reset.lastArrival = a.ConsumerSeq
	return forgotten
}

// RewindTo is like RewindFor, for a reset that shows because the consumer has ignored the ack of a job.
func (s *Scheduler[M]) RewindTo(j Job[M], now clock.Instant) (forgotten []Job[M]) {
	if e := s.entryOf(j); e != nil && s.cfg.Keys.Ordered && e.source == Consumer && !e.undone {
		return s.rewind(e.rank, now)
	}
	return nil
}

// rewind handles a reset to the stream sequence to. Of the deliveries from there on, it drops those that
// have not started, and marks the others as undone.
func (s *Scheduler[M]) rewind(to uint64, now clock.Instant) (forgotten []Job[M]) {
	s.reset.position = to - 1
	s.MarkOutOfStep(now)
	for _, l := range s.keys.byKey {
		if l.order.finished.Sequence >= to {
			l.order.finished = ID{} // The message's next delivery must run, and is no duplicate.
		}
	}
	for id := range int32(len(s.entries)) {
		e := &s.entries[id]
		if e.lane == nil || e.rank < to {
			continue
		}
		if (e.state == running || e.state == settling) && !e.predatesReset {
			e.predatesReset = true
			s.reset.preResetJobs++
		}
		if e.source == Consumer && !e.undone {
			e.undone, forgotten = true, append(forgotten, s.job(id))
		}
	}
	s.filterWaiting(now, func(id int32) bool {
		undone := s.entries[id].undone
		if undone {
			s.remove(id)
		}
		return !undone
	})
	s.recheckPosition(now)
	s.offerSlots(now)
	return forgotten
}

// clearPreReset is called for a job that is no longer running or being settled.
func (s *Scheduler[M]) clearPreReset(e *entry[M]) {
	if e.predatesReset {
		e.predatesReset = false
		s.reset.preResetJobs--
	}
}

func (s *Scheduler[M]) followPosition(a *Arrival, now clock.Instant) {
	if s.reset.position = max(s.reset.position, a.ID.Sequence); !s.backlogged {
		s.reachPosition(caughtUp, false, now)
	}
}

// reachPosition takes the consumer's position, and whether it has more to deliver.
func (s *Scheduler[M]) reachPosition(position uint64, more bool, now clock.Instant) {
	if !more {
		position = caughtUp
	}
	if s.reset.position = max(s.reset.position, position); s.reset.awaited {
		s.recheckPosition(now)
	}
}

func (s *Scheduler[M]) recheckPosition(now clock.Instant) {
	s.reset.awaited = false
	for _, l := range s.keys.byKey {
		s.updateLane(l, now)
	}
}

// CheckPosition asks for a new count if a lane waits for the consumer to reach its message. That message
// may have left the stream, in which case no delivery would wake the lane.
func (s *Scheduler[M]) CheckPosition(now clock.Instant) {
	if s.reset.awaited {
		s.MarkOutOfStep(now)
	}
}

func (s *Scheduler[M]) isAheadOfConsumer(rank uint64) bool {
	return s.cfg.Keys.Ordered && rank > s.reset.position
}

// awaitsConsumer reports whether the consumer has yet to reach the first message of a lane.
func (s *Scheduler[M]) awaitsConsumer(l *keyLane) bool {
	if !s.cfg.Keys.Ordered || s.reset.position == caughtUp || l.backlog() == 0 {
		return false
	}
	if e := s.first(l); e != nil {
		return s.isAheadOfConsumer(e.rank)
	}
	rank, _ := l.refs.First()
	return s.isAheadOfConsumer(rank)
}
