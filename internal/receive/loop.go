package receive

import (
	"context"
	"errors"

	"github.com/reprise-go/reprise/internal/clock"
)

// Loop passes messages to body until it returns false, and closes the receiver.
func (r *Receiver) Loop(ctx context.Context, body func(*Delivery) bool) error {
	defer r.session.engine.EnterLoop()()
	defer r.Close()

	var timer loopTimer
	for {
		d, err := r.take(ctx, &timer)
		switch {
		case err == nil:
			if !body(d) {
				return nil
			}
		case ctx.Err() != nil:
			r.finish(body)
			return nil
		case errors.Is(err, ErrClosed):
			return nil
		default:
			return err
		}
	}
}

// finish stops pulling and empties the buffer. It hands back the messages that the server would deliver
// again, and passes the others to body, since they would be lost.
func (r *Receiver) finish(body func(*Delivery) bool) {
	var lastChance []*Delivery
	for _, d := range StopPulling(r, itself) {
		if d.ComesBack() {
			handBack(d)
		} else {
			lastChance = append(lastChance, d)
		}
	}
	for _, d := range lastChance {
		if !body(d) {
			return
		}
	}
}

// loopTimer measures how fast a loop's body works. It reads the clock only when a pull is due or the
// buffer is empty.
type loopTimer struct {
	prefetch Prefetch
	since    clock.Instant
	handled  int
}

func (r *Receiver) take(ctx context.Context, timer *loopTimer) (*Delivery, error) {
	s := r.session
	s.mu.Lock()
	defer s.mu.Unlock()

	dry := s.buffer.Len() == 0
	if dry || timer.since == 0 {
		r.adapt(timer)
	}
	if err := r.await(ctx, 1); err != nil {
		return nil, err
	}
	if dry {
		timer.since = s.clock.Now()
	}
	if r.renews {
		s.source.handouts.add(s, 1, ctx)
	}
	d := s.pop()
	if s.machine.WantsPull() {
		s.sendPulls(r.adapt(timer))
	}
	timer.handled++
	return d, nil
}

// adapt resizes the prefetch by how fast messages were handled since the last call. It returns the
// current time.
func (r *Receiver) adapt(timer *loopTimer) clock.Instant {
	s := r.session
	now := s.clock.Now()
	if !r.fixed && timer.handled > 0 {
		timer.prefetch.Observe(timer.handled, now.Sub(timer.since), s.limits().ShortestLease())
		r.prefetch = timer.prefetch.Size()
		r.applyLimit()
	}
	timer.since, timer.handled = now, 0
	return now
}

func itself(d *Delivery) *Delivery { return d }
