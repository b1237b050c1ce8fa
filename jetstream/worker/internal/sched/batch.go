package sched

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// A batch is made of the first jobs of one lane. Only its first job takes a slot and counts against the
// key's limits. The other jobs are its followers.
//
// A lane with too few jobs for a full batch is "gathering": its gate stays closed until it has enough
// jobs, or until the first of them has waited for Batching.Wait.

// MaxBatch is the largest size of a batch.
const MaxBatch = maxPull

// gatheringOver is the value of keyLane.gathersFrom that ends the gathering at once, whatever Batching.Wait is.
const gatheringOver = -clock.Never

// Batching says how jobs are grouped into batches. With the zero value each job starts alone.
type Batching struct {
	Size int
	Wait time.Duration
}

// split limits the size of a lane's batches, for its jobs up to the rank last. It follows from a panic.
type split struct {
	last uint64
	size int
}

func (s *Scheduler[M]) batches() bool { return s.cfg.Keys.Batch.Size > 0 }

// fullBatch returns the size of a full batch, which is 1 without batches.
func (s *Scheduler[M]) fullBatch() int {
	size := max(s.cfg.Keys.Batch.Size, 1)
	if s.control.MaxAckPending > 0 {
		return min(size, s.control.MaxAckPending)
	}
	return size
}

// batchSize returns how many jobs the next batch of a lane may have.
func (s *Scheduler[M]) batchSize(l *keyLane) int {
	if !s.batches() || l.breaker.IsOpen() { // A probe is a batch of one, so that it costs only one message an attempt.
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
	if !s.batches() || s.phase != working || l.gathersFrom == gatheringOver || len(l.splits) > 0 || l.backlog() >= s.batchSize(l) {
		return 0
	}
	return l.gathersFrom.Add(s.cfg.Keys.Batch.Wait)
}

// callsWaiting returns how many calls a lane's backlog could start now, if there were no limits.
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
		return false // That message is not due, so the batch ends before it.
	}
	size := s.batchSize(l)
	return len(l.waiting) < size || s.entries[l.waiting[size-1]].rank >= rank
}

// hasBatch reports whether the lane's next batch waits for no read from a shelf and no write to one.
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
		// A second copy of a message starts a batch of its own, so that it can be recognized as a duplicate.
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

// Split limits the next batches of these running jobs to half the size. The driver then
// passes each job to NotCalled.
func (s *Scheduler[M]) Split(batch []Job[M]) {
	if e := s.entryOf(batch[len(batch)-1]); e != nil {
		e.lane.splits = append(e.lane.splits, split{last: e.rank, size: (len(batch) + 1) / 2})
	}
}

// countLane counts a lane whose batch has become ready against the free slots, unless its key has a call
// running. If what is left on a shelf is less than a batch, it is counted for the Consumer. Otherwise
// keys with one message each would be pulled and set aside without end.
func (s *Scheduler[M]) countLane(l *keyLane, source Source) {
	if l.running > 0 || l.countedFor != nil {
		return
	}
	if source == Shelf && l.backlog() < s.batchSize(l) {
		source = Consumer
	}
	l.countedFor = &s.sources[source]
	l.countedFor.countedLanes++
}

// gatheringBlocksDeliveries reports whether deliveries may have stopped because partial
// batches take up MaxAckPending.
func (s *Scheduler[M]) gatheringBlocksDeliveries(now clock.Instant) bool {
	return s.isCrowded() && now.Sub(s.arrivedAt) >= shortWait
}
