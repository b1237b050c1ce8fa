package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/pull"
)

const (
	defaultMaxWait = 5 * time.Second
	// A no-wait pull needs an expiry too, or it gets no answer while MaxAckPending is
	// full. This one leaves the server time to send the whole batch.
	noWaitExpiry, noWaitExpiryEach = 100 * time.Millisecond, 20 * time.Microsecond
	// patience is how long fetches come back empty, not failed, from a consumer that
	// does not answer. It outlasts the election of a leader.
	patience = 15 * time.Second
	// idleInboxLife is how long the inbox of a finished Fetch waits for the next.
	idleInboxLife = time.Minute
)

// Fetch returns up to n messages: as soon as it has n, or else when MaxWait has
// passed. With none it returns nil, nil. It never returns messages together with an
// error: if ctx ends, it returns those that have arrived, or else the context's error.
//
// Fetch rides out a reconnect or a leader change, during which it may come back empty.
// It fails once the consumer has not answered for 15 s on a link that is up.
func (c *Consumer) Fetch(ctx context.Context, n int, o *FetchOptions) ([]*Msg, error) {
	if o == nil {
		o = &FetchOptions{}
	}
	if n <= 0 {
		return nil, fmt.Errorf("%w: Fetch needs a count above zero, not %d", ErrInvalidConfig, n)
	}
	if err := cmp.Or(c.checkPull(&o.Priority, o.MaxWait < 0 || o.MaxBytes < 0), ctx.Err()); err != nil {
		return nil, err
	}
	s, err := c.lockFetchSession()
	if err != nil {
		return nil, err
	}

	now := s.clock.Now()
	cfg := pull.Config{
		Mode: pull.Once, MaxBytes: o.MaxBytes, Priority: pull.Priority(o.Priority),
		Until: now.Add(o.wait(n)), Eager: o.Eager, NoWait: o.NoWait,
	}
	// A pull that ends just before the context does leaves its inbox fit for the next.
	cutShort := false
	if deadline, ok := ctx.Deadline(); ok {
		if end := s.clock.At(deadline); end < cfg.Until {
			cfg.Until, cutShort = end.Add(-min(end.Sub(now)/10, 50*time.Millisecond)), !o.NoWait
		}
	}
	s.start(&cfg, now)
	s.machine.SetLimit(n)
	pin := c.fetchPin.Load()
	if pin != nil {
		s.machine.SetPin(*pin)
	}
	s.pump(now)
	for !s.over() && ctx.Err() == nil {
		s.wait(ctx.Done())
	}
	result := s.finishFetch()
	c.keepPin(pin, s.machine.Pin())
	s.mu.Unlock()

	if result.reusable {
		c.mu.Lock()
		c.idleFetches = append(c.idleFetches, s)
		c.mu.Unlock()
	}
	if len(result.msgs) > 0 {
		if c.troubledAt.Load() != 0 {
			c.troubledAt.Store(0)
		}
		return result.msgs, nil
	}
	if err := c.explainEmpty(ctx, &result, now); err != nil || !cutShort {
		return nil, err
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

// keepPin leaves the pin that a fetch ended with to the next, whichever inbox that has.
// The loss of an old pin does not undo a new one.
func (c *Consumer) keepPin(before *string, after string) {
	switch {
	case after == "" && before != nil:
		c.fetchPin.CompareAndSwap(before, nil)
	case after != "" && (before == nil || *before != after):
		c.fetchPin.Store(new(after))
	}
}

func (o *FetchOptions) wait(n int) time.Duration {
	wait := cmp.Or(o.MaxWait, defaultMaxWait)
	if o.NoWait {
		return min(wait, noWaitExpiry+time.Duration(min(n, 1<<20))*noWaitExpiryEach)
	}
	return wait
}

// lockFetchSession returns a session with its lock held. Deliveries do not say which
// pull they answer, so each Fetch that runs at one time has an inbox of its own.
func (c *Consumer) lockFetchSession() (*session, error) {
	for {
		c.mu.Lock()
		last := len(c.idleFetches) - 1
		if last < 0 {
			c.mu.Unlock()
			break
		}
		s := c.idleFetches[last]
		c.idleFetches = slices.Delete(c.idleFetches, last, last+1)
		c.mu.Unlock()

		if s.mu.Lock(); s.err == nil {
			return s, nil
		}
		s.mu.Unlock()
	}
	return newLockedSession(c)
}

type fetchResult struct {
	msgs         []*Msg
	err, trouble error
	// responsive says that the link has just answered; reusable, that no pull is open.
	responsive, reusable bool
}

func (s *session) finishFetch() fetchResult {
	r := fetchResult{err: s.err, responsive: true}
	if r.reusable = s.err == nil && !s.fencing && s.machine.Requested() == 0; !r.reusable {
		s.stop(ErrReceiverClosed)
		r.responsive = s.awaitFence()
	}
	if r.trouble = s.trouble; s.buffer.Len() > 0 {
		r.msgs = make([]*Msg, s.buffer.Len())
		for i := range r.msgs {
			r.msgs[i] = s.pop()
		}
	}
	if r.reusable {
		s.idleEnd = s.clock.Now().Add(idleInboxLife)
		s.alarm.Set(s.idleEnd)
	} else {
		s.release()
	}
	return r
}

func (s *session) expireIdle(now clock.Instant) {
	if now < s.idleEnd {
		s.alarm.Set(s.idleEnd)
		return
	}
	s.stop(ErrReceiverClosed)
	c := s.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idleFetches = slices.DeleteFunc(c.idleFetches, func(idle *session) bool { return idle == s })
}

// explainEmpty returns the error, if any, behind a fetch that began at the given
// instant and brought nothing.
func (c *Consumer) explainEmpty(ctx context.Context, r *fetchResult, began clock.Instant) error {
	switch {
	case errors.Is(r.err, errDrained):
		return reprise.ErrDraining
	case r.err != nil || ctx.Err() != nil:
		return cmp.Or(r.err, ctx.Err())
	case r.trouble == nil:
		c.troubledAt.Store(0)
		return nil
	case r.responsive:
		if gone := c.confirmGone(ctx); gone != nil {
			return gone
		}
	}
	c.troubledAt.CompareAndSwap(0, int64(began))
	if since := clock.Instant(c.troubledAt.Load()); since != 0 && c.source.clock.Now().Sub(since) >= patience {
		return fmt.Errorf("%w (consumer %s on stream %s, for %v)", r.trouble, c.name, c.stream, patience)
	}
	return nil
}
