package jetstream

import (
	"context"
	"fmt"

	"github.com/reprise-go/reprise/internal/pull"
)

// Receiver is an open flow of messages from a consumer, for a caller that wants to
// take them at its own pace. It lasts through reconnects and leader changes, and
// renews the leases of the messages that it buffers. It is safe for many goroutines.
//
// A drain of the connection waits until the receiver is closed.
type Receiver struct {
	session *session

	// The session's lock guards these.
	ahead  int // What may be requested or buffered while nobody waits.
	fixed  bool
	demand int // What the callers who wait have room for.
}

// Receiver starts to receive from a pull consumer. Without MaxMessages it asks the
// server only for what a waiting call has room for. The caller closes it.
func (c *Consumer) Receiver(o *PullOptions) (*Receiver, error) {
	return c.newReceiver(o, false)
}

// newReceiver with strict set ends with errInterrupted wherever a delivery may have been missed.
func (c *Consumer) newReceiver(o *PullOptions, strict bool) (*Receiver, error) {
	if o == nil {
		o = &PullOptions{}
	}
	if err := c.checkPull(&o.Priority, o.MaxMessages < 0 || o.MaxBytes < 0 || o.Expiry < 0 || o.Heartbeat < 0); err != nil {
		return nil, err
	}
	s, err := newLockedSession(c)
	if err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	now := s.clock.Now()
	s.start(&pull.Config{MaxBytes: o.MaxBytes, Expiry: o.Expiry, Heartbeat: o.Heartbeat, Priority: pull.Priority(o.Priority)}, now)
	s.strict, s.leases.guessed = strict, o.MaxMessages == 0

	r := &Receiver{session: s, ahead: o.MaxMessages, fixed: o.MaxMessages > 0}
	r.applyLimit()
	s.pump(now)
	return r, nil
}

// SetPrefetch lets a receiver without MaxMessages keep n messages requested or
// buffered while no call waits. Those that it buffers for a whole lease are handed
// back, unless the consumer has a MaxDeliver.
func (r *Receiver) SetPrefetch(n int) {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if !r.fixed {
		r.ahead = max(n, 0)
		if r.applyLimit(); s.machine.Hungry() {
			s.pump(s.clock.Now())
		}
	}
}

func (r *Receiver) applyLimit() {
	limit := r.ahead
	if !r.fixed {
		limit = max(limit, r.demand)
	}
	r.session.machine.SetLimit(limit)
}

// Next waits for a message. If ctx ends first, the receiver stays open. It fails for
// good, once the buffer is empty, with ErrReceiverClosed after Close or a drain, and
// with the cause when the consumer is gone or the connection closes.
func (r *Receiver) Next(ctx context.Context) (*Msg, error) {
	var one [1]*Msg
	_, err := r.NextBatch(ctx, one[:])
	return one[0], err
}

// NextBatch waits for one message, fills batch with as many as are there, and
// returns their count. It fails as Next does.
func (r *Receiver) NextBatch(ctx context.Context, batch []*Msg) (int, error) {
	if len(batch) == 0 {
		return 0, fmt.Errorf("%w: the batch has no room", ErrInvalidConfig)
	}
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := r.await(ctx, len(batch)); err != nil {
		return 0, err
	}
	n := min(len(batch), s.buffer.Len())
	for i := range batch[:n] {
		batch[i] = s.pop()
	}
	if s.machine.Hungry() {
		s.pump(s.clock.Now())
	}
	s.nudge()
	return n, nil
}

// await gives up the session's lock until a message is buffered, asking for so many meanwhile.
func (r *Receiver) await(ctx context.Context, room int) error {
	s := r.session
	if err := ctx.Err(); err != nil || s.buffer.Len() > 0 {
		return err
	}
	r.demand += room
	defer func() {
		r.demand -= room
		r.applyLimit()
		s.nudge()
	}()
	for s.buffer.Len() == 0 {
		if s.over() {
			return s.err
		}
		r.applyLimit()
		s.pump(s.clock.Now())
		s.buffer.Shrink()
		if s.wait(ctx.Done()); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// Done returns a channel that is closed when the receiver pulls no more, for a caller
// that is too busy to wait in Next. What is buffered can still be taken.
func (r *Receiver) Done() <-chan struct{} {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == nil {
		if s.stopped = make(chan struct{}); s.err != nil {
			close(s.stopped)
		}
	}
	return s.stopped
}

// Err returns nil until Done is closed, and then the error with which Next fails.
func (r *Receiver) Err() error {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// StopPulling ends pulling, and returns the messages that were buffered or on their way, for
// the caller to handle or to hand back with Nak. The receiver must still be closed.
func (r *Receiver) StopPulling() []*Msg {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(ErrReceiverClosed)
	s.awaitFence()
	rest := make([]*Msg, s.buffer.Len())
	for i := range rest {
		rest[i] = s.pop()
	}
	return rest
}

// Close ends pulling, and hands back the messages that were buffered or on their way,
// so that another client has them at once. It may be called again.
func (r *Receiver) Close() {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(ErrReceiverClosed)
	if !s.released {
		s.awaitFence()
	}
	s.release()
}
