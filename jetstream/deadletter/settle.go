package deadletter

import (
	"context"
	"errors"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
)

// Settle is [jetstream.Msg.Settle] that keeps what it gives up, for a loop of your own. If the result
// is an [ack.Permanent] error, or a failure at the consumer's MaxDeliver, it stores a letter and
// only then sends the TERM. If the letter is not confirmed, it NAKs with the policy's delay
// instead, and returns the reason. The letter of a message that would not come back is
// tried even if ctx has ended.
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
