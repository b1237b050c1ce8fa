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

// NakWithDelay asks for the message again after d. The delay is rounded up to whole milliseconds and
// counts from this call. The consumer's BackOff does not add to it. With a delay of zero or less,
// NakWithDelay is Nak.
//
// The connection sends delayed NAKs in bursts, and may time the delay itself; see
// [reprise.Config.NakPacing] and [reprise.Config.ServerTimedNaks].
func (m *Msg) NakWithDelay(d time.Duration) error { return m.sendAck(ack.Nak, ack.Millis(d)) }

// NakWithDelayMillis is NakWithDelay in milliseconds. A delay above [ack.MaxDelay] is cut to MaxDelay.
func (m *Msg) NakWithDelayMillis(ms int64) error { return m.sendAck(ack.Nak, ms) }

// Term gives the message up: it is not delivered again, and a work queue deletes it.
func (m *Msg) Term() error { return m.sendAck(ack.Term, 0) }

// TermWithReason is Term with a reason, which the server puts in its advisory. The
// reason is cut to one line of 1024 bytes.
func (m *Msg) TermWithReason(reason string) error { return m.delivery().Term(reason) }

// InProgress renews the lease, so that the server's wait for an ack starts again. It is not a final
// ack, and may be repeated. While the link is down it fails with [reprise.ErrDisconnected].
func (m *Msg) InProgress() error { return m.sendAck(ack.Progress, 0) }

// Settle sends the ack that a handler's result calls for, as [ack.Decide] chooses it:
//   - Ack for nil;
//   - TermWithReason for an [ack.Permanent] error;
//   - otherwise a NAK, with the delay of [ack.RetryAfter], of [ack.Snooze] or of the policy.
//
// A nil policy means [ack.DefaultPolicy]. A TERM keeps no copy of the message. To store a copy first,
// use the Settle method of a deadletter.Queue.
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

// sendAck queues an ack without waiting for the server. Package acking describes the steps that follow.
func (m *Msg) sendAck(kind ack.Kind, delayMs int64) error { return m.delivery().Send(kind, delayMs) }
