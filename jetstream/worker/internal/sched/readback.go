package sched

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

const (
	// maxReading is how many reads may be under way at once. It keeps the answers, of up to max_payload
	// each, far below what a server buffers for a connection.
	maxReading = 16
	// A key reads ahead as many messages as it could start within shortWait or two round trips, and at
	// most maxDepth. It reads none ahead while its gate stays closed for readAheadTime or longer.
	maxDepth, readAheadTime = 32, 250 * time.Millisecond
	// These bound what all keys together have read ahead.
	maxReadAhead, maxReadAheadBytes = 1024, 8 << 20
)

// planReadBack queues a lane for a read if it needs one. A lane whose gate stays closed for long drops
// the messages that it has read ahead, and keeps only their refs.
func (s *Scheduler[M]) planReadBack(l *keyLane, g gate, now clock.Instant) {
	if l.readBack > 0 && g.at.Sub(now) >= 2*readAheadTime {
		for _, id := range slices.Clone(l.waiting) {
			if e := &s.entries[id]; e.source == Shelf && e.state == queued && !e.unstorable && !e.solo {
				s.leaveRef(id, e.ref, 0, now)
			}
		}
	}
	if !l.inUnread && s.needsRead(l, g, now) {
		l.inUnread = true
		s.shelves.unread.Push(l)
	}
}

func (s *Scheduler[M]) needsRead(l *keyLane, g gate, now clock.Instant) bool {
	switch d := &s.sources[Shelf]; {
	case l.refs.Len() == 0:
		return false
	case g.isOpen(now) && (s.first(l) == nil || s.batchNeedsRead(l, now)):
		return true
	case g.at.Sub(now) >= readAheadTime || l.order.due > now:
		return false
	case g.blocked && l.running+l.settling == 0 && !s.awaitsStarts(l):
		return false
	case d.queued >= maxReadAhead || d.queuedBytes >= maxReadAheadBytes:
		return false
	}
	soon := int(max(shortWait, 2*s.roundTrip.estimate) / max(s.startInterval(l, g, now), shelfInterval))
	if l.lastCallTime == 0 {
		soon = 0 // The key's speed is unknown, and thousands of keys may wake at once.
	}
	return l.readBack < max(min(s.freeCalls(l)+soon, maxDepth), s.batchSize(l))
}

// nextRead takes the first ref of the next lane that needs a read. A job without a message keeps the
// ref's place in the lane until the read is answered.
func (s *Scheduler[M]) nextRead(now clock.Instant) (id int32, found bool) {
	// Few lanes may be ready with a message from a shelf, so that a lane that joins them does
	// not wait long for a slot.
	ready := s.keys.ready[Shelf].Len()
	enough := ready >= max(min(s.cfg.Slots, maxReadAhead), maxReading) || ready > s.freeSlots() && s.sources[Shelf].queuedBytes >= maxReadAheadBytes
	if s.phase != working || s.shelves.reading >= maxReading || enough || s.sleepersFull() {
		return 0, false
	}
	for s.shelves.unread.Len() > 0 {
		l := *s.shelves.unread.At(0)
		if found = !l.retired && s.needsRead(l, s.gateOf(l, now), now); found {
			rank, ref := s.takeRef(l)
			id = s.add(entry[M]{source: Shelf, lane: l, rank: rank, id: ref.ID, ref: ref, arrived: now})
			s.move(id, reading)
		}
		// A lane keeps its turn until its whole batch is being read. Otherwise many lanes would
		// each hold a part of a batch.
		if !found || !s.batchNeedsRead(l, now) {
			s.shelves.unread.Pop().inUnread = false
		}
		if s.updateLane(l, now); found {
			return id, true
		}
	}
	return 0, false
}

// takeRef removes the first ref of a lane, together with the duplicates that repeated writes have left.
func (s *Scheduler[M]) takeRef(l *keyLane) (rank uint64, ref Ref) {
	rank, ref = l.refs.First()
	for next := ref; next == ref; _, next = l.refs.First() {
		l.refs.Pop()
		if s.shelves.messages--; l.refs.Len() == 0 {
			break
		}
	}
	return rank, ref
}

// ReadBack answers a Read with the message. For one that is not due, or cannot be read, the answer is Shelved.
func (s *Scheduler[M]) ReadBack(j Job[M], m M, size int, now clock.Instant) {
	if e := s.entryOf(j); e != nil && e.outdated {
		s.Shelved(j, e.ref, 0, now)
	} else if e != nil {
		s.NoteRoundTrip(now.Sub(e.arrived))
		s.sources[Shelf].queuedBytes += size // The job was counted with a size of 0.
		e.msg, e.size = m, size
		s.queueAgain(j.id, now)
	}
}

// Missing ends a job from a shelf whose message is not there, or whose shelf is lost.
func (s *Scheduler[M]) Missing(j Job[M], now clock.Instant) { s.end(j, now) }
