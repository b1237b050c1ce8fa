package jetstream

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/pull"
)

// Consume calls fn for each message in turn, on the caller's goroutine, through
// reconnects and leader changes. It returns nil once ctx ends or the connection
// drains, and an error if the consumer is gone or the connection closes.
//
// When it stops, buffered messages are handed back. Those that the server would not
// deliver again, at MaxDeliver or under AckNone, go to fn first.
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
	return r.loop(ctx, func(m *Msg) bool {
		fn(m)
		return true
	})
}

// Messages is [Consumer.Messages] on this receiver, which it closes.
func (r *Receiver) Messages(ctx context.Context) iter.Seq2[*Msg, error] {
	return func(yield func(*Msg, error) bool) {
		if err := r.loop(ctx, func(m *Msg) bool { return yield(m, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

// loop passes messages to body until it returns false.
func (r *Receiver) loop(ctx context.Context, body func(*Msg) bool) error {
	defer r.session.engine.EnterLoop()()
	defer r.Close()

	var pace loopPace
	for {
		m, err := r.take(ctx, &pace)
		switch {
		case err == nil:
			if !body(m) {
				return nil
			}
		case ctx.Err() != nil:
			r.finish(body)
			return nil
		case errors.Is(err, ErrReceiverClosed):
			return nil
		default:
			return err
		}
	}
}

// finish hands back what can come back, and passes the rest to body, since it would be lost.
func (r *Receiver) finish(body func(*Msg) bool) {
	s := r.session
	var lastChance []*Msg
	for _, m := range r.StopPulling() {
		if s.terms().comesBack(m) {
			s.handBack(m)
		} else {
			lastChance = append(lastChance, m)
		}
	}
	for _, m := range lastChance {
		if !body(m) {
			return
		}
	}
}

// loopPace measures how fast a loop's body works. It reads the clock only when a
// pull is due or the loop runs dry.
type loopPace struct {
	prefetch pull.Prefetch
	since    clock.Instant
	handled  int
}

func (r *Receiver) take(ctx context.Context, pace *loopPace) (*Msg, error) {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()

	dry := s.buffer.Len() == 0
	if dry || pace.since == 0 {
		r.adapt(pace)
	}
	if err := r.await(ctx, 1); err != nil {
		return nil, err
	}
	if dry {
		pace.since = s.clock.Now()
	}
	m := s.pop()
	if s.machine.Hungry() {
		s.pump(r.adapt(pace))
	}
	pace.handled++
	return m, nil
}

// adapt sets the prefetch by the messages handled since the last call, and returns the time.
func (r *Receiver) adapt(pace *loopPace) clock.Instant {
	s := r.session
	now := s.clock.Now()
	if !r.fixed && pace.handled > 0 {
		pace.prefetch.Observe(pace.handled, now.Sub(pace.since), s.terms().shortestLease)
		r.ahead = pace.prefetch.Size()
		r.applyLimit()
	}
	pace.since, pace.handled = now, 0
	return now
}
