package sched

import (
	"slices"
	"time"
	"unique"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/queue"
)

// A delivery that waits for its key counts against the consumer's MaxAckPending, and so can keep the
// messages of other keys from being delivered. It is therefore set aside: stored on a shelf, and then
// acked. Setting a message aside takes longer than a fast handler does, so it is done only for
// deliveries that would wait long, or that take up too much of MaxAckPending.
const (
	// longWait is the longest that a delivery waits in memory for its key.
	longWait = time.Second
	// While the queue is crowded, the deliveries of a slow key wait no longer than shortWait. A key is slow if its
	// starts are at least slowInterval apart, which is more than it takes to set a message aside.
	shortWait, slowInterval = 20 * time.Millisecond, 200 * time.Microsecond
	// The queue is crowded when the deliveries in it take MaxAckPending/crowdedDivisor, or reach
	// crowdedCount or crowdedBytes.
	crowdedDivisor, crowdedCount, crowdedBytes = 8, 512, 4 << 20
	// shelfInterval is the least time that each message from a shelf is assumed to take.
	shelfInterval = 100 * time.Microsecond

	// maxWriting is how many writes to shelves may be under way at once, and also how many parks.
	maxWriting = 128
	// storeBackoff is how long the scheduler waits after the retry stream has refused a message.
	storeBackoff = time.Second
)

// ID identifies a message by its stream sequence and the time at which its age began. A replayed dead
// letter has another ID than the original.
type ID struct {
	Sequence uint64
	Born     int64
}

// Queue names the messages of one key on one shelf. The driver numbers the shelves.
type Queue struct {
	Shelf int
	Key   string
}

// Ref is all that is kept in memory of a message on a shelf.
type Ref struct {
	Queue unique.Handle[Queue]
	ID
}

// shelving is the state of the writes to shelves and the reads from them.
type shelving struct {
	// toWrite has the jobs that are to be set aside, and whose writes have not begun.
	toWrite queue.Queue[int32]
	// unread has the lanes with a message to read back.
	unread queue.Queue[*keyLane]
	// writing and reading count the requests that are under way.
	writing, reading int
	// messages counts the refs, and the jobs that are from a shelf or on their way to one.
	messages int
	// reviewAt is when next to look for deliveries to set aside. After a failed write, nothing is set
	// aside until backoffUntil.
	reviewAt, backoffUntil clock.Instant
}

// ShelvedCount returns how many messages are on shelves or on their way there.
func (s *Scheduler[M]) ShelvedCount() int { return s.shelves.messages }

// Adopt adds a message that another worker has set aside. The caller adopts them in order of sequence.
func (s *Scheduler[M]) Adopt(ref Ref, now clock.Instant) {
	l := s.laneOf(ref.Queue.Value().Key, now)
	s.addRef(l, s.nextRank(ref.ID), ref)
	s.updateLane(l, now)
}

func (r Ref) isOn(shelf int) bool { return r != Ref{} && r.Queue.Value().Shelf == shelf }

// IsAtWorkOn reports whether a message from a shelf is running or being settled.
func (s *Scheduler[M]) IsAtWorkOn(shelf int) bool {
	return slices.ContainsFunc(s.entries, func(e entry[M]) bool { return (e.state == running || e.state == settling) && e.ref.isOn(shelf) })
}

// Forget drops the waiting messages of a shelf that this worker no longer owns.
func (s *Scheduler[M]) Forget(shelf int, now clock.Instant) {
	onShelf := func(ref Ref) bool { return ref.isOn(shelf) }
	s.filterWaiting(now, func(id int32) bool {
		gone := onShelf(s.entries[id].ref)
		if gone {
			s.remove(id)
		}
		return !gone
	})
	s.shelves.messages -= s.sleepers.DeleteFunc(func(z sleeper) bool { return onShelf(z.ref) })
	for _, l := range s.keys.byKey {
		s.shelves.messages -= l.refs.DeleteFunc(onShelf)
		s.updateLane(l, now)
	}
}

func (s *Scheduler[M]) addRef(l *keyLane, rank uint64, ref Ref) {
	l.refs.Push(rank, ref)
	s.shelves.messages++
}

// Shelved replaces a job with a ref to its message on a shelf. The message must not start before due.
func (s *Scheduler[M]) Shelved(j Job[M], ref Ref, due, now clock.Instant) {
	if e := s.entryOf(j); e != nil {
		l := e.lane
		if e.outdated {
			due = 0 // An operator may have changed the due time, which the next read will show.
		}
		s.leaveRef(j.id, ref, due, now)
		s.updateLane(l, now)
		s.offerSlots(now)
	}
}

// leaveRef replaces a job with a ref. A job that has not started keeps its place in the lane. One that
// has started goes to the back, unless the lane is ordered.
func (s *Scheduler[M]) leaveRef(id int32, ref Ref, due, now clock.Instant) {
	e := s.entries[id]
	s.remove(id)
	switch l := e.lane; {
	case due > now && !s.cfg.Keys.Ordered:
		s.sleepers.Push(due, sleeper{ref: ref})
		s.shelves.messages++
	case e.state == running || e.state == settling:
		e.rank = s.nextRank(e.id)
		fallthrough
	default:
		s.addRef(l, e.rank, ref)
		// If several refs are not due yet, the lane waits for the first of them.
		if first, _ := l.refs.First(); due > now && (l.order.due <= now || l.order.waitsFor < first || l.order.waitsFor >= e.rank) {
			l.order.waitsFor, l.order.due = e.rank, due
		}
	}
}

// NotShelved answers a Write that has failed. If the message may have been stored despite the error,
// maybe is its ref. Otherwise maybe is zero.
func (s *Scheduler[M]) NotShelved(j Job[M], maybe Ref, now clock.Instant) {
	e := s.entryOf(j)
	if e == nil {
		return
	}
	if maybe != (Ref{}) {
		s.addRef(e.lane, e.rank, maybe)
	}
	s.shelves.backoffUntil, s.reviewAt = now.Add(storeBackoff), 0
	// The writes that have not begun are called off too, since each could take a timeout.
	for s.shelves.toWrite.Push(j.id); s.shelves.toWrite.Len() > 0; {
		id := s.shelves.toWrite.Pop()
		e := &s.entries[id]
		e.unstorable = e.unstorable || s.phase != working
		s.queueAgain(id, now)
	}
	s.shelves.reviewAt = min(s.shelves.reviewAt, s.shelves.backoffUntil)
}

// isDelivery reports whether a job counts against the MaxAckPending of a consumer.
func (e *entry[M]) isDelivery() bool { return e.source == Consumer || e.source == Due }

// shelfIsOpen reports whether a message can be set aside now.
func (s *Scheduler[M]) shelfIsOpen(now clock.Instant) bool {
	return s.phase == working && s.control.CanStore && !s.control.Standby && now >= s.shelves.backoffUntil && s.reset.preResetJobs == 0
}

func (s *Scheduler[M]) maySetAside(now clock.Instant) bool {
	if !s.shelfIsOpen(now) {
		return false
	}
	if s.order.outOfStep { // The unacked messages are being counted, so they are set aside only if memory is full.
		return s.isFull(Consumer)
	}
	return s.cfg.Keys.Distinct
}

// reviewLanes sets aside the deliveries that have waited too long, or are expected to.
func (s *Scheduler[M]) reviewLanes(now clock.Instant) {
	if now < s.shelves.reviewAt {
		return
	}
	s.shelves.reviewAt = clock.Never
	if s.phase != working || s.sources[Consumer].queued+s.sources[Due].queued+s.sleeping == 0 {
		return
	}
	if s.shelves.reviewAt = now.Add(longWait / 10); !s.maySetAside(now) {
		return
	}
	if s.isCrowded() {
		s.shelves.reviewAt = now.Add(shortWait)
	}
	for i := range s.entries {
		if l := s.entries[i].lane; l != nil && l.reviewedAt != now {
			l.reviewedAt = now
			s.setAsideFrom(l, 0, now)
		}
	}
}

// setAsideFrom considers the jobs of a lane from a position on. It sets aside the deliveries among them
// that have waited for longWait, or whose estimated wait is too long.
func (s *Scheduler[M]) setAsideFrom(l *keyLane, position int, now clock.Instant) {
	g, size := s.gateOf(l, now), s.batchSize(l)
	switch gathersFor := s.gathersUntil(l).Sub(now); {
	case s.order.outOfStep:
	case gathersFor > 0 && (gathersFor < shortWait || !s.gatheringBlocksDeliveries(now)):
		return
	case s.batches() && l.refs.Len() > 0 && g.isOpen(now) && (l.backlog() <= size || s.isReady(l, g, now)):
		position = max(position, size) // The first ones wait only for a slot, or for the rest of their batch.
	case s.isReady(l, g, now):
		position = max(position, min(s.freeCalls(l), max(s.freeSlots(), 1), len(l.waiting))*size)
	}
	if position >= len(l.waiting) {
		return
	}
	interval, closedFor := s.startInterval(l, g, now), max(g.at.Sub(now), 0)
	patience := longWait
	if s.isCrowded() && (interval >= slowInterval || closedFor >= shortWait) {
		patience = shortWait
	}
	wait := closedFor.Seconds() + float64(l.refs.Len())*max(interval, shelfInterval).Seconds()
	for i, id := range l.waiting[position:] {
		e := &s.entries[id]
		overdue := now.Sub(e.arrived) >= longWait || wait+float64(position+i+1)*interval.Seconds() >= patience.Seconds()
		if overdue && e.isDelivery() && (e.state == queued || e.state == asleep) {
			s.setAside(id)
		}
	}
	s.updateLane(l, now)
}

func (s *Scheduler[M]) setAside(id int32) {
	s.move(id, writing)
	s.shelves.toWrite.Push(id)
}

// isCrowded reports whether the queued deliveries take up much of MaxAckPending or of memory.
func (s *Scheduler[M]) isCrowded() bool {
	most, own, due := crowdedCount, &s.sources[Consumer], &s.sources[Due]
	if s.control.MaxAckPending > 0 {
		most = min(most, s.control.MaxAckPending/crowdedDivisor)
	}
	return own.queued+due.queued >= most || own.queuedBytes+due.queuedBytes >= crowdedBytes
}

// maxCalls returns how many calls a key can have at once.
func (s *Scheduler[M]) maxCalls() int {
	switch k := &s.cfg.Keys; {
	case k.Ordered:
		return 1
	case k.Concurrency > 0:
		return min(k.Concurrency, s.cfg.Slots)
	}
	return s.cfg.Slots
}

// freeCalls returns how many more calls a key could start at once, and at least 1.
func (s *Scheduler[M]) freeCalls(l *keyLane) int {
	room := max(s.maxCalls()-l.running, 1)
	if k := &s.cfg.Keys; k.Interval > 0 {
		return min(room, k.Burst)
	}
	return room
}

// startInterval estimates the time between the starts of a key's messages. If no call has begun or ended
// for a while, calls are assumed to take at least that long.
func (s *Scheduler[M]) startInterval(l *keyLane, g gate, now clock.Instant) time.Duration {
	call := l.callTime
	if still := now.Sub(l.movedAt); still >= shortWait && (l.running > 0 || g.blocked && l.settling == 0) {
		call = max(call, still)
	}
	return max(call/time.Duration(s.maxCalls()), s.cfg.Keys.Interval) / time.Duration(s.batchSize(l))
}
