package jetstream

import (
	"time"

	"github.com/reprise-go/reprise/internal/receive"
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
type Msg receive.Delivery

func (m *Msg) delivery() *receive.Delivery { return (*receive.Delivery)(m) }

func asMsg(d *receive.Delivery) *Msg { return (*Msg)(d) }

// Subject returns the subject that the message was published to.
func (m *Msg) Subject() string { return m.delivery().Subject() }

// Data returns the payload.
func (m *Msg) Data() []byte { return m.delivery().Data() }

// Header returns the header.
func (m *Msg) Header() msg.Header { return m.delivery().Header() }

// Metadata returns the message's place in its stream and its delivery count. It is
// zero for a message that no consumer delivered.
func (m *Msg) Metadata() msg.Metadata { return m.delivery().Metadata() }

// Acked reports whether a final ack has been queued.
func (m *Msg) Acked() bool { return m.delivery().Acked() }

// Lease returns the start and the length of the delivery's lease, the time for which the server waits
// for an ack. The start is the message's arrival or its last progress ack; the server started counting
// a moment sooner. The length is 0 if the consumer takes no acks.
func (m *Msg) Lease() (start time.Time, length time.Duration) { return m.delivery().Lease() }

// Abandon makes every later ack fail with [ack.ErrLeaseLost]. Call it when the lease has run out: the
// server may have delivered the message to another client, and would apply an ack to that delivery.
func (m *Msg) Abandon() { m.delivery().Abandon() }

// Clone returns a copy of the message's content that shares no memory with m. Use it for a message that
// is kept for long, since even a small received message can keep up to 16 KiB alive. The copy cannot be
// acked; ack m itself.
func (m *Msg) Clone() *msg.Msg {
	return (&msg.Msg{Subject: m.Subject(), Reply: m.delivery().Reply(), Header: m.Header(), Data: m.Data()}).Clone()
}

// With returns a Msg for the same delivery, but with another subject, header, payload and metadata. It
// is for middleware that unwraps or decodes messages. An ack of either Msg settles both.
func (m *Msg) With(content *msg.Msg, metadata msg.Metadata) *Msg {
	return asMsg(m.delivery().With(content, metadata))
}
