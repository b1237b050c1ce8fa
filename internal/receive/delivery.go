// Package receive is a flow of deliveries from one consumer: the inbox, the buffer, the
// renewal of leases, the hand-back of what is not wanted, and the size of the prefetch.
// Fetch, the loops, push and ordered consumers and the worker all receive through it.
//
// jetstream.Msg is defined as [Delivery], and jetstream.Receiver as [Receiver], so the
// packages that are built on jetstream reach this one by a pointer conversion.
package receive

import (
	"errors"
	"sync/atomic"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/msg"
)

// Package jetstream documents these errors.
var (
	ErrNoAckSubject = errors.New("jetstream: the message has no reply subject to ack")
	ErrAckNone      = errors.New("jetstream: a consumer with AckNone takes no NAK")
	ErrClosed       = errors.New("jetstream: the receiver is closed")
)

// Delivery is one delivery of a stored message. It is safe for many goroutines.
type Delivery struct {
	subject, reply, header string
	data                   []byte

	acker   *Acker
	view    *view
	gate    *identityGate // nil unless a Flow has brought it.
	arrived clock.Instant
	renewed atomic.Int64 // The clock.Instant of the last progress ack, or 0.
	renewal atomic.Pointer[renewal]
	guard   acking.Guard
}

// view makes a Delivery stand for another.
type view struct {
	original *Delivery
	header   msg.Header
	metadata msg.Metadata
}

// Subject returns the subject that the message was published to.
func (d *Delivery) Subject() string { return d.subject }

// Reply returns the subject of the acks.
func (d *Delivery) Reply() string { return d.reply }

// Data returns the payload.
func (d *Delivery) Data() []byte { return d.data }

// Header returns the header.
func (d *Delivery) Header() msg.Header {
	if d.view != nil {
		return d.view.header
	}
	return msg.ParseHeader(d.header)
}

// Metadata is zero for a message that no consumer delivered.
func (d *Delivery) Metadata() msg.Metadata {
	if d.view != nil {
		return d.view.metadata
	}
	metadata, _ := msg.ParseMetadata(d.reply)
	return metadata
}

// Size returns what the server counts against a pull's byte limit.
func (d *Delivery) Size() int { return len(d.subject) + len(d.reply) + len(d.header) + len(d.data) }

// Arrived returns when the delivery was read from the link.
func (d *Delivery) Arrived() clock.Instant { return d.arrived }

// With returns the same delivery with another content and metadata.
func (d *Delivery) With(content *msg.Msg, metadata msg.Metadata) *Delivery {
	return &Delivery{
		subject: content.Subject, reply: d.reply, data: content.Data,
		view: &view{original: d.original(), header: content.Header, metadata: metadata},
	}
}

// original returns the Delivery that holds the guard and the lease.
func (d *Delivery) original() *Delivery {
	if d.view != nil {
		return d.view.original
	}
	return d
}

// Acked reports whether a final ack has been queued.
func (d *Delivery) Acked() bool { return d.original().guard.Acked() }

// Abandon makes every later ack fail with [ack.ErrLeaseLost].
func (d *Delivery) Abandon() { d.original().guard.Revoke() }

// Send is the one way out for the plain acks: clamp, guard, compensate, pace.
func (d *Delivery) Send(kind ack.Kind, delayMs int64) error {
	d = d.original()
	a := d.newAck(kind, delayMs)
	if err := d.queueAck(&a); err != nil || kind != ack.Progress {
		return err
	}
	d.extendLease(d.acker.clock.Now())
	return nil
}

// Term sends a TERM with a reason.
func (d *Delivery) Term(reason string) error {
	return d.original().queueAck(&outgoingAck{kind: ack.Term, reason: reason})
}

func (d *Delivery) newAck(kind ack.Kind, delayMs int64) outgoingAck {
	a := outgoingAck{kind: kind}
	if delay := ack.Clamp(delayMs); kind == ack.Nak && delay > 0 && d.acker != nil {
		a.asked = d.acker.clock.Now()
		if a.due = a.asked.Add(delay); delay == ack.MaxDelay {
			a.due = clock.Never
		}
	}
	return a
}

func (d *Delivery) queueAck(a *outgoingAck) error {
	if d.reply == "" {
		return ErrNoAckSubject
	}
	return d.guard.Do(a.kind, func() error { return d.acker.send(d, a) })
}
