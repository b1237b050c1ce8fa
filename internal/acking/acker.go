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
	// RoomyAckPending is the MaxAckPending from which a short delay of an ack does not hold up the next delivery.
	RoomyAckPending = 1000
	// scanAbortThreshold is a threshold in the server. While a consumer has more unacked messages than this,
	// the server abandons its search for due retries whenever an ack is queued, and tries again 100 ms later.
	scanAbortThreshold = 1024
	// With manyOwnRetries retries of our own waiting, we assume that the consumer has more
	// than scanAbortThreshold unacked messages.
	manyOwnRetries = scanAbortThreshold / 16
)

// Acker sends the acks of all deliveries that came through one consumer handle. It corrects the delay
// of a NAK for the consumer's BackOff, and either sends an ack at once or has the [Pacer] hold it. It
// also records the events, such as a reset, that make a timed retry unsafe.
type Acker struct {
	clock   clock.Clock
	pacer   *Pacer
	timeout time.Duration // Bounds a confirmed ack whose context has no deadline.
	// Either engine and consumer are set, or relay.
	engine   *conn.Conn
	consumer Consumer
	relay    *Relay

	limits  atomic.Pointer[Limits]
	waiting waitingRetries
	// timers is the number of timed retries that the pacer has queued for this consumer.
	timers atomic.Int32
	// These are the highest stream sequence and the highest consumer sequence among the timed retries.
	lastTimedMsg, lastTimedDelivery highest[uint64]
	// These record when the consumer was last found to be deleted, to be reset, to have lost its
	// leader, and to have shorter leases than before.
	deletedAt, resetAt, leaderLostAt, shortenedAt highest[clock.Instant]
	// serverTimedUntil is the latest due time of the retries that are left to the server's timer.
	serverTimedUntil highest[clock.Instant]
	// Under AckAll, an ack also settles the earlier messages. So every delivery that had arrived by
	// ackFloorAt, and whose stream sequence is at most ackFloor, counts as settled. If such a message
	// arrives later, the ack was lost.
	ackFloor   highest[uint64]
	ackFloorAt highest[clock.Instant]
}

// Consumer is what an Acker needs to ask about its consumer.
type Consumer interface {
	// ConfirmGone returns an error if the consumer is deleted, and nil if it is only between leaders.
	ConfirmGone(ctx context.Context) error
	// GoneError returns the error that says that the consumer no longer exists, wrapping cause.
	GoneError(cause error) error
}

// NewAcker returns an Acker for a consumer on our own connection. Call [Acker.Update] before using it.
func NewAcker(engine *conn.Conn, c Consumer, timeout time.Duration) *Acker {
	return &Acker{clock: engine.Clock(), pacer: pacerOf(engine), engine: engine, consumer: c, timeout: timeout}
}

// Issue initializes t, which must be zero, as the ticket of a delivery that has just arrived. It
// cancels the message's timed retry, if there is one, since the message is back.
func (acker *Acker) Issue(t *Ticket, subject string, arrived clock.Instant) {
	t.subject, t.acker, t.arrived = subject, acker, arrived
	if acker.timers.Load() == 0 {
		return
	}
	// A message that has a timer normally comes back as a redelivery. After a reset of the consumer it
	// comes as a first delivery, and the consumer sequence starts again from 1.
	metadata := t.Metadata()
	if metadata.NumDelivered > 1 || metadata.StreamSeq <= acker.lastTimedMsg.load() {
		acker.pacer.cancelTimer(timerKey{acker, metadata.StreamSeq})
	}
	inOrder := acker.relay == nil // Another client's deliveries can be wrapped in any order.
	if inOrder && metadata.NumDelivered == 1 && metadata.ConsumerSeq <= acker.lastTimedDelivery.load() {
		acker.NoteReset()
	}
}

// countTimer records that a timer has been started for the delivery with this metadata.
func (acker *Acker) countTimer(m *msg.Metadata) {
	if acker.timers.Add(1) == 1 {
		acker.lastTimedMsg.clear()
		acker.lastTimedDelivery.clear()
	}
	acker.lastTimedMsg.raise(m.StreamSeq)
	acker.lastTimedDelivery.raise(m.ConsumerSeq)
}

// IssueNow is like Issue for a delivery whose time of arrival is unknown, and is taken to be now.
func (acker *Acker) IssueNow(t *Ticket, subject string) {
	acker.pacer.link.current() // A relay dates a new link at this call, which must precede the arrival.
	acker.Issue(t, subject, acker.clock.Now())
}

// Clock returns the clock of the tickets' instants.
func (acker *Acker) Clock() clock.Clock { return acker.clock }

// Engine returns the connection that carries the acks, or nil if they go through another client.
func (acker *Acker) Engine() *conn.Conn { return acker.engine }

// Limits returns the limits that were passed to the last Update.
func (acker *Acker) Limits() *Limits { return acker.limits.Load() }

// Update sets the limits from a consumer info that has just been read.
func (acker *Acker) Update(l *Limits) {
	if old := acker.limits.Swap(l); old != nil && l.endsLeasesSoonerThan(old) {
		acker.shortenedAt.raise(acker.clock.Now())
	}
}

// Invalidate refuses the acks of all deliveries so far, since their consumer has been deleted.
func (acker *Acker) Invalidate() {
	acker.deletedAt.raise(acker.clock.Now())
	acker.ackFloor.clear()
}

// NoteReset records that the consumer has been reset, which cancels the timed retries of all deliveries
// so far. The reset has dropped their fallbacks, and their plain NAKs would cut new deliveries short.
func (acker *Acker) NoteReset() {
	acker.resetAt.raise(acker.clock.Now())
	acker.lastTimedDelivery.clear()
}

// LeaderLost records that the consumer's leader has stepped down, or does not answer.
func (acker *Acker) LeaderLost() { acker.leaderLostAt.raise(acker.clock.Now()) }

// Waiting returns how many messages have been NAKed with a delay that has not passed.
func (acker *Acker) Waiting() int { return acker.waiting.count(acker.clock.Now()) }

// ServerTimedUntil returns the latest due time of the retries that are left to the server's timer, or 0.
func (acker *Acker) ServerTimedUntil() clock.Instant { return acker.serverTimedUntil.load() }

// send queues an ack on the link, or has the pacer hold it for the next burst. now must be set for a
// delayed NAK.
func (acker *Acker) send(t *Ticket, a *Ack, now clock.Instant) error {
	l := acker.Limits()
	if l.AckAll && (a.kind == ack.Ack || a.kind == ack.Term) && !t.Stale() {
		acker.moveAckFloor(t)
	}
	handling := conn.Lasting
	switch {
	case l.TakesAcks() && t.Stale():
		return acker.consumer.GoneError(ack.ErrLeaseLost)
	case !l.TakesAcks() && a.kind == ack.Nak:
		return ErrAckNone
	case !l.TakesAcks():
		return nil
	case a.due != 0:
		if acker.holdNak(t, a, l, now) {
			return nil
		}
	case a.kind == ack.Ack && acker.waiting.any() && acker.holdAck(t, a, l):
		return nil
	case a.kind == ack.Ack && a.confirmID == 0 && l.MaxAckPending >= RoomyAckPending:
		handling = conn.Lingering
	case a.kind == ack.Progress:
		handling = conn.Perishable
	}
	return acker.pacer.link.send(frame{t.subject, *a}, now, handling)
}

func (acker *Acker) moveAckFloor(t *Ticket) {
	streamSeq := t.Metadata().StreamSeq
	if streamSeq < acker.ackFloor.load() && t.arrived > acker.ackFloorAt.load() {
		acker.ackFloor.clear() // The consumer has been reset, or the last ack was lost.
	}
	if streamSeq >= acker.ackFloor.load() {
		acker.ackFloor.raise(streamSeq)
		acker.ackFloorAt.raise(acker.clock.Now())
	}
}

// holdNak corrects a delayed NAK for BackOff, counts it as a waiting retry, and offers it to the pacer.
// It reports whether the pacer holds it. If not, the caller must send it.
func (acker *Acker) holdNak(t *Ticket, a *Ack, l *Limits, now clock.Instant) bool {
	lease := l.compensate(t, a)
	nak := heldAck{ticket: t, Ack: *a, latest: t.safeUntil(lease)}
	held := acker.pacer.holdNak(&nak, now)
	forServer := !held || !acker.pacer.mayTime(&nak)
	if forServer {
		acker.serverTimedUntil.raise(a.due)
	}
	acker.waiting.add(&nak, held, forServer, now)
	return held
}

// compensate sets the offset that corrects a delayed NAK for BackOff, and returns the delivery's lease.
// The server adds to the delay the difference between this delivery's lease and the first delivery's,
// so the offset subtracts that difference.
func (l *Limits) compensate(t *Ticket, a *Ack) time.Duration {
	lease := l.lease(t)
	a.offset = l.Leases[0] - lease
	return lease
}

// holdAck offers a plain ack to the pacer, and reports whether the pacer holds it. Acks are held for a
// burst only while they would disturb the server's search for due retries: the consumer has many
// unacked messages (see scanAbortThreshold), and some of our retries are left to the server's timer. A held
// ack keeps its MaxAckPending slot, so held acks may take only half of the free slots.
func (acker *Acker) holdAck(t *Ticket, a *Ack, l *Limits) bool {
	if l.MaxAckPending <= scanAbortThreshold || a.confirmID != 0 {
		return false
	}
	now := acker.clock.Now()
	waiting := acker.waiting.count(now)
	if now > acker.serverTimedUntil.load() || waiting < manyOwnRetries && l.AckPending <= scanAbortThreshold {
		return false
	}
	room := (l.MaxAckPending - max(waiting, l.AckPending)) / 2
	held := acker.pacer.holdAck(&heldAck{ticket: t, Ack: *a, latest: t.safeUntil(l.lease(t))}, now, room)
	if held && waiting > scanAbortThreshold {
		acker.pacer.endWithNak(&acker.waiting)
	}
	return held
}

// highest is an atomic maximum: the highest value passed to raise since the last clear, or 0.
type highest[T clock.Instant | uint64] struct{ value atomic.Uint64 }

func (h *highest[T]) load() T { return T(h.value.Load()) }

func (h *highest[T]) clear() { h.value.Store(0) }

func (h *highest[T]) raise(to T) {
	for old := h.value.Load(); to > T(old) && !h.value.CompareAndSwap(old, uint64(to)); {
		old = h.value.Load()
	}
}
