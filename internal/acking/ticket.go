package acking

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/msg"
)

// Package jetstream documents these errors.
var (
	ErrNoAckSubject = errors.New("jetstream: the message has no reply subject to ack")
	ErrAckNone      = errors.New("jetstream: a consumer with AckNone takes no NAK")
)

// Ticket is the right to ack one delivery, and the lease that comes with it. The zero
// value belongs to no delivery, and refuses every ack. It is safe for many goroutines.
type Ticket struct {
	subject    string
	acker      *Acker
	gate       Gate
	arrived    clock.Instant
	renewed    atomic.Int64 // The clock.Instant of the last progress ack, or 0.
	guard      guard
	confirming atomic.Int32 // The calls that wait for a confirmation.
}

// Gate can hold back the final ack of a delivery. It reports whether it has taken the ack, which it
// must then pass to [Ticket.Resume] or drop.
type Gate func(t *Ticket, a Ack) bool

// SetGate sets the gate that sees the delivery's final ack. Call it before the delivery is shared with
// another goroutine.
func (t *Ticket) SetGate(g Gate) { t.gate = g }

// Subject returns the subject of the acks.
func (t *Ticket) Subject() string { return t.subject }

// Acker returns the Acker that issued the ticket, or nil for the zero Ticket.
func (t *Ticket) Acker() *Acker { return t.acker }

// Metadata parses the ack subject. The result is zero for a message that no consumer delivered.
func (t *Ticket) Metadata() msg.Metadata {
	metadata, _ := msg.ParseMetadata(t.subject)
	return metadata
}

// Arrived returns when the delivery was read from the link.
func (t *Ticket) Arrived() clock.Instant { return t.arrived }

// Acked reports whether a final ack has been queued.
func (t *Ticket) Acked() bool { return t.guard.acked() }

// Naked reports whether the final ack that has been queued is a NAK.
func (t *Ticket) Naked() bool { return t.guard.state.Load()&nakSent != 0 }

// Finished reports whether the delivery needs no more attention. That is so if it was abandoned or a
// final ack was tried, and no call waits for a confirmation. Under AckAll it is also so once a later
// message has been acked.
func (t *Ticket) Finished() bool {
	if t.guard.finished() {
		return t.confirming.Load() == 0
	}
	return t.arrived <= t.acker.ackFloorAt.load() && t.Metadata().StreamSeq <= t.acker.ackFloor.load()
}

// Abandon makes every later ack fail with [ack.ErrLeaseLost].
func (t *Ticket) Abandon() { t.guard.revoke() }

// Undo marks a delivery that its consumer has forgotten, as it does in a reset. The server sends the
// message again as a first delivery. Like Abandon, Undo makes later acks fail. It also ends the lease,
// and any wait for a confirmation.
func (t *Ticket) Undo() { t.guard.undo() }

// Undone reports whether Undo has been called, by the holder or by a confirmed ack that found the
// consumer reset.
func (t *Ticket) Undone() bool { return t.guard.isUndone() }

// Send queues an ack without waiting for the server. delayMs applies only to a NAK, and reason only to
// a TERM.
func (t *Ticket) Send(kind ack.Kind, delayMs int64, reason string) error {
	a, now := t.newAck(kind, delayMs, reason)
	if err := t.queue(&a, now); err != nil || kind != ack.Progress {
		return err
	}
	t.guard.doubt()
	t.extendLease(t.acker.clock.Now())
	return nil
}

// SendProgress sends a progress ack whose confirmation goes to the request confirmID. It does not
// extend the lease; [Ticket.ConfirmLease] does that when the confirmation arrives.
func (t *Ticket) SendProgress(confirmID uint64) error {
	return t.queue(&Ack{kind: ack.Progress, confirmID: confirmID}, 0)
}

// Resume sends an ack that the gate has held.
func (t *Ticket) Resume(a *Ack) error { return t.acker.send(t, a, t.acker.clock.Now()) }

// newAck builds an ack. For a delayed NAK it also returns the current time, from which the delay
// counts. For any other ack it saves reading the clock, and returns 0.
func (t *Ticket) newAck(kind ack.Kind, delayMs int64, reason string) (a Ack, now clock.Instant) {
	a = Ack{kind: kind, reason: reason}
	if delay := ack.Clamp(delayMs); kind == ack.Nak && delay > 0 && t.acker != nil {
		now = t.acker.clock.Now()
		if a.due = now.Add(delay); delay == ack.MaxDelay {
			a.due = clock.Never
		}
	}
	return a, now
}

func (t *Ticket) queue(a *Ack, now clock.Instant) error {
	if t.subject == "" {
		return ErrNoAckSubject
	}
	return t.guard.do(a.kind, func() error { return t.forward(a, now) })
}

// forward passes an ack that the guard has let through to the gate, or else to the Acker.
func (t *Ticket) forward(a *Ack, now clock.Instant) error {
	if t.gate != nil && a.kind.Final() && !t.Stale() && t.gate(t, *a) {
		return nil
	}
	return t.acker.send(t, a, now)
}

// Lease returns when the lease began, at the arrival or the last progress ack, and its length.
func (t *Ticket) Lease() (start clock.Instant, length time.Duration) {
	return t.leasedAt(), t.acker.Limits().lease(t)
}

func (t *Ticket) leasedAt() clock.Instant { return max(t.arrived, clock.Instant(t.renewed.Load())) }

// ConfirmLease extends the lease, now that the server has confirmed a progress ack that was sent at the
// given instant. The server also confirms a progress ack that came after the lease had ended, and so
// renewed another client's delivery. So a late confirmation marks the lease as doubtful.
func (t *Ticket) ConfirmLease(sent clock.Instant) {
	if t.acker.clock.Now() > t.safeUntil(t.acker.Limits().lease(t)) {
		t.guard.doubt()
	}
	t.extendLease(sent)
}

// doubtfulTime returns by how much progress acks have extended the lease, if any of them may have come
// too late. Otherwise it returns 0.
func (t *Ticket) doubtfulTime() time.Duration {
	if leasedAt := t.leasedAt(); t.guard.inDoubt() {
		return leasedAt.Sub(t.arrived)
	}
	return 0
}

// extendLease moves the start of the lease forward to the given instant.
func (t *Ticket) extendLease(from clock.Instant) {
	if from > t.leasedAt() {
		t.renewed.Store(int64(from))
	}
}

// safeUntil returns the end of the lease, less a margin for the time that the delivery and its ack
// spend on the network. The margin is a quarter of the lease, and at most a second.
func (t *Ticket) safeUntil(lease time.Duration) clock.Instant {
	return t.leasedAt().Add(lease - min(lease/4, time.Second))
}

// Stale reports whether the delivery came from a consumer that has since been deleted. If a new
// consumer has the same name, the ack would act on one of its messages.
func (t *Ticket) Stale() bool { return t.arrived <= t.acker.deletedAt.load() }

// Lapsed reports whether the server may have given the message to another client.
func (t *Ticket) Lapsed() bool {
	start, length := t.Lease()
	return t.acker.clock.Now().Sub(start) >= length || t.Stale() || t.Undone()
}

// ComesBack reports whether the server would deliver the message again.
func (t *Ticket) ComesBack() bool {
	return t.subject != "" && (t.acker.Limits().comesBack(t) || t.Undone())
}
