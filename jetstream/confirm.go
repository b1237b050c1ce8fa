package jetstream

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/ack"
)

// AckConfirmed is Ack that waits until the server has handled the ack.
//
// Like every confirmed form, it tries again through a leader change for as long as
// ctx lasts, or Config.Timeout if that has no deadline. After an error the message
// counts as not acked and takes another final ack, but no more progress acks: the
// first may yet arrive. If the consumer has been reset to before the message, which then
// comes again, it fails with [ack.ErrLeaseLost] and takes no other ack.
func (m *Msg) AckConfirmed(ctx context.Context) error { return m.confirm(ctx, ack.Ack, 0, "") }

// NakConfirmed is Nak that waits for the server. See [Msg.AckConfirmed].
func (m *Msg) NakConfirmed(ctx context.Context) error { return m.confirm(ctx, ack.Nak, 0, "") }

// NakWithDelayConfirmed is NakWithDelay that waits for its burst and then for the
// server, whose timer gets the exact delay. The server may still lose that if it crashes.
// See [Msg.AckConfirmed].
func (m *Msg) NakWithDelayConfirmed(ctx context.Context, d time.Duration) error {
	return m.confirm(ctx, ack.Nak, ack.Millis(d), "")
}

// TermConfirmed is TermWithReason that waits for the server. The reason may be
// empty. See [Msg.AckConfirmed].
func (m *Msg) TermConfirmed(ctx context.Context, reason string) error {
	return m.confirm(ctx, ack.Term, 0, reason)
}

// InProgressConfirmed is InProgress that waits for the server. See [Msg.AckConfirmed].
func (m *Msg) InProgressConfirmed(ctx context.Context) error {
	return m.confirm(ctx, ack.Progress, 0, "")
}

func (m *Msg) confirm(ctx context.Context, kind ack.Kind, delayMs int64, reason string) error {
	return m.delivery().Confirm(ctx, kind, delayMs, reason)
}
