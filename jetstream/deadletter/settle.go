package deadletter

import (
	"context"
	"errors"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
)

// Settle is like [jetstream.Msg.Settle], but stores a dead letter before it gives up on a message.
// Use it in your own receive loop.
//
// If result is an [ack.Permanent] error, or any failure at the consumer's MaxDeliver, Settle stores
// a letter and only then sends the TERM. If the server does not confirm the letter, Settle sends a
// NAK with the policy's delay instead, and returns the error. For a message that would not be
// redelivered, it tries to store the letter even if ctx has ended.
func (q *Queue) Settle(ctx context.Context, m *jetstream.Msg, policy ack.Policy, result error) error {
	kind, _ := ack.Decide(ack.Schedule{}, ack.Attempt{Err: result})
	if kind == ack.Ack || m.Acked() {
		return m.Settle(policy, result)
	}
	switch comesBack := (*receive.Delivery)(m).ComesBack(); {
	case !comesBack:
		ctx = context.WithoutCancel(ctx)
	case kind == ack.Nak:
		return m.Settle(policy, result)
	}
	if err := q.Put(ctx, m, Failure{Err: result}); err != nil {
		return errors.Join(err, m.Settle(policy, err))
	}
	return m.TermWithReason(result.Error())
}
