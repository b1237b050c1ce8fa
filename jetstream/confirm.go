package jetstream

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/ack"
)

// AckConfirmed is like Ack, but waits until the server has handled the ack.
//
// Every confirmed ack is retried through a leader change until ctx ends, or for [Config.Timeout] if ctx
// has no deadline. After an error the message counts as not acked, so another final ack may be sent.
// Progress acks stay refused, because the unconfirmed ack may still reach the server.
//
// If the consumer has been reset to a point before the message, the server delivers the message again.
// The call then fails with [ack.ErrLeaseLost], and so does every later ack of this delivery.
func (m *Msg) AckConfirmed(ctx context.Context) error { return m.confirm(ctx, ack.Ack, 0, "") }

// NakConfirmed is like Nak, but waits for the server. See [Msg.AckConfirmed].
func (m *Msg) NakConfirmed(ctx context.Context) error { return m.confirm(ctx, ack.Nak, 0, "") }

// NakWithDelayConfirmed is like NakWithDelay, but waits until the NAK has gone out in its burst and the
// server has handled it. The server gets the exact delay and times it, and may still lose it in a
// crash. See [Msg.AckConfirmed].
func (m *Msg) NakWithDelayConfirmed(ctx context.Context, d time.Duration) error {
	return m.confirm(ctx, ack.Nak, ack.Millis(d), "")
}

// TermConfirmed is like TermWithReason, but waits for the server. The reason may be empty. See
// [Msg.AckConfirmed].
func (m *Msg) TermConfirmed(ctx context.Context, reason string) error {
	return m.confirm(ctx, ack.Term, 0, reason)
}

// InProgressConfirmed is like InProgress, but waits for the server. See [Msg.AckConfirmed].
func (m *Msg) InProgressConfirmed(ctx context.Context) error {
	return m.confirm(ctx, ack.Progress, 0, "")
}

func (m *Msg) confirm(ctx context.Context, kind ack.Kind, delayMs int64, reason string) error {
	return m.delivery().Confirm(ctx, kind, delayMs, reason)
}
