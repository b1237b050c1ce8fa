package jetstream

import (
	"context"
	"fmt"

	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/receive"
)

// Receiver is an open flow of messages from a consumer, for a caller that wants to
// take them at its own pace. It lasts through reconnects and leader changes, and
// renews the leases of the messages that it buffers. It is safe for many goroutines.
//
// A drain of the connection waits until the receiver is closed.
type Receiver receive.Receiver

func (r *Receiver) inner() *receive.Receiver { return (*receive.Receiver)(r) }

// Receiver starts to receive from a pull consumer. Without MaxMessages it asks the
// server only for what a waiting call has room for. The caller closes it.
func (c *Consumer) Receiver(o *PullOptions) (*Receiver, error) {
	return c.newReceiver(o, false)
}

// newReceiver opens a receiver. A strict one ends with receive.ErrInterrupted whenever a delivery may
// have been missed.
func (c *Consumer) newReceiver(o *PullOptions, strict bool) (*Receiver, error) {
	if o == nil {
		o = &PullOptions{}
	}
	if err := c.checkPull(&o.Priority, o.MaxMessages < 0 || o.MaxBytes < 0 || o.Expiry < 0 || o.Heartbeat < 0); err != nil {
		return nil, err
	}
	r, err := c.source.Open(&receive.ReceiverConfig{
		Config:      pull.Config{MaxBytes: o.MaxBytes, Expiry: o.Expiry, Heartbeat: o.Heartbeat, Priority: pull.Priority(o.Priority)},
		MaxMessages: o.MaxMessages, Strict: strict, Renew: o.Renew,
	})
	return (*Receiver)(r), err
}

// SetPrefetch lets a receiver without MaxMessages keep n messages requested or buffered while no call
// waits. Messages that stay buffered for a whole lease are handed back, unless the consumer has a MaxDeliver.
func (r *Receiver) SetPrefetch(n int) { r.inner().SetPrefetch(n) }

// Next waits for a message. If ctx ends first, the receiver stays open. Once the receiver has stopped
// and its buffer is empty, every call fails: with ErrReceiverClosed after Close or a drain, and with
// the cause if the consumer is gone or the connection has closed.
func (r *Receiver) Next(ctx context.Context) (*Msg, error) {
	var one [1]*Msg
	_, err := r.NextBatch(ctx, one[:])
	return one[0], err
}

// NextBatch waits for one message, fills batch with as many as are there, and
// returns their count. It fails as Next does.
func (r *Receiver) NextBatch(ctx context.Context, batch []*Msg) (int, error) {
	if len(batch) == 0 {
		return 0, fmt.Errorf("%w: the batch slice is empty", ErrInvalidConfig)
	}
	return receive.NextBatch(ctx, r.inner(), batch, asMsg)
}

// Done returns a channel that is closed when the receiver has stopped pulling. It lets a caller notice
// that without calling Next. Buffered messages can still be taken.
func (r *Receiver) Done() <-chan struct{} { return r.inner().Done() }

// Err returns nil until Done is closed, and then the error with which Next fails.
func (r *Receiver) Err() error { return r.inner().Err() }

// StopPulling ends pulling, and returns the messages that were buffered or on their way, for
// the caller to handle or to hand back with Nak. Their leases are not renewed. The receiver
// must still be closed.
func (r *Receiver) StopPulling() []*Msg { return receive.StopPulling(r.inner(), asMsg) }

// Close ends pulling, and hands back the messages that were buffered or on their way,
// so that another client has them at once. It may be called again.
func (r *Receiver) Close() { r.inner().Close() }
