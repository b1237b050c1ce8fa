package sched

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// A batch is the first jobs of one lane. Its first job has the slot, and is what the limits of
// its key count. The others follow it. A lane with too few jobs gathers: its gate stays closed
// until it has enough, or until the first has waited for long enough.

// MaxBatch is the largest size of a batch.
const MaxBatch = maxPull

// longAgo is the start of a gathering that is over, however long it may take.
const longAgo = -clock.Never

// Batching says how jobs are put together. The zero value starts each alone.
type Batching struct {
	Size int
	Wait time.Duration
}

// split has the jobs of a lane up to a rank start in smaller batches.
type split struct {
	last uint64
	size int
}

func (s *Scheduler[M]) batches() bool { return s.cfg.Keys.Batch.Size > 0 }

// fullBatch returns the size of a full batch, which is 1 without batches.
func (s *Scheduler[M]) fullBatch() int {
	size := max(s.cfg.Keys.Batch.Size, 1)
	if s.control.MaxRunning > 0 {
		return min(size, s.control.MaxRunning)
	}
	return size
}

// batchSize returns how many jobs the next batch of a lane may have.
func (s *Scheduler[M]) batchSize(l *keyLane) int {
	if !s.batches() || l.breaker.IsOpen() { // A probe costs one message an attempt, and no more.
		return 1
	}
	size := s.fullBatch()
	for _, part := range l.splits {
		size = min(size, part.size)
	}
	return size
}

// gathersUntil returns until when a lane waits for more jobs, or 0.
func (s *Scheduler[M]) gathersUntil(l *keyLane) clock.Instant {
	if !s.batches() || s.phase != working || l.gathersFrom == longAgo || len(l.splits) > 0 || l.backlog() >= s.batchSize(l) {
		return 0
	}
	return l.gathersFrom.Add(s.cfg.Keys.Batch.Wait)
}

// callsWaiting returns how many calls a lane's backlog is good for now.
func (s *Scheduler[M]) callsWaiting(l *keyLane, now clock.Instant) int {
	if l.backlog() == 0 || l.paused || s.gathersUntil(l) > now {
		return 0
	}
	return max(l.backlog()/s.batchSize(l), 1)
}

// batchNeedsRead reports whether a message of the lane's next batch is still on a shelf.
func (s *Scheduler[M]) batchNeedsRead(l *keyLane, now clock.Instant) bool {
	if !s.batches() || l.refs.Len() == 0 {
		return false
	}
	rank, _ := l.refs.First()
	if rank == l.order.waitsFor && l.order.due > now {
		return false // The batch ends before it.
	}
	size := s.batchSize(l)
	return len(l.waiting) < size || s.entries[l.waiting[size-1]].rank >= rank
}

// hasBatch reports whether all jobs of the lane's next batch are in memory, or will never be.
func (s *Scheduler[M]) hasBatch(l *keyLane, now clock.Instant) bool {
	switch {
	case !s.batches() || s.phase != working:
		return true
	case s.batchNeedsRead(l, now):
		return false
	}
	return l.moving == 0 || !slices.ContainsFunc(l.waiting[:min(s.batchSize(l), len(l.waiting))], func(id int32) bool {
		return s.entries[id].state == reading || s.entries[id].state == writing
	})
}

// startFollowers fills the batch of a job that has just started.
func (s *Scheduler[M]) startFollowers(l *keyLane, first int32, now clock.Instant) {
	last := &s.entries[first]
	l.endSplitsBelow(last.rank)
	s.batch, last.isHalf = append(s.batch[:0], first), len(l.splits) > 0
	for size := s.batchSize(l); len(s.batch) < size && !last.solo; {
		// A second copy of a message starts a batch of its own, where it is known as a repeat.
		e := s.first(l)
		if e == nil || e.state != queued || e.solo || e.rank == last.rank || s.isAheadOfConsumer(e.rank) || !s.mayStart(e, now) ||
			slices.ContainsFunc(l.splits, func(part split) bool { return part.last < e.rank }) {
			break
		}
		s.batch, e.follows, last = append(s.batch, l.waiting[0]), true, e
		s.move(l.waiting[0], running)
	}
	l.endSplitsBelow(last.rank + 1)
	if next := s.first(l); next != nil && next.source != Shelf {
		l.gathersFrom = max(l.gathersFrom, next.arrived)
	}
}

func (l *keyLane) endSplitsBelow(rank uint64) {
	l.splits = slices.DeleteFunc(l.splits, func(part split) bool { return part.last < rank })
}

// Batch appends the jobs of the batch that Start has just begun, in order. The driver ends each of them.
func (s *Scheduler[M]) Batch(to []Job[M]) []Job[M] {
	for _, id := range s.batch {
		to = append(to, s.job(id))
	}
	return to
}

// Split has the jobs of a running batch start in batches of half its size, once they are NotCalled.
func (s *Scheduler[M]) Split(batch []Job[M]) {
	if e := s.entryOf(batch[len(batch)-1]); e != nil {
		e.lane.splits = append(e.lane.splits, split{last: e.rank, size: (len(batch) + 1) / 2})
	}
}

// countNewcomer has a lane that has become ready meet the demand of a free slot, unless its key is at work.
// A small remainder on a shelf counts against the Consumer, or keys of one message each would
// be pulled and set aside without end.
func (s *Scheduler[M]) countNewcomer(l *keyLane, source Source) {
	if l.running > 0 || l.newcomerOf != nil {
		return
	}
	if source == Shelf && l.backlog() < s.batchSize(l) {
		source = Consumer
	}
	l.newcomerOf = &s.sources[source]
	l.newcomerOf.newcomers++
}

// gatherersAreInTheWay reports whether the jobs that wait for company may be what has stopped the deliveries.
func (s *Scheduler[M]) gatherersAreInTheWay(now clock.Instant) bool {
	return s.isCrowded() && now.Sub(s.arrivedAt) >= shortWait
}
