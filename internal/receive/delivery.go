// Package receive takes deliveries from a consumer. It subscribes to an inbox, sends pulls, buffers
// what arrives, renews leases, and hands back the messages that are not wanted. Fetch, the loops, push
// and ordered consumers and the worker all receive through it.
//
// Its main types are:
//   - [Source], the state that everything that receives through one consumer handle shares;
//   - session, one inbox with its buffer and its pull.Machine;
//   - [Receiver] and [Flow], which wrap a session for a caller that waits for messages and for the
//     worker;
//   - [Delivery], one message with the right to ack it.
//
// To hand a message back is to NAK it unhandled. To fence an inbox is to unsubscribe and then wait for
// a PONG, after which nothing more can arrive on it.
//
// jetstream.Msg is defined as [Delivery], and jetstream.Receiver as [Receiver], so the packages that
// are built on jetstream reach this one by a pointer conversion.
package receive

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/msg"
)

// ErrClosed is documented in package jetstream.
var ErrClosed = errors.New("jetstream: the receiver is closed")

// Delivery is one delivery of a stored message. It is safe for many goroutines.
type Delivery struct {
	subject, header string
	data            []byte

	view    *view
	ticket  acking.Ticket
	renewal atomic.Pointer[renewal]
}

// view is set in a Delivery that was made by With or WithIntent. Such a Delivery has a content of its
// own, and shares the ticket of the original.
type view struct {
	original *Delivery
	header   msg.Header
	metadata msg.Metadata
	intent   *Intent
}

// Subject returns the subject that the message was published to.
func (d *Delivery) Subject() string { return d.subject }

// Reply returns the subject of the acks.
func (d *Delivery) Reply() string { return d.original().ticket.Subject() }

// Data returns the payload.
func (d *Delivery) Data() []byte { return d.data }

// Header returns the header.
func (d *Delivery) Header() msg.Header {
	if d.view != nil {
		return d.view.header
	}
	return msg.ParseHeader(d.header)
}

// Metadata returns the delivery's metadata, which is zero for a message that no consumer delivered.
func (d *Delivery) Metadata() msg.Metadata {
	if d.view != nil {
		return d.view.metadata
	}
	return d.ticket.Metadata()
}

// Size returns what the server counts against a pull's byte limit.
func (d *Delivery) Size() int {
	return len(d.subject) + len(d.ticket.Subject()) + len(d.header) + len(d.data)
}

// Arrived returns when the delivery was read from the link.
func (d *Delivery) Arrived() clock.Instant { return d.ticket.Arrived() }

// With returns a view of the delivery that has another content and metadata, and shares its acks.
func (d *Delivery) With(content *msg.Msg, metadata msg.Metadata) *Delivery {
	return &Delivery{
		subject: content.Subject, data: content.Data,
		view: &view{original: d.original(), header: content.Header, metadata: metadata, intent: d.intent()},
	}
}

// original returns the Delivery that holds the ticket.
func (d *Delivery) original() *Delivery {
	if d.view != nil {
		return d.view.original
	}
	return d
}

// Acked reports whether a final ack has been queued.
func (d *Delivery) Acked() bool {
	if i := d.intent(); i != nil {
		return i.final.Load() != nil
	}
	return d.original().ticket.Acked()
}

// Naked reports whether the final ack that has gone to the server is a NAK.
func (d *Delivery) Naked() bool { return d.original().ticket.Naked() }

// Abandon makes every later ack fail with [ack.ErrLeaseLost].
func (d *Delivery) Abandon() { d.original().ticket.Abandon() }

// Undo marks a delivery that the consumer has forgotten in a reset. Like Abandon it makes later acks
// fail, and it also ends the lease.
func (d *Delivery) Undo() { d.original().ticket.Undo() }

// Undone reports whether the consumer is known to have forgotten the delivery.
func (d *Delivery) Undone() bool { return d.original().ticket.Undone() }

// Send queues an ack without waiting for the server.
func (d *Delivery) Send(kind ack.Kind, delayMs int64) error { return d.send(kind, delayMs, "") }

// Term queues a TERM with a reason.
func (d *Delivery) Term(reason string) error { return d.send(ack.Term, 0, reason) }

func (d *Delivery) send(kind ack.Kind, delayMs int64, reason string) error {
	if i := d.intent(); i != nil {
		return i.take(kind, delayMs, reason)
	}
	return d.original().ticket.Send(kind, delayMs, reason)
}

// Confirm sends an ack and waits until the server has handled it.
func (d *Delivery) Confirm(ctx context.Context, kind ack.Kind, delayMs int64, reason string) error {
	if i := d.intent(); i != nil {
		return i.take(kind, delayMs, reason)
	}
	return d.original().ticket.Confirm(ctx, kind, delayMs, reason)
}

// ConfirmInTurn is like Confirm for an Ack or a Term of an original delivery, not of a view. It calls
// queued, if that is not nil, each time that the ack has been queued. A caller can thus send acks in
// order, and wait for their confirmations together.
func (d *Delivery) ConfirmInTurn(ctx context.Context, kind ack.Kind, reason string, queued func()) error {
	return d.ticket.ConfirmInTurn(ctx, kind, 0, reason, queued)
}

// Wrap returns a Delivery for a message that another client has received. Its lease counts from now.
// header is a whole header block, or empty.
func Wrap(s *acking.Acker, subject, reply, header string, data []byte) *Delivery {
	d := &Delivery{subject: subject, header: header, data: data}
	s.IssueNow(&d.ticket, reply)
	return d
}
