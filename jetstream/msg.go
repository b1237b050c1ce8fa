package jetstream

import (
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/msg"
)

// Msg is one delivery of a stored message. It belongs to the caller for as long as
// the caller likes, and is safe for many goroutines.
//
// One final ack settles it: Ack, Nak, a delayed NAK or Term. Any ack after that
// fails with [ack.ErrAlreadyAcked] and sends nothing. Acks never wait, and nil means
// that the ack is queued; each has a confirmed form that waits for the server.
//
// For the unit test of a handler, package jstest makes messages that record their acks.
type Msg struct {
	subject, reply, header string
	data                   []byte

	source  *source
	view    *view
	arrived clock.Instant
	renewed atomic.Int64 // The clock.Instant of the last progress ack, or 0.
	guard   acking.Guard
}

// view makes a Msg stand for another delivery.
type view struct {
	delivery *Msg
	header   msg.Header
	metadata msg.Metadata
}

// Subject returns the subject that the message was published to.
func (m *Msg) Subject() string { return m.subject }

// Data returns the payload.
func (m *Msg) Data() []byte { return m.data }

// Header returns the header.
func (m *Msg) Header() msg.Header {
	if m.view != nil {
		return m.view.header
	}
	return msg.ParseHeader(m.header)
}

// Metadata returns the message's place in its stream and its delivery count. It is
// zero for a message that no consumer delivered.
func (m *Msg) Metadata() msg.Metadata {
	if m.view != nil {
		return m.view.metadata
	}
	metadata, _ := msg.ParseMetadata(m.reply)
	return metadata
}

// Acked reports whether a final ack has been queued.
func (m *Msg) Acked() bool { return m.delivery().guard.Acked() }

// Lease returns the time for which the server leaves this delivery with its holder:
// when it began, at the arrival or the last progress ack, and how long it lasts. The
// server started counting a moment sooner. The length is 0 if the consumer takes no acks.
func (m *Msg) Lease() (start time.Time, length time.Duration) {
	if m = m.delivery(); m.source == nil {
		return time.Time{}, 0
	}
	return m.source.clock.Time(m.leasedAt()), m.source.terms.Load().lease(m)
}

// Abandon makes every later ack fail with [ack.ErrLeaseLost]. It is for a holder
// whose lease has run out, since its ack would act on another's delivery.
func (m *Msg) Abandon() { m.delivery().guard.Revoke() }

// Clone returns a copy of the content that shares no memory, for a long stay in a
// cache: a small message keeps up to 16 KiB alive. Acks go through m itself.
func (m *Msg) Clone() *msg.Msg {
	return (&msg.Msg{Subject: m.subject, Reply: m.reply, Header: m.Header(), Data: m.data}).Clone()
}

// With returns the same delivery with another subject, header, payload and metadata,
// as middleware needs that unwraps or decodes. An ack of either settles both.
func (m *Msg) With(content *msg.Msg, metadata msg.Metadata) *Msg {
	return &Msg{
		subject: content.Subject, reply: m.reply, data: content.Data,
		view: &view{delivery: m.delivery(), header: content.Header, metadata: metadata},
	}
}

// delivery returns the Msg that holds the guard and the lease.
func (m *Msg) delivery() *Msg {
	if m.view != nil {
		return m.view.delivery
	}
	return m
}

func (m *Msg) leasedAt() clock.Instant { return max(m.arrived, clock.Instant(m.renewed.Load())) }

func (m *Msg) setLeasedAt(at clock.Instant) { m.renewed.Store(int64(at)) }

// size is what the server counts against a pull's byte limit.
func (m *Msg) size() int { return len(m.subject) + len(m.reply) + len(m.header) + len(m.data) }
