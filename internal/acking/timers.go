package acking

import (
	"strings"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
)

const (
	// FallbackMargin is added to the delay of a timed retry's fallback.
	FallbackMargin = 2 * time.Second
	// lateLimit is how long after its due time a plain NAK may reach the server. It is well below
	// FallbackMargin, because a restart of the consumer's server can make the fallback a second early.
	lateLimit = 750 * time.Millisecond
	// leaseMargin is the least time between a timed retry's due time and the last safe moment of its lease.
	leaseMargin = 100 * time.Millisecond
	// minFireInterval is the least time between two writes of plain NAKs.
	minFireInterval = time.Millisecond
	// clockTolerance allows for a server that stores whole seconds, and for the clocks of its peers.
	clockTolerance = 2 * time.Second
)

// timer is a timed retry. The server has a delayed NAK for the message, the fallback, which ends
// FallbackMargin after the due time. At the due time we send a plain NAK, which brings the message back
// without the server's timer.
//
// The server applies a NAK to the latest delivery of the message, whichever client has it. So the plain
// NAK is sent only while no later delivery can exist, even if the fallback has been lost.
type timer struct {
	key     timerKey
	subject string
	offset  time.Duration
	arrived clock.Instant
	due     clock.Instant
	// deadline is when the NAK must have reached the server: within the lease, and well before the fallback ends.
	deadline clock.Instant
	// young says that the message was published less than a lease before the deadline, so that a change
	// of leader cannot have brought it back. A new leader that has lost the NAK of a message counts the
	// lease from the time of the publish.
	young bool
}

type timerKey struct {
	acker     *Acker
	streamSeq uint64
}

// mayBeRedelivered reports whether the message may have been delivered again. That is so if, since its arrival,
// the consumer was deleted or reset, its leases were shortened, or it lost its leader and the message
// is not young.
func (t *timer) mayBeRedelivered() bool {
	acker := t.key.acker
	return t.arrived <= max(acker.deletedAt.load(), acker.resetAt.load(), acker.shortenedAt.load()) || !t.young && t.arrived <= acker.leaderLostAt.load()
}

func (t *timer) nak() frame {
	return frame{t.subject, Ack{kind: ack.Nak, due: t.due, offset: t.offset}}
}

// timerSet has the timers of one link. It does no I/O and reads no clock.
type timerSet struct {
	link  linkID
	probe linkProbe
	queue timerQueue
	// running has the due time of each timer that has not been cancelled.
	running map[timerKey]clock.Instant
	firedAt clock.Instant
	// subjects is the block of memory into which the timers' ack subjects are copied. The ticket's own
	// string would keep the whole message alive.
	subjects strings.Builder
}

// start starts a timer for a delayed NAK whose fallback is about to go out on the set's link. It
// reports false if the retry cannot be timed safely.
func (s *timerSet) start(nak *heldAck, now clock.Instant) bool {
	ticket := nak.ticket
	if nak.due <= now || ticket.arrived < s.link {
		return false
	}
	limits, metadata := ticket.acker.Limits(), ticket.Metadata()
	if !s.probe.isQuick(now) || metadata.StreamSeq == 0 || !limits.comesBack(ticket) {
		return false
	}
	t := timer{
		key: timerKey{ticket.acker, metadata.StreamSeq}, offset: nak.offset,
		arrived: ticket.arrived, due: nak.due, deadline: min(nak.due.Add(lateLimit), nak.oursUntil()),
	}
	if !limits.ServerEpoch.IsZero() {
		age := limits.ServerEpoch.Add(time.Duration(t.deadline)).Sub(metadata.Timestamp)
		t.young = age < limits.ShortestLease()-clockTolerance
	}
	if t.mayBeRedelivered() {
		return false
	}
	if s.running == nil {
		s.running = make(map[timerKey]clock.Instant)
	}
	t.subject, s.running[t.key] = s.copySubject(ticket.subject), t.due
	ticket.acker.countTimer(&metadata)
	s.queue.push(&t)
	return true
}

func (s *timerSet) copySubject(subject string) string {
	const blockSize = 4 << 10
	if s.subjects.Cap()-s.subjects.Len() < len(subject) {
		s.subjects.Reset()
		s.subjects.Grow(max(blockSize, len(subject)))
	}
	start := s.subjects.Len()
	s.subjects.WriteString(subject)
	return s.subjects.String()[start:]
}

func (s *timerSet) cancel(key timerKey) { delete(s.running, key) }

// pop removes the soonest timer, and reports whether a NAK for it that is sent now is safe.
func (s *timerSet) pop(now clock.Instant) (t timer, safe bool) {
	t = s.queue.pop()
	t.key.acker.timers.Add(-1)
	if s.running[t.key] != t.due {
		return t, false
	}
	s.cancel(t.key)
	return t, now.Add(s.probe.lastTrip) <= t.deadline && !t.mayBeRedelivered()
}

// appendDue appends the plain NAKs of the retries that are due, provided that the server has just
// answered a ping. It drops the timers that have missed their deadline, whose fallbacks then bring the
// messages back.
func (s *timerSet) appendDue(to []frame, now clock.Instant) []frame {
	for alive := s.probe.isAlive(now); len(s.queue) > 0 && s.queue[0].due <= now && (alive || s.queue[0].deadline < now); {
		if t, safe := s.pop(now); safe {
			to, s.firedAt = append(to, t.nak()), now
		}
	}
	return to
}

// appendAll ends every timer, and appends the NAKs that leave the exact delays to the server.
func (s *timerSet) appendAll(to []frame, now clock.Instant) []frame {
	for len(s.queue) > 0 {
		if t, safe := s.pop(now); safe {
			to = append(to, t.nak())
		}
	}
	return to
}

// switchLink moves the set to link, if that is a new one. All timers of the old link end, since their
// fallbacks may have been lost with it, and its server may have restarted. For each young message that
// is not due yet, and so cannot have come back, it appends a NAK with the exact remaining delay.
func (s *timerSet) switchLink(to []frame, link linkID, now clock.Instant) []frame {
	if link == s.link || link == 0 {
		return to
	}
	s.link, s.probe = link, linkProbe{}
	for len(s.queue) > 0 {
		if t, safe := s.pop(now); safe && t.young && t.due > now {
			to = append(to, t.nak())
		}
	}
	return to
}

func (s *timerSet) soonest() clock.Instant {
	if len(s.queue) == 0 {
		return clock.Never
	}
	return s.queue[0].due
}

// nextWake returns the next instant at which there is something to do: send a ping, send a plain NAK, or
// give up on a timer.
func (s *timerSet) nextWake(now clock.Instant) clock.Instant {
	due := s.soonest()
	if due <= now {
		return s.probe.nextPing(due) // The answer wakes the pacer too.
	}
	return min(max(due, s.firedAt.Add(minFireInterval)), s.probe.nextPing(due))
}

func (s *timerSet) shrink() {
	if len(s.queue) == 0 {
		s.queue, s.running = nil, nil
		s.subjects.Reset()
	}
}
