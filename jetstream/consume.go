package jetstream

import (
	"context"
	"fmt"
	"iter"

	"github.com/reprise-go/reprise/internal/receive"
)

// Consume calls fn for each message in turn, on the caller's goroutine, through
// reconnects and leader changes. It returns nil once ctx ends or the connection
// drains, and an error if the consumer is gone or the connection closes.
//
// When it stops, buffered messages are handed back. Messages that the server would not deliver again,
// because they are at MaxDeliver or the consumer has AckNone, are passed to fn before Consume returns.
func (c *Consumer) Consume(ctx context.Context, fn func(*Msg), o *PullOptions) error {
	if fn == nil {
		return errNoCallback
	}
	r, err := c.Receiver(o)
	if err != nil {
		return err
	}
	return r.Consume(ctx, fn)
}

var errNoCallback = fmt.Errorf("%w: Consume needs a function", ErrInvalidConfig)

// Messages is Consume as an iterator. An error that ends it is its last item.
// Breaking the loop hands all buffered messages back.
func (c *Consumer) Messages(ctx context.Context, o *PullOptions) iter.Seq2[*Msg, error] {
	return func(yield func(*Msg, error) bool) {
		r, err := c.Receiver(o)
		if err != nil {
			yield(nil, err)
			return
		}
		r.Messages(ctx)(yield)
	}
}

// Consume is [Consumer.Consume] on this receiver, which it closes.
func (r *Receiver) Consume(ctx context.Context, fn func(*Msg)) error {
	if fn == nil {
		r.Close()
		return errNoCallback
	}
	return r.inner().Loop(ctx, func(d *receive.Delivery) bool {
		fn(asMsg(d))
		return true
	})
}

// Messages is [Consumer.Messages] on this receiver, which it closes.
func (r *Receiver) Messages(ctx context.Context) iter.Seq2[*Msg, error] {
	return func(yield func(*Msg, error) bool) {
		if err := r.inner().Loop(ctx, func(d *receive.Delivery) bool { return yield(asMsg(d), nil) }); err != nil {
			yield(nil, err)
		}
	}
}
