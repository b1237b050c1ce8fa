package jetstream

import (
	"math"
	"time"

	"github.com/reprise-go/reprise/ack"
)

// Ack tells the server that the message is done.
func (m *Msg) Ack() error { return m.sendAck(ack.Ack, 0) }

// Nak asks for the message again at once.
func (m *Msg) Nak() error { return m.sendAck(ack.Nak, 0) }

// NakWithDelay asks for the message again after d, rounded up to whole milliseconds
// and counted from this call, whatever the consumer's BackOff. With zero or less it
// is Nak. The NAK waits for the connection's next burst, and the connection may keep the
// time itself; see NakPacing and ServerTimedNaks in reprise.Config.
func (m *Msg) NakWithDelay(d time.Duration) error { return m.sendAck(ack.Nak, ack.Millis(d)) }

// NakWithDelayMillis is NakWithDelay in milliseconds. A delay above [ack.MaxDelay] becomes that.
func (m *Msg) NakWithDelayMillis(ms int64) error { return m.sendAck(ack.Nak, ms) }

// Term gives the message up: it is not delivered again, and a work queue deletes it.
func (m *Msg) Term() error { return m.sendAck(ack.Term, 0) }

// TermWithReason is Term with a reason, which the server puts in its advisory. The
// reason is cut to one line of 1024 bytes.
func (m *Msg) TermWithReason(reason string) error { return m.delivery().Term(reason) }

// InProgress renews the lease. It is not final, and may be repeated. While there is
// no link it fails with reprise.ErrDisconnected.
func (m *Msg) InProgress() error { return m.sendAck(ack.Progress, 0) }

// Settle sends the ack that a handler's result calls for, as [ack.Decide] has it: Ack
// for nil, TermWithReason for an [ack.Permanent] error, and otherwise a NAK with the
// delay of [ack.RetryAfter] or of the policy. A nil policy means [ack.DefaultPolicy].
//
// A TERM keeps no copy of the message. The Settle of a deadletter.Queue stores one first.
func (m *Msg) Settle(policy ack.Policy, result error) error {
	if result == nil {
		return m.Ack()
	}
	attempt := ack.Attempt{N: int(min(max(m.Metadata().NumDelivered, 1), math.MaxInt)), Err: result}
	kind, delay := ack.Decide(policy, attempt)
	if kind == ack.Term {
		return m.TermWithReason(result.Error())
	}
	return m.NakWithDelay(delay)
}

// AutoAck turns a handler into a callback for Consume that settles each message by
// the handler's result, as [Msg.Settle] does, unless the handler has settled it. A
// message whose ack cannot be queued comes back when its lease ends.
func AutoAck(policy ack.Policy, handler func(*Msg) error) func(*Msg) {
	return func(m *Msg) { _ = m.Settle(policy, handler(m)) }
}

// sendAck is the one way out for the plain acks: clamp, guard, compensate, pace.
func (m *Msg) sendAck(kind ack.Kind, delayMs int64) error { return m.delivery().Send(kind, delayMs) }
