package acking

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/msg"
)

const (
	// RoomyAckPending is the MaxAckPending from which an ack that waits for a moment
	// does not hold the next message up.
	RoomyAckPending = 1000
	// crowdedScan is the count of unacked messages above which a server gives up
	// its search for due retries, for 100 ms, whenever an ack is queued.
	crowdedScan = 1024
	// With ownShare retries of our own waiting, we assume that the consumer has more
	// than crowdedScan unacked messages.
	ownShare = crowdedScan / 16
)

// Acker is the way back for the deliveries of one consumer's handle.
type Acker struct {
	clock   clock.Clock
	pacer   *Pacer
	timeout time.Duration // Of a confirmed ack whose context has no deadline.
	// Either engine and consumer are set, or relay.
	engine   *conn.Conn
	consumer Consumer
	relay    *Relay

	limits  atomic.Pointer[Limits]
	waiting waitingRetries
	// timers counts those that the pacer runs for this consumer.
	timers atomic.Int32
	// These are the highest sequences, in the stream and of the consumer, that the timers have been for.
	lastTimedMsg, lastTimedDelivery highest[uint64]
	// These are when the consumer was last found to be deleted, to have been reset, to have
	// lost its leader, and to have shorter leases than before.
	deletedAt, resetAt, leaderLostAt, shortenedAt highest[clock.Instant]
	// serverTimedUntil is when the last retry falls due that is left to the server's timer.
	serverTimedUntil highest[clock.Instant]
	// Under AckAll, all that had arrived by ackFloorAt is settled up to the stream sequence ackFloor.
	// What arrives later shows that the ack was lost.
	ackFloor   highest[uint64]
	ackFloorAt highest[clock.Instant]
}

// Consumer is what an acker must be able to ask about its consumer.
type Consumer interface {
	// ConfirmGone returns an error if the consumer is deleted, and nil if it is only between leaders.
	ConfirmGone(ctx context.Context) error
	// GoneError says that the consumer no longer exists.
	GoneError(cause error) error
}

// NewAcker returns an acker that is ready after its first Update.
func NewAcker(engine *conn.Conn, c Consumer, timeout time.Duration) *Acker {
	return &Acker{clock: engine.Clock(), pacer: pacerOf(engine), engine: engine, consumer: c, timeout: timeout}
}

// Issue makes t, which must be zero, the ticket of a delivery that has just arrived.
func (s *Acker) Issue(t *Ticket, subject string, arrived clock.Instant) {
	t.subject, t.acker, t.arrived = subject, s, arrived
	if s.timers.Load() == 0 {
		return
	}
	// After a reset, a message that has a timer comes again as a first delivery, and the consumer counts from 1.
	metadata := t.Metadata()
	if metadata.NumDelivered > 1 || metadata.StreamSeq <= s.lastTimedMsg.load() {
		s.pacer.cancelTimer(timerKey{s, metadata.StreamSeq})
	}
	inOrder := s.relay == nil // Another client's deliveries can be wrapped in any order.
	if inOrder && metadata.NumDelivered == 1 && metadata.ConsumerSeq <= s.lastTimedDelivery.load() {
		s.NoteReset()
	}
}

// countTimer takes a timer that has been started for a delivery.
func (s *Acker) countTimer(m *msg.Metadata) {
	if s.timers.Add(1) == 1 {
		s.lastTimedMsg.clear()
		s.lastTimedDelivery.clear()
	}
	s.lastTimedMsg.raise(m.StreamSeq)
	s.lastTimedDelivery.raise(m.ConsumerSeq)
}

// IssueNow is Issue for a delivery whose time of arrival is not known.
func (s *Acker) IssueNow(t *Ticket, subject string) {
	s.pacer.link.current() // A relay dates a link by when it first sees it.
	s.Issue(t, subject, s.clock.Now())
}

// Clock returns the clock of the tickets' instants.
func (s *Acker) Clock() clock.Clock { return s.clock }

// Engine returns nil if the acks go through another client.
func (s *Acker) Engine() *conn.Conn { return s.engine }

// Limits returns those of the last Update.
func (s *Acker) Limits() *Limits { return s.limits.Load() }

// Update takes the limits of an info that has just been read.
func (s *Acker) Update(l *Limits) {
	if old := s.limits.Swap(l); old != nil && l.endsLeasesSoonerThan(old) {
		s.shortenedAt.raise(s.clock.Now())
	}
}

// Invalidate refuses the acks of all deliveries so far, since their consumer has been deleted.
func (s *Acker) Invalidate() {
	s.deletedAt.raise(s.clock.Now())
	s.ackFloor.clear()
}

// NoteReset ends the timed retries so far. A reset has dropped their fallbacks, and their plain NAKs would cut new deliveries short.
func (s *Acker) NoteReset() {
	s.resetAt.raise(s.clock.Now())
	s.lastTimedDelivery.clear()
}

// LeaderLost takes note that the consumer's leader has stepped down, or does not answer.
func (s *Acker) LeaderLost() { s.leaderLostAt.raise(s.clock.Now()) }

// Waiting returns how many messages have been NAKed with a delay that has not passed.
func (s *Acker) Waiting() int { return s.waiting.count(s.clock.Now()) }

// ServerTimedUntil returns when the last retry falls due that is left to the server's timer, or 0.
func (s *Acker) ServerTimedUntil() clock.Instant { return s.serverTimedUntil.load() }

// send queues an ack, at once or for the next burst. now must be set for a delayed NAK.
func (s *Acker) send(t *Ticket, a *Ack, now clock.Instant) error {
	l := s.Limits()
	if l.AckAll && (a.kind == ack.Ack || a.kind == ack.Term) && !t.Stale() {
		s.moveAckFloor(t)
	}
	handling := conn.Lasting
	switch {
	case l.TakesAcks() && t.Stale():
		return s.consumer.GoneError(ack.ErrLeaseLost)
	case !l.TakesAcks() && a.kind == ack.Nak:
		return ErrAckNone
	case !l.TakesAcks():
		return nil
	case a.due != 0:
		if s.holdNak(t, a, l, now) {
			return nil
		}
	case a.kind == ack.Ack && s.waiting.any() && s.holdAck(t, a, l):
		return nil
	case a.kind == ack.Ack && a.confirmID == 0 && l.MaxAckPending >= RoomyAckPending:
		handling = conn.Lingering
	case a.kind == ack.Progress:
		handling = conn.Perishable
	}
	return s.pacer.link.send(frame{t.subject, *a}, now, handling)
}

func (s *Acker) moveAckFloor(t *Ticket) {
	streamSeq := t.Metadata().StreamSeq
	if streamSeq < s.ackFloor.load() && t.arrived > s.ackFloorAt.load() {
		s.ackFloor.clear() // The consumer has been reset, or the last ack was lost.
	}
	if streamSeq >= s.ackFloor.load() {
		s.ackFloor.raise(streamSeq)
		s.ackFloorAt.raise(s.clock.Now())
	}
}

// holdNak counts a delayed NAK, and reports whether the pacer has taken it.
func (s *Acker) holdNak(t *Ticket, a *Ack, l *Limits, now clock.Instant) bool {
	lease := l.compensate(t, a)
	nak := heldAck{ticket: t, Ack: *a, latest: t.safeUntil(lease)}
	held := s.pacer.holdNak(&nak, now)
	forServer := !held || !s.pacer.mayTime(&nak)
	if forServer {
		s.serverTimedUntil.raise(a.due)
	}
	s.waiting.add(&nak, held, forServer, now)
	return held
}

// compensate sets the offset of a delayed NAK, and returns the delivery's lease. The server
// adds that lease to the delay, less the lease of a first delivery.
func (l *Limits) compensate(t *Ticket, a *Ack) time.Duration {
	lease := l.lease(t)
	a.offset = l.Leases[0] - lease
	return lease
}

// holdAck puts a plain ack into the bursts while many retries wait, and some of them on the
// server's timer. Held acks keep their MaxAckPending slots, so they may take only half of
// those that are left.
func (s *Acker) holdAck(t *Ticket, a *Ack, l *Limits) bool {
	if l.MaxAckPending <= crowdedScan || a.confirmID != 0 {
		return false
	}
	now := s.clock.Now()
	waiting := s.waiting.count(now)
	if now > s.serverTimedUntil.load() || waiting < ownShare && l.AckPending <= crowdedScan {
		return false
	}
	room := (l.MaxAckPending - max(waiting, l.AckPending)) / 2
	held := s.pacer.holdAck(&heldAck{ticket: t, Ack: *a, latest: t.safeUntil(l.lease(t))}, now, room)
	if held && waiting > crowdedScan {
		s.pacer.endWithNak(&s.waiting)
	}
	return held
}

// highest is the highest of the values that it has been given, or 0.
type highest[T clock.Instant | uint64] struct{ value atomic.Uint64 }

func (h *highest[T]) load() T { return T(h.value.Load()) }

func (h *highest[T]) clear() { h.value.Store(0) }

func (h *highest[T]) raise(to T) {
	for old := h.value.Load(); to > T(old) && !h.value.CompareAndSwap(old, uint64(to)); {
		old = h.value.Load()
	}
}
