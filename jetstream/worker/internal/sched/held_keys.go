package sched

import (
	"slices"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/queue"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

// Reason says why a key is held up. It is 0 for one that is not.
type Reason uint8

// The reasons.
const (
	ByLimit Reason = iota + 1
	ByOrder
	ByBreaker
	ByPause
)

// HeldKey is a key whose jobs wait for something other than a slot.
type HeldKey[M comparable] struct {
	Key    string
	Reason Reason
	// Until is the end of the breaker's cooldown, or when an ordered key's first job is due, or else 0.
	Until clock.Instant
	// InHand counts the key's waiting jobs that are neither from a shelf nor about to be set aside.
	// OldestBorn is the least ID.Born among them.
	InHand     int
	OldestBorn int64
	// Sample is one of its messages in memory, or zero.
	Sample M
	// Failure is the key's last failure in this worker if its breaker is open, or else nil.
	Failure *limit.Verdict
}

// KeyCount returns how many keys HeldKeys looks at.
func (s *Scheduler[M]) KeyCount() int { return len(s.keys.byKey) + len(s.keys.idle.breakers) }

// HeldKeys returns the keys that are held up, largest backlog first. It returns no more than most, and
// the number that it has left out. A key without work is included during the cooldown of its breaker.
func (s *Scheduler[M]) HeldKeys(most int, now clock.Instant) (held []HeldKey[M], more int) {
	var largest queue.Heap[int64, *keyLane]
	for _, l := range s.keys.byKey {
		if reason, _ := s.heldBy(l, now); reason == 0 {
			continue
		}
		if largest.Push(int64(l.backlog()), l); largest.Len() > most {
			largest.Pop()
			more++
		}
	}
	for largest.Len() > 0 {
		_, l := largest.Pop()
		held = append(held, s.describe(l, now))
	}
	slices.Reverse(held)
	for _, b := range s.keys.idle.breakers {
		switch {
		case b.OpenUntil <= now:
		case len(held) < most:
			held = append(held, HeldKey[M]{Key: b.key, Reason: ByBreaker, Until: b.OpenUntil, Failure: b.failure})
		default:
			more++
		}
	}
	return held, more
}

func (s *Scheduler[M]) heldBy(l *keyLane, now clock.Instant) (_ Reason, until clock.Instant) {
	k := &s.cfg.Keys
	switch {
	case l.paused:
		return ByPause, 0
	case l.breaker.IsOpen():
		return ByBreaker, l.breaker.OpenUntil
	case k.Ordered && s.firstDue(l) > now:
		return ByOrder, s.firstDue(l)
	case l.refs.Len() == 0 && (len(l.waiting) == 0 || now.Sub(s.entries[l.waiting[0]].arrived) < longWait):
		return 0, 0 // The key keeps up with its messages.
	case k.Interval > 0 && l.rate.Allows(&k.Rules) > now:
		return ByLimit, 0
	case k.Ordered && l.running+l.settling > 0:
		return ByOrder, 0
	case k.Concurrency > 0 && l.running >= k.Concurrency, k.Shared && l.share.hasTurn && !l.hasPermit(&k.Rules, now):
		return ByLimit, 0
	}
	return 0, 0
}

func (s *Scheduler[M]) describe(l *keyLane, now clock.Instant) HeldKey[M] {
	h := HeldKey[M]{Key: l.key}
	if h.Reason, h.Until = s.heldBy(l, now); l.breaker.IsOpen() {
		h.Failure = l.failure
	}
	for _, id := range l.waiting {
		e := &s.entries[id]
		if e.state != reading {
			h.Sample = e.msg
		}
		if e.source == Shelf || s.maySetAside(now) && now.Sub(e.arrived) < 2*longWait {
			continue
		}
		if h.InHand++; h.InHand == 1 || e.id.Born < h.OldestBorn {
			h.OldestBorn = e.id.Born
		}
	}
	return h
}
