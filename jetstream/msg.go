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

// Lease returns the time for which the server leaves this delivery with its holder:
// when it began, at the arrival or the last progress ack, and how long it lasts. The
// server started counting a moment sooner. The length is 0 if the consumer takes no acks.
func (m *Msg) Lease() (start time.Time, length time.Duration) { return m.delivery().Lease() }

// Abandon makes every later ack fail with [ack.ErrLeaseLost]. It is for a holder
// whose lease has run out, since its ack would act on another's delivery.
func (m *Msg) Abandon() { m.delivery().Abandon() }

// Clone returns a copy of the content that shares no memory, for a long stay in a
// cache: a small message keeps up to 16 KiB alive. Acks go through m itself.
func (m *Msg) Clone() *msg.Msg {
	return (&msg.Msg{Subject: m.Subject(), Reply: m.delivery().Reply(), Header: m.Header(), Data: m.Data()}).Clone()
}

// With returns the same delivery with another subject, header, payload and metadata,
// as middleware needs that unwraps or decodes. An ack of either settles both.
func (m *Msg) With(content *msg.Msg, metadata msg.Metadata) *Msg {
	return asMsg(m.delivery().With(content, metadata))
}
