package jetstream

import (
	"context"
	"fmt"
)

// PublishAsync is like Publish, but returns a future in place of waiting for the ack. The caller may
// reuse data once it returns. After an error nothing is sent.
//
// The call waits only for room in the write buffer and in the window of [Config.MaxAsyncPending], and
// ctx bounds only that wait. A call that finds the window full continues once a quarter of the window
// is free.
//
// Every future gets a result:
//   - the ack, or the server's refusal;
//   - ErrNoStreamResponse (see [Config.RetryAsync]);
//   - a timeout after [Config.Timeout];
//   - [reprise.ErrDisconnected] if the link breaks first. The message may or may not be stored.
//
// Messages that are published while the link is down are sent on the next link.
func (c *Client) PublishAsync(ctx context.Context, subject string, data []byte, o *PublishOptions) (*PubFuture, error) {
	p, err := c.outgoing(ctx, subject, data, o)
	if err != nil {
		return nil, err
	}
	f, err := c.async.admit(ctx, p.BodySize())
	if err != nil {
		return nil, err
	}
	future := f.future
	if f.pub.Subject, f.retries = subject, 0; c.async.retry {
		f.keep(&p, c.retriesFor(o))
	}
	if err := f.send(ctx, &p); err != nil {
		c.async.finish(f, compactAck{}, nil)
		return nil, err
	}
	return future, nil
}

// WaitPublished waits until no message of PublishAsync awaits its ack. If any publishes have failed
// since the last call, it returns an error that gives their number and wraps the first failure.
func (c *Client) WaitPublished(ctx context.Context) error {
	p := &c.async
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.pending > 0 {
		if err := p.emptied.Wait(ctx, &p.mu); err != nil {
			return err
		}
	}
	failed, first := p.failed, p.firstFailure
	if p.failed, p.firstFailure = 0, nil; failed > 0 {
		return fmt.Errorf("jetstream: async publishes failed, %d in all: %w", failed, first)
	}
	return nil
}

// PubFuture is the result of one [Client.PublishAsync].
type PubFuture struct {
	publisher *asyncPublisher

	// The publisher's lock guards these until the future has ended.
	done chan struct{} // Made only for a caller who has to wait.
	ack  compactAck
	err  error
}

var alreadyDone = func() chan struct{} {
	ch := make(chan struct{})
	close(ch)
	return ch
}()

// Done is closed when the publish has its result.
func (f *PubFuture) Done() <-chan struct{} {
	f.publisher.mu.Lock()
	defer f.publisher.mu.Unlock()
	if f.ack.shared != nil || f.err != nil {
		return alreadyDone
	}
	if f.done == nil {
		f.done = make(chan struct{})
	}
	return f.done
}

// Wait returns the result, as Publish would. If ctx ends first, the publish goes on.
func (f *PubFuture) Wait(ctx context.Context) (PubAck, error) {
	if done := f.Done(); done != alreadyDone {
		select {
		case <-done:
		case <-ctx.Done():
			return PubAck{}, ctx.Err()
		}
	}
	return f.ack.expand(), f.err
}
