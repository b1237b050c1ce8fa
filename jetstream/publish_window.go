package jetstream

import (
	"context"
	"fmt"
	"sync"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wait"
)

const (
	// maxAsyncBytes keeps the window within what a stream queues before it drops messages.
	maxAsyncBytes = 16 << 20
	// busyWindow is the number of publishes in flight from which the next ones may linger to share a
	// write. That many keep the server busy in the meantime.
	busyWindow = 512
	// futuresPerSlab spreads one allocation over many publishes.
	futuresPerSlab = 64
)

// asyncPublisher is the window of a client's async publishes.
type asyncPublisher struct {
	client *Client
	window int
	retry  bool

	mu               sync.Mutex
	pending, bytes   int
	futures          []PubFuture
	spare            []*flight
	oldest, newest   *flight // Those that await an ack, which is also the order of their deadlines.
	alarm            clock.Alarm
	hasRoom, emptied wait.Signal
	failed           int
	firstFailure     error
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
		if err := p.hasRoom.Wait(ctx, &p.mu); err != nil {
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
func (p *asyncPublisher) finish(f *flight, ack compactAck, err error) {
	p.mu.Lock()
	p.stopTimeout(f)
	future := f.future
	future.ack, future.err = ack, err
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
		p.hasRoom.Broadcast()
	}
	if p.pending == 0 {
		p.emptied.Broadcast()
	}
	f.future = nil
	p.spare = append(p.spare, f)
	p.mu.Unlock()
}

// startTimeout starts the timeout of a flight that was sent as request id. turn is f.turn from before the
// send. If it has changed, the flight has been answered already and needs no timeout.
func (p *asyncPublisher) startTimeout(f *flight, turn, id uint64) {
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

func (p *asyncPublisher) stopTimeout(f *flight) {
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
	// startTimeout sets the alarm only when the list is empty. Late flights stay in the list until they are
	// failed below, so set the alarm for any flight that is sent in the meantime.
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
