package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/wait"
)

// confirmSilence is how long a confirmation may take before the ack is sent again.
// A leader that steps down can swallow one.
const confirmSilence = 2 * time.Second

// AckConfirmed is Ack that waits until the server has handled the ack.
//
// Like every confirmed form, it tries again through a leader change for as long as
// ctx lasts, or Config.Timeout if that has no deadline. After an error the message
// counts as not acked and takes another final ack, but no more progress acks: the
// first may yet arrive.
func (m *Msg) AckConfirmed(ctx context.Context) error { return m.confirm(ctx, ack.Ack, 0, "") }

// NakConfirmed is Nak that waits for the server. See [Msg.AckConfirmed].
func (m *Msg) NakConfirmed(ctx context.Context) error { return m.confirm(ctx, ack.Nak, 0, "") }

// NakWithDelayConfirmed is NakWithDelay that waits for its burst and then for the
// server. The server may still lose the delay if it crashes. See [Msg.AckConfirmed].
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
	if m = m.delivery(); m.reply == "" {
		return ErrNoAckSubject
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	c := confirmation{msg: m, answer: m.newAnswer(kind, delayMs)}
	c.answer.reason = reason
	if !m.source.terms.Load().takesAcks() {
		return m.queueAck(&c.answer)
	}

	began := m.source.clock.Now()
	run := c.run
	if m.source.bridge != nil {
		run = c.runBridged
	}
	err := run(ctx)
	switch {
	case err != nil && c.claimed:
		m.guard.Retract()
	case err == nil && kind == ack.Progress:
		m.setLeasedAt(began)
	}
	return err
}

// confirmation is the state of one confirmed ack across its tries.
type confirmation struct {
	msg     *Msg
	answer  answer
	claimed bool // The guard is closed on our behalf, so later tries go around it.
}

func (c *confirmation) run(ctx context.Context) error {
	consumer := c.msg.source.consumer
	ctx, cancel := consumer.client.bound(ctx)
	defer cancel()

	pauses := ack.Exponential{Base: 20 * time.Millisecond, Max: 500 * time.Millisecond, Jitter: 0.5}
	for try := 1; ; try++ {
		err := c.try(ctx)
		noResponders := errors.Is(err, reprise.ErrNoResponders)
		unknown := errors.Is(err, reprise.ErrDisconnected) || errors.Is(err, context.DeadlineExceeded)
		if !noResponders && !unknown {
			return err
		}
		if ctx.Err() != nil || unknown && !c.repeatableFor(0) {
			return fmt.Errorf("jetstream: %v was not confirmed: %w", c.answer.kind, err)
		}
		if !errors.Is(err, reprise.ErrDisconnected) {
			if gone := consumer.confirmGone(ctx); gone != nil {
				return gone
			}
		}
		if wait.Sleep(ctx, pauses.Delay(ack.Attempt{N: try})) != nil {
			return fmt.Errorf("jetstream: %v was not confirmed: %w: %w", c.answer.kind, ctx.Err(), err)
		}
	}
}

func (c *confirmation) try(ctx context.Context) error {
	m, a, s := c.msg, &c.answer, c.msg.source
	call := s.engine.NewCall()
	var err error
	if a.confirmID, err = s.engine.Expect(m.reply, call); err != nil {
		return err
	}
	if c.claimed {
		if a.due != 0 {
			a.asked = s.clock.Now() // What is sent is what remains of the delay.
		}
		err = s.send(m, a)
	} else {
		err = m.queueAck(a)
		c.claimed = err == nil && a.kind.Final()
	}
	if err != nil {
		s.engine.Forget(a.confirmID)
		return err
	}
	var silence time.Duration
	if c.repeatableFor(2 * confirmSilence) {
		silence = confirmSilence
	}
	_, err = call.Wait(ctx, s.engine, a.confirmID, silence)
	return err
}

// repeatableFor reports whether an ack that may have arrived can be sent again for
// some time yet. A second NAK is safe only until the first brings the message back.
func (c *confirmation) repeatableFor(d time.Duration) bool {
	return c.answer.kind != ack.Nak || c.msg.source.clock.Now().Add(d) < c.answer.due
}
