package acking

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wait"
)

// ConfirmSilence is how long a confirmation may take before the ack is sent again. A leader that steps
// down may never answer.
const ConfirmSilence = 2 * time.Second

// Confirm sends an ack and waits until the server has handled it.
func (t *Ticket) Confirm(ctx context.Context, kind ack.Kind, delayMs int64, reason string) error {
	return t.ConfirmInTurn(ctx, kind, delayMs, reason, nil)
}

// ConfirmInTurn is like Confirm, but calls queued, if it is not nil, each time that the ack has been
// queued and the wait for the server begins.
func (t *Ticket) ConfirmInTurn(ctx context.Context, kind ack.Kind, delayMs int64, reason string, queued func()) error {
	if t.subject == "" {
		return ErrNoAckSubject
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	c := confirmation{ticket: t, queued: queued}
	c.ack, c.asked = t.newAck(kind, delayMs, reason)
	if !t.acker.Limits().TakesAcks() {
		return t.queue(&c.ack, c.asked)
	}
	t.confirming.Add(1)
	defer t.confirming.Add(-1)
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.acker.timeout)
		defer cancel()
	}

	began := t.acker.clock.Now()
	run := c.run
	if t.acker.relay != nil {
		run = c.runRelayed
	}
	err := run(ctx)
	switch {
	case err != nil && c.claimed:
		t.guard.retract()
	case err == nil && kind == ack.Progress:
		t.ConfirmLease(began)
	}
	return err
}

// confirmation is the state of one confirmed ack across its tries.
type confirmation struct {
	ticket  *Ticket
	ack     Ack
	asked   clock.Instant // From when a NAK's delay is counted.
	claimed bool          // An earlier try has passed the guard, so later tries bypass it.
	queued  func()
}

func (c *confirmation) run(ctx context.Context) error {
	pauses := ack.Exponential{Base: 20 * time.Millisecond, Max: 500 * time.Millisecond, Jitter: 0.5}
	for try := 1; ; try++ {
		err := c.try(ctx)
		noResponders := errors.Is(err, conn.ErrNoResponders)
		unknown := errors.Is(err, conn.ErrDisconnected) || errors.Is(err, context.DeadlineExceeded)
		if !noResponders && !unknown {
			return err
		}
		if ctx.Err() != nil || unknown && !c.repeatableFor(0) {
			return fmt.Errorf("jetstream: %v was not confirmed: %w", c.ack.kind, err)
		}
		if !errors.Is(err, conn.ErrDisconnected) {
			if err := c.explainSilence(ctx, unknown); err != nil {
				return err
			}
		}
		if wait.Sleep(ctx, pauses.Delay(ack.Attempt{N: try})) != nil {
			return fmt.Errorf("jetstream: %v was not confirmed: %w: %w", c.ack.kind, ctx.Err(), err)
		}
	}
}

var errUndone = fmt.Errorf("%w: the consumer has been reset, and delivers the message again", ack.ErrLeaseLost)

// explainSilence looks for the reason why an ack was not confirmed, by reading the consumer's info. It
// returns an error if another try is useless: the consumer is gone, or has been reset to before the
// message. listens says that the ack had no answer, as opposed to "no responders". That is how a
// consumer treats the ack of a message that it has forgotten in a reset.
func (c *confirmation) explainSilence(ctx context.Context, listens bool) error {
	t, before := c.ticket, c.ticket.acker.Limits()
	if gone := t.acker.consumer.ConfirmGone(ctx); gone != nil {
		return gone
	}
	if l := t.acker.Limits(); listens && l != before && l.NextSeq != 0 && t.Metadata().StreamSeq >= l.NextSeq {
		t.Undo()
	}
	if t.Undone() {
		return errUndone
	}
	return nil
}

func (c *confirmation) try(ctx context.Context) error {
	t, a, acker := c.ticket, &c.ack, c.ticket.acker
	call := acker.engine.NewCall()
	var err error
	if a.confirmID, err = acker.engine.Expect(t.subject, call); err != nil {
		return err
	}
	if c.claimed {
		err = t.forward(a, acker.clock.Now()) // What is sent is what remains of the delay.
	} else {
		err = t.queue(a, c.asked)
		c.claimed = err == nil && a.kind.Final()
	}
	if err != nil {
		acker.engine.Forget(a.confirmID)
		return err
	}
	if c.queued != nil {
		c.queued()
	}
	var silence time.Duration
	if c.repeatableFor(2 * ConfirmSilence) {
		silence = ConfirmSilence
	}
	_, err = call.Wait(ctx, acker.engine, a.confirmID, silence)
	return err
}

// repeatableFor reports whether it will still be safe, d from now, to repeat an ack that may already
// have arrived. Only a NAK has such a limit: once the first NAK has brought the message back, a second
// would cut the new delivery short.
func (c *confirmation) repeatableFor(d time.Duration) bool {
	return c.ack.kind != ack.Nak || c.ticket.acker.clock.Now().Add(d) < c.ack.due
}

// runRelayed confirms the ack through another client. It tries once, and is not paced.
func (c *confirmation) runRelayed(ctx context.Context) error {
	t, a, relay := c.ticket, &c.ack, c.ticket.acker.relay
	switch {
	case relay.request == nil:
		return fmt.Errorf("%w: a confirmed ack needs BridgeConfig.Request", conn.ErrInvalidConfig)
	case relay.closed.Load():
		return conn.ErrClosed
	}
	t.acker.Limits().compensate(t, a)
	request := func() error { return relay.request(ctx, t.subject, a.appendBody(nil, c.asked)) }
	if a.kind == ack.Progress {
		return t.guard.do(a.kind, request) // Under the guard, so that no NAK overtakes it.
	}
	if err := t.guard.do(a.kind, func() error { return nil }); err != nil {
		return err
	}
	c.claimed = true
	return request()
}
