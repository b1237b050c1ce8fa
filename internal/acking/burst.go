package acking

import (
	"cmp"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// heldAck is an ack that waits for its burst: a delayed NAK, or a plain ack that
// would disturb the server's search for due retries.
type heldAck struct {
	ticket *Ticket
	Ack
	// latest is the last instant at which the ack is sure to reach the server within the lease. See
	// Ticket.safeUntil.
	latest clock.Instant
}

// oursUntil returns the instant until which no other client can have the message. It is latest, less
// any extension of the lease by progress acks that may have come too late.
func (h *heldAck) oursUntil() clock.Instant { return h.latest.Add(-h.ticket.doubtfulTime()) }

// burstQueue holds the acks that wait for the next burst.
//
// Each delayed NAK resets a consumer's one redelivery timer to 10 ms, so under a steady flow of them
// the timer never fires. Sending them in bursts leaves gaps in which it can. Bursts fall on multiples
// of the period on the wall clock, so that the gaps of separate connections and hosts line up.
type burstQueue struct {
	period time.Duration
	wall   func() time.Time

	tick    clock.Instant // The time of the next burst.
	acks    []heldAck
	naks    []heldAck
	early   []heldAck         // NAKs that fall due before the burst, soonest first.
	needNak []*waitingRetries // The consumers for which the burst ends with a NAK.
}

// holdNak holds a delayed NAK until the next burst, or until it falls due if that is sooner, and
// returns that instant. It does not hold a NAK whose lease would end first.
func (q *burstQueue) holdNak(h *heldAck, now clock.Instant) (until clock.Instant, held bool) {
	until = min(q.nextTick(now), h.due)
	switch {
	case until > h.latest:
		return 0, false
	case until == q.tick:
		q.naks = push(q.naks, h)
	default:
		i, _ := slices.BinarySearchFunc(q.early, h.due+1, func(h heldAck, due clock.Instant) int { return cmp.Compare(h.due, due) })
		q.early = slices.Insert(q.early, i, *h)
	}
	return until, true
}

// holdAck holds a plain ack for the next burst, and reports whether it has. It declines if the ack's
// lease would end first, or if the number of held acks has reached room.
func (q *burstQueue) holdAck(h *heldAck, now clock.Instant, room int) bool {
	if len(q.acks) >= room || q.nextTick(now) > h.latest {
		return false
	}
	q.acks = push(q.acks, h)
	return true
}

// takeDue removes the acks whose time has come, and passes each to send.
func (q *burstQueue) takeDue(now clock.Instant, online bool, send func(*heldAck)) {
	q.takeEarly(now, send)
	switch {
	case now < q.tick:
	case online:
		for _, w := range q.needNak {
			if nak, needed := w.repeat(q.tick.Add(-q.period), now); needed {
				q.naks = append(q.naks, nak)
			}
		}
		q.takeBurst(clock.Never, send)
	default:
		// The link is down. A NAK's delay would stop running down in the write buffer, so keep holding
		// the NAKs that can wait for another period.
		q.tick = q.tickAfter(now)
		q.takeBurst(q.tick, send)
	}
}

func (q *burstQueue) takeAll(send func(*heldAck)) {
	q.takeEarly(clock.Never, send)
	q.takeBurst(clock.Never, send)
}

func (q *burstQueue) takeEarly(dueBy clock.Instant, send func(*heldAck)) {
	n := 0
	for ; n < len(q.early) && q.early[n].due <= dueBy; n++ {
		send(&q.early[n])
	}
	q.early = slices.Delete(q.early, 0, n)
}

// takeBurst passes to send the acks that cannot wait until the instant next, and keeps the others. NAKs
// go last, so that the server's timer, which they reset, fires after the server has worked through the burst.
func (q *burstQueue) takeBurst(next clock.Instant, send func(*heldAck)) {
	take := func(held []heldAck) []heldAck {
		kept := held[:0]
		for i := range held {
			if h := &held[i]; min(h.due, h.latest) > next {
				kept = append(kept, *h)
			} else {
				send(h)
			}
		}
		clear(held[len(kept):])
		return kept
	}
	q.acks = take(q.acks)
	if q.naks = take(q.naks); !q.hasBurst() {
		q.needNak = nil
	}
}

func (q *burstQueue) size() int { return len(q.acks) + len(q.naks) }

func (q *burstQueue) hasBurst() bool { return q.size() > 0 }

// nextWake returns the next instant at which takeDue has something to do.
func (q *burstQueue) nextWake() clock.Instant {
	at := clock.Never
	if q.hasBurst() {
		at = q.tick
	}
	if len(q.early) > 0 {
		at = min(at, q.early[0].due)
	}
	return at
}

// nextTick returns the time of the burst that an ack would join if it were held now.
func (q *burstQueue) nextTick(now clock.Instant) clock.Instant {
	if q.tick <= now && !q.hasBurst() {
		q.tick = q.tickAfter(now)
	}
	return q.tick
}

// tickAfter returns the first burst time after now. It reads the wall clock only to find the position
// within the period, and the wait itself is on the monotonic clock. So a jump of the wall clock can
// shift a burst, but cannot put it off by more than a period.
func (q *burstQueue) tickAfter(now clock.Instant) clock.Instant {
	phase := time.Duration(q.wall().UnixNano()) % q.period
	if phase < 0 {
		phase += q.period
	}
	return now.Add(q.period - phase)
}

func (q *burstQueue) shrink() {
	if q.nextWake() == clock.Never {
		q.acks, q.naks, q.early = nil, nil, nil
	}
}

// push appends *e to s, and doubles the capacity if s is full. The built-in append grows a large slice
// by only a quarter, and would copy a burst many times.
func push[S ~[]E, E heldAck | timer](s S, e *E) S {
	if len(s) == cap(s) {
		s = slices.Grow(s, len(s))
	}
	return append(s, *e)
}
