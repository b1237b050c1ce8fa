package receive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wait"
)

// confirmSilence is how long a confirmation may take before the ack is sent again.
// A leader that steps down can swallow one.
const confirmSilence = 2 * time.Second

// Confirm sends an ack and waits until the server has handled it.
func (d *Delivery) Confirm(ctx context.Context, kind ack.Kind, delayMs int64, reason string) error {
	if d = d.original(); d.reply == "" {
		return ErrNoAckSubject
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	c := confirmation{delivery: d, ack: d.newAck(kind, delayMs)}
	c.ack.reason = reason
	if !d.acker.limits.Load().takesAcks() {
		return d.queueAck(&c.ack)
	}

	began := d.acker.clock.Now()
	run := c.run
	if d.acker.relay != nil {
		run = c.runRelayed
	}
	err := run(ctx)
	switch {
	case err != nil && c.claimed:
		d.guard.Retract()
	case err == nil && kind == ack.Progress:
		d.extendLease(began)
	}
	return err
}

// confirmation is the state of one confirmed ack across its tries.
type confirmation struct {
	delivery *Delivery
	ack      outgoingAck
	claimed  bool // The guard is closed on our behalf, so later tries go around it.
}

func (c *confirmation) run(ctx context.Context) error {
	source := c.delivery.acker.source
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, source.timeout)
		defer cancel()
	}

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
			if gone := source.confirmGone(ctx); gone != nil {
				return gone
			}
		}
		if wait.Sleep(ctx, pauses.Delay(ack.Attempt{N: try})) != nil {
			return fmt.Errorf("jetstream: %v was not confirmed: %w: %w", c.ack.kind, ctx.Err(), err)
		}
	}
}

func (c *confirmation) try(ctx context.Context) error {
	d, a, s := c.delivery, &c.ack, c.delivery.acker
	call := s.engine.NewCall()
	var err error
	if a.confirmID, err = s.engine.Expect(d.reply, call); err != nil {
		return err
	}
	if c.claimed {
		if a.due != 0 {
			a.asked = s.clock.Now() // What is sent is what remains of the delay.
		}
		err = s.send(d, a)
	} else {
		err = d.queueAck(a)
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
	return c.ack.kind != ack.Nak || c.delivery.acker.clock.Now().Add(d) < c.ack.due
}

// runRelayed tries once, and is not paced.
func (c *confirmation) runRelayed(ctx context.Context) error {
	d, a, relay := c.delivery, &c.ack, c.delivery.acker.relay
	if err := relay.CanRequest(); err != nil {
		return err
	}
	body := d.acker.appendBody(nil, d, a)
	request := func() error { return relay.Request(ctx, d.reply, body) }
	if a.kind == ack.Progress {
		return d.guard.Do(a.kind, request) // Under the guard, so that no NAK overtakes it.
	}
	if err := d.guard.Do(a.kind, func() error { return nil }); err != nil {
		return err
	}
	c.claimed = true
	return request()
}
