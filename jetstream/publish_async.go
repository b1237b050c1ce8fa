package jetstream

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/internal/wire"
)

const (
	// maxAsyncBytes keeps the window within what a stream queues before it drops messages.
	maxAsyncBytes = 16 << 20
	// busyWindow is as many publishes in flight as keep the server busy while the next linger.
	busyWindow = 512
	// futuresPerSlab spreads one allocation over many publishes.
	futuresPerSlab = 32
)

// PublishAsync is Publish that does not wait for the ack. It waits only while
// Config.MaxAsyncPending messages await theirs, and ctx bounds that wait alone. The
// caller may reuse data once it returns. After an error nothing is sent.
//
// Every future ends: with the ack, with the server's refusal, with ErrNoStreamResponse
// (see Config.RetryAsync), or after Config.Timeout.
// When the link breaks, those that are open fail with reprise.ErrDisconnected, and may
// or may not be stored. Messages published while there is no link go out on the next.
func (c *Client) PublishAsync(ctx context.Context, subject string, data []byte, o *PublishOptions) (*PubFuture, error) {
	p, err := c.outgoing(subject, data, o)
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
		c.async.finish(f, PubAck{}, nil)
		return nil, err
	}
	return future, nil
}

// WaitPublished waits until no message of PublishAsync awaits its ack. If any has
// failed since the last call, it returns their count and the first one's error.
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
	ended bool
	done  chan struct{} // Made only for a caller who has to wait.
	ack   PubAck
	err   error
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
	if f.ended {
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
	return f.ack, f.err
}

// asyncPublisher is the window of a client's async publishes.
type asyncPublisher struct {
	client *Client
	window int
	retry  bool

	mu             sync.Mutex
	pending, bytes int
	futures        []PubFuture
	spare          []*flight
	oldest, newest *flight // Those that await an ack, which is also the order of their deadlines.
	alarm          clock.Alarm
	roomy, emptied wait.Signal
	failed         int
	firstFailure   error
}

func (p *asyncPublisher) init(c *Client, window int, retry bool) {
	p.client, p.window, p.retry = c, window, retry
	p.alarm = clock.NewAlarm(c.engine().Clock(), p.expire)
}

// admit waits for room in the window, and takes it.
func (p *asyncPublisher) admit(ctx context.Context, size int) (*flight, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.pending >= p.window || p.bytes >= maxAsyncBytes {
		if err := p.roomy.Wait(ctx, &p.mu); err != nil {
			return nil, fmt.Errorf("jetstream: %d async publishes await their ack: %w", p.pending, err)
		}
	}
	if len(p.spare) == 0 {
		p.spare = append(p.spare, &flight{publisher: p})
	}
	f := p.spare[len(p.spare)-1]
	p.spare = p.spare[:len(p.spare)-1]
	if len(p.futures) == 0 {
		p.futures = make([]PubFuture, futuresPerSlab)
	}
	f.future, p.futures = &p.futures[0], p.futures[1:]
	f.future.publisher, f.size = p, size
	if f.handling = conn.Lasting; p.pending >= busyWindow {
		f.handling = conn.Lingering
	}
	p.pending++
	p.bytes += size
	return f, nil
}

// finish ends a flight's future and frees its place.
func (p *asyncPublisher) finish(f *flight, ack PubAck, err error) {
	p.mu.Lock()
	p.unwatch(f)
	future := f.future
	future.ack, future.err, future.ended = ack, err, true
	if future.done != nil {
		close(future.done)
	}
	if err != nil {
		if p.failed++; p.failed == 1 {
			p.firstFailure = err
		}
	}
	p.pending--
	p.bytes -= f.size
	// Publishers are woken for a good share of the window, not for each ack.
	if p.pending <= p.window-p.window/4 && p.bytes <= maxAsyncBytes-maxAsyncBytes/4 {
		p.roomy.Broadcast()
	}
	if p.pending == 0 {
		p.emptied.Broadcast()
	}
	f.future = nil
	p.spare = append(p.spare, f)
	p.mu.Unlock()
}

// watch starts the timeout of a flight that has been sent as request id, unless
// it has been answered since the given turn began.
func (p *asyncPublisher) watch(f *flight, turn, id uint64) {
	deadline := p.client.engine().Clock().Now().Add(p.client.timeout)
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.turn != turn {
		return
	}
	f.id, f.deadline, f.older = id, deadline, p.newest
	if p.newest == nil {
		p.oldest = f
		p.alarm.Set(deadline)
	} else {
		p.newest.newer = f
	}
	p.newest = f
}

func (p *asyncPublisher) unwatch(f *flight) {
	if f.turn++; f.id == 0 {
		return
	}
	if f.older == nil {
		p.oldest = f.newer
	} else {
		f.older.newer = f.newer
	}
	if f.newer == nil {
		p.newest = f.older
	} else {
		f.newer.older = f.older
	}
	f.id, f.older, f.newer = 0, nil, nil
}

// expire is the alarm's function. It fails the flights whose time is up.
func (p *asyncPublisher) expire() {
	engine := p.client.engine()
	var late []*flight
	p.mu.Lock()
	p.alarm.Clear()
	now := engine.Clock().Now()
	for f := p.oldest; f != nil; f = f.newer {
		if f.deadline > now {
			p.alarm.Set(f.deadline)
			break
		}
		if engine.Forget(f.id) {
			late = append(late, f)
		}
	}
	// What is sent before the late ones are gone finds the list not empty, and sets no alarm.
	if p.oldest != nil {
		p.alarm.Set(now.Add(p.client.timeout))
	} else {
		p.spare = nil // The burst is over.
	}
	p.mu.Unlock()
	for _, f := range late {
		f.Fail(context.DeadlineExceeded)
	}
}

// flight is one async publish on its way. Flights are reused; futures are not.
type flight struct {
	publisher *asyncPublisher
	pub       wire.Pub // The subject, and with retries a copy of the rest.
	retries   int
	handling  conn.Handling

	// The publisher's lock guards these.
	future       *PubFuture
	size         int
	turn         uint64 // Counts the answers, so that a late watch can tell.
	id           uint64
	deadline     clock.Instant
	older, newer *flight
}

func (f *flight) keep(p *wire.Pub, retries int) {
	const small = 4 << 10
	data := f.pub.Data[:0]
	if cap(data) > max(small, 4*len(p.Data)) {
		data = nil
	}
	f.pub, f.retries = wire.Pub{Subject: p.Subject, Header: p.Header, Data: append(data, p.Data...)}, retries
}

// send queues the publish. Once that has succeeded, f may be another's at any moment.
func (f *flight) send(ctx context.Context, pub *wire.Pub) error {
	p, turn := f.publisher, f.turn
	id, err := p.client.engine().Ask(ctx, pub, f.handling, f)
	if err == nil {
		p.watch(f, turn, id)
	}
	return err
}

// Answer implements conn.Waiter.
func (f *flight) Answer(reply *wire.Frame) {
	ack, err := f.publisher.client.pubAcks.parse(f.pub.Subject, reply.Data())
	if err != nil {
		f.retryOrFinish(err)
		return
	}
	f.publisher.finish(f, ack, nil)
}

// Fail implements conn.Waiter.
func (f *flight) Fail(err error) { f.retryOrFinish(publishError(f.pub.Subject, err)) }

func (f *flight) retryOrFinish(err error) {
	p := f.publisher
	if f.retries == 0 || !isPassingRefusal(err) {
		p.finish(f, PubAck{}, err)
		return
	}
	p.mu.Lock()
	p.unwatch(f)
	p.mu.Unlock()
	f.retries--
	time.AfterFunc(p.client.publishRetryWait, func() {
		ctx, cancel := context.WithTimeout(context.Background(), p.client.timeout)
		defer cancel()
		if err := f.send(ctx, &f.pub); err != nil {
			f.Fail(err)
		}
	})
}
