package sched

import (
	"slices"
	"time"
	"unique"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/queue"
)

// A delivery that waits for its key holds a MaxAckPending slot, which other keys need. So it is
// set aside: stored on a shelf, and then acked. That takes longer than a fast handler does, so
// it is for those that would wait long, or that are in the way.
const (
	// longWait is the longest that a delivery waits for its key.
	longWait = time.Second
	// While deliveries crowd, those of a slow key wait no longer than shortWait. A key
	// is slow if its starts are slowPace apart, which is more than it takes to set one aside.
	shortWait, slowPace = 20 * time.Millisecond, 200 * time.Microsecond
	// They crowd when they take a crowdShare of MaxAckPending, or reach these amounts.
	crowdShare, crowd, crowdBytes = 8, 512, 4 << 20
	// shelfPace is the time that a message from a shelf takes at least.
	shelfPace = 100 * time.Microsecond

	maxWriting = 128
	// storeRest is how long nothing is set aside after a shelf has refused a message.
	storeRest = time.Second
)

// ID tells a message from all others. A replay of a message is another.
type ID struct {
	Sequence uint64
	Born     int64
}

// Queue is the messages of one key on one shelf. The driver numbers the shelves.
type Queue struct {
	Shelf int
	Key   string
}

// Ref is all that is kept in memory of a message on a shelf.
type Ref struct {
	Queue unique.Handle[Queue]
	ID
}

// shelving is the traffic to and from the shelves.
type shelving struct {
	toWrite queue.Queue[int32]
	// unread has the lanes with a message to read back.
	unread           queue.Queue[*keyLane]
	writing, reading int
	// messages counts the refs, and the jobs that are from a shelf or on their way to one.
	messages int
	// reviewAt is when to look for deliveries to set aside, and restUntil when that may be done again.
	reviewAt, restUntil clock.Instant
}

// SetAside returns how many messages are on shelves or on their way there.
func (s *Scheduler[M]) SetAside() int { return s.shelves.messages }

// Adopt adds a message that another worker has set aside. The caller adopts them in order of sequence.
func (s *Scheduler[M]) Adopt(ref Ref, now clock.Instant) {
	l := s.laneOf(ref.Queue.Value().Key, now)
	s.addRef(l, s.nextRank(ref.ID), ref)
	s.advance(l, now)
}

func (r Ref) isOn(shelf int) bool { return r != Ref{} && r.Queue.Value().Shelf == shelf }

// IsAtWorkOn reports whether a message of a shelf has started and is not settled.
func (s *Scheduler[M]) IsAtWorkOn(shelf int) bool {
	return slices.ContainsFunc(s.entries, func(e entry[M]) bool { return (e.state == running || e.state == settling) && e.ref.isOn(shelf) })
}

// Forget drops what waits of a shelf that is no longer this worker's.
func (s *Scheduler[M]) Forget(shelf int, now clock.Instant) {
	onShelf := func(ref Ref) bool { return ref.isOn(shelf) }
	s.keepWaiting(now, func(id int32) bool {
		gone := onShelf(s.entries[id].ref)
		if gone {
			s.remove(id)
		}
		return !gone
	})
	s.shelves.messages -= s.sleepers.DeleteFunc(func(z sleeper) bool { return onShelf(z.ref) })
	for _, l := range s.keys.byKey {
		s.shelves.messages -= l.refs.DeleteFunc(onShelf)
		s.advance(l, now)
	}
}

func (s *Scheduler[M]) addRef(l *keyLane, rank uint64, ref Ref) {
	l.refs.Push(rank, ref)
	s.shelves.messages++
}

// Shelved ends a job whose message is on a shelf, and must not start before due.
func (s *Scheduler[M]) Shelved(j Job[M], ref Ref, due, now clock.Instant) {
	if e := s.entryOf(j); e != nil {
		l := e.lane
		if e.outdated {
			due = 0 // The next read tells.
		}
		s.leaveRef(j.id, ref, due, now)
		s.advance(l, now)
		s.offerSlots(now)
	}
}

// leaveRef replaces a job with a ref. One that has not been called keeps its place in the lane.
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
		// Of several that are not due, the lane waits for the first.
		if first, _ := l.refs.First(); due > now && (l.order.due <= now || l.order.waitsFor < first || l.order.waitsFor >= e.rank) {
			l.order.waitsFor, l.order.due = e.rank, due
		}
	}
}

// NotShelved answers a Write that has failed. The message may be on the shelf all the same,
// at maybe, unless that is zero.
func (s *Scheduler[M]) NotShelved(j Job[M], maybe Ref, now clock.Instant) {
	e := s.entryOf(j)
	if e == nil {
		return
	}
	if maybe != (Ref{}) {
		s.addRef(e.lane, e.rank, maybe)
	}
	s.shelves.restUntil, s.reviewAt = now.Add(storeRest), 0
	// The others are not tried, since each could take a timeout.
	for s.shelves.toWrite.Push(j.id); s.shelves.toWrite.Len() > 0; {
		id := s.shelves.toWrite.Pop()
		e := &s.entries[id]
		e.unstorable = e.unstorable || s.phase != working
		s.queueAgain(id, now)
	}
	s.shelves.reviewAt = min(s.shelves.reviewAt, s.shelves.restUntil)
}

// isDelivery reports whether a job holds a MaxAckPending slot.
func (e *entry[M]) isDelivery() bool { return e.source == Consumer || e.source == Due }

func (s *Scheduler[M]) maySetAside(now clock.Instant) bool {
	if s.phase != working || !s.control.CanStore || s.control.Standby || now < s.shelves.restUntil || s.replay.stragglers > 0 {
		return false
	}
	if s.order.outOfStep { // The count of what it holds must stand still.
		return s.isFull(Consumer)
	}
	return s.cfg.Keys.Distinct
}

// reviewLanes sets aside the deliveries that have come to be in the way.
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

// setAsideFrom looks at the jobs of a lane from a position on.
func (s *Scheduler[M]) setAsideFrom(l *keyLane, position int, now clock.Instant) {
	g, size := s.gateOf(l, now), s.batchSize(l)
	switch gathersFor := s.gathersUntil(l).Sub(now); {
	case s.order.outOfStep:
	case gathersFor > 0 && (gathersFor < shortWait || !s.gatherersAreInTheWay(now)):
		return
	case s.batches() && l.refs.Len() > 0 && g.isOpen(now) && (l.backlog() <= size || s.isReady(l, g, now)):
		position = max(position, size) // The first ones wait only for a slot, or for the rest of their batch.
	case s.isReady(l, g, now):
		position = max(position, min(s.room(l), max(s.freeSlots(), 1), len(l.waiting))*size)
	}
	if position >= len(l.waiting) {
		return
	}
	pace, closedFor := s.paceOf(l, g, now), max(g.at.Sub(now), 0)
	patience := longWait
	if s.isCrowded() && (pace >= slowPace || closedFor >= shortWait) {
		patience = shortWait
	}
	wait := closedFor.Seconds() + float64(l.refs.Len())*max(pace, shelfPace).Seconds()
	for i, id := range l.waiting[position:] {
		e := &s.entries[id]
		overdue := now.Sub(e.arrived) >= longWait || wait+float64(position+i+1)*pace.Seconds() >= patience.Seconds()
		if overdue && e.isDelivery() && (e.state == queued || e.state == asleep) {
			s.setAside(id)
		}
	}
	s.advance(l, now)
}

func (s *Scheduler[M]) setAside(id int32) {
	s.move(id, writing)
	s.shelves.toWrite.Push(id)
}

func (s *Scheduler[M]) isCrowded() bool {
	most, own, due := crowd, &s.sources[Consumer], &s.sources[Due]
	if s.control.MaxRunning > 0 {
		most = min(most, s.control.MaxRunning/crowdShare)
	}
	return own.queued+due.queued >= most || own.queuedBytes+due.queuedBytes >= crowdBytes
}

// width is how many calls a key can have at once.
func (s *Scheduler[M]) width() int {
	switch k := &s.cfg.Keys; {
	case k.Ordered:
		return 1
	case k.Concurrency > 0:
		return min(k.Concurrency, s.cfg.Slots)
	}
	return s.cfg.Slots
}

// room is how many more calls a key could start at once.
func (s *Scheduler[M]) room(l *keyLane) int {
	room := max(s.width()-l.running, 1)
	if k := &s.cfg.Keys; k.Interval > 0 {
		return min(room, k.Burst)
	}
	return room
}

// paceOf estimates the time between the starts of a key's messages. Calls that do not end count as long ones.
func (s *Scheduler[M]) paceOf(l *keyLane, g gate, now clock.Instant) time.Duration {
	call := l.callTime
	if still := now.Sub(l.movedAt); still >= shortWait && (l.running > 0 || g.shut && l.settling == 0) {
		call = max(call, still)
	}
	return max(call/time.Duration(s.width()), s.cfg.Keys.Interval) / time.Duration(s.batchSize(l))
}
