package conn

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/internal/slab"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// Call is a Waiter on which a goroutine can block.
type Call struct {
	outcome chan outcome
	timer   *time.Timer
}

type outcome struct {
	reply *msg.Msg
	err   error
}

// NewCall returns a Call for one request. Idle Calls are pooled for each connection and not globally,
// since a channel must not leave the testing/synctest bubble that made it.
func (c *Conn) NewCall() *Call {
	if call, ok := c.idleCalls.Get().(*Call); ok {
		return call
	}
	return &Call{outcome: make(chan outcome, 1)}
}

// Answer implements Waiter. The reply shares no memory with other messages, since callers often keep it.
func (w *Call) Answer(f *wire.Frame) {
	text, data := slab.Alone(f)
	w.outcome <- outcome{reply: fillMsg(new(msg.Msg), f, text, data)}
}

// Fail implements Waiter.
func (w *Call) Fail(err error) { w.outcome <- outcome{err: err} }

// Wait returns the outcome of request id, after which w must not be used. A
// timeout above zero ends the wait with context.DeadlineExceeded.
func (w *Call) Wait(ctx context.Context, c *Conn, id uint64, timeout time.Duration) (*msg.Msg, error) {
	defer c.idleCalls.Put(w)

	var expired <-chan time.Time
	if timeout > 0 {
		if w.timer == nil {
			w.timer = time.NewTimer(timeout)
		} else {
			w.timer.Reset(timeout)
		}
		defer w.timer.Stop()
		expired = w.timer.C
	}
	err := context.DeadlineExceeded
	select {
	case o := <-w.outcome:
		return o.reply, o.err
	case <-expired:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if c.Forget(id) {
		return nil, err
	}
	o := <-w.outcome
	return o.reply, o.err
}
