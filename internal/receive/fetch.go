package receive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pull"
)

const (
	// patience is how long a consumer may fail to answer before Fetch returns an error in place of an
	// empty batch. It is longer than the election of a leader.
	patience = 15 * time.Second
	// idleInboxLife is how long the inbox of a finished Fetch is kept for the next Fetch.
	idleInboxLife = time.Minute
)

// FetchConfig describes one Fetch.
type FetchConfig struct {
	pull.Config
	// Wait is the longest time that the Fetch lasts.
	Wait time.Duration
	// Renew renews the leases of the fetched messages until the context of the Fetch ends.
	Renew bool
}

// Fetch pulls up to n messages, and returns them converted to the caller's type.
// jetstream.Consumer.Fetch describes the results.
func Fetch[M any](ctx context.Context, c *Source, n int, cfg FetchConfig, convert func(*Delivery) M) ([]M, error) {
	s, err := c.lockFetchSession()
	if err != nil {
		return nil, err
	}

	now := s.clock.Now()
	cfg.Mode, cfg.Until = pull.Once, now.Add(cfg.Wait)
	// End the pull just before the context's deadline. No pull is then left open, so the next Fetch can
	// reuse the inbox.
	cutShort := false
	if deadline, ok := ctx.Deadline(); ok {
		if end := s.clock.At(deadline); end < cfg.Until {
			cfg.Until, cutShort = end.Add(-min(end.Sub(now)/10, 50*time.Millisecond)), !cfg.NoWait
		}
	}
	s.start(&cfg.Config, now)
	s.machine.SetLimit(n)
	pin := c.fetchPin.Load()
	if pin != nil {
		s.machine.SetPin(*pin)
	}
	s.pump(now)
	for !s.over() && ctx.Err() == nil {
		s.wait(ctx.Done())
	}
	var msgs []M
	result := s.finishFetch(func() {
		c.keepPin(pin, s.machine.Pin())
		var renewal context.Context
		if cfg.Renew {
			renewal = ctx
		}
		c.handouts.add(s, s.buffer.Len(), renewal)
		msgs = popAll(s, convert)
	})
	s.mu.Unlock()

	if result.reusable {
		c.mu.Lock()
		c.idleFetches = append(c.idleFetches, s)
		c.mu.Unlock()
	}
	if len(msgs) > 0 {
		if c.troubledAt.Load() != 0 {
			c.troubledAt.Store(0)
		}
		return msgs, nil
	}
	if err := c.explainEmpty(ctx, &result, now); err != nil || !cutShort {
		return nil, err
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

// keepPin saves the pin that a fetch ended with for the next fetch, which may use another inbox. before
// is the pin that the fetch started with. If the fetch has lost that pin, keepPin does not clear a
// newer one that a concurrent fetch has saved.
func (c *Source) keepPin(before *string, after string) {
	switch {
	case after == "" && before != nil:
		c.fetchPin.CompareAndSwap(before, nil)
	case after != "" && (before == nil || *before != after):
		c.fetchPin.Store(new(after))
	}
}

// lockFetchSession returns a session with its lock held. Deliveries do not say which
// pull they answer, so each Fetch that runs at one time has an inbox of its own.
func (c *Source) lockFetchSession() (*session, error) {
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
	err, trouble error
	// responsive is false if the server did not answer the PING that ended the fetch. reusable says
	// that no pull is open, so that the next Fetch can use the session.
	responsive, reusable bool
}

// finishFetch ends a fetch. It waits until nothing more can arrive, and calls collect to take the
// buffered messages. It then keeps the session for the next Fetch, or releases it.
func (s *session) finishFetch(collect func()) fetchResult {
	r := fetchResult{err: s.err, responsive: true}
	if r.reusable = s.err == nil && !s.fencing && s.machine.Requested() == 0; !r.reusable {
		s.stop(ErrClosed)
		r.responsive = s.awaitFence()
	}
	r.trouble = s.trouble
	collect()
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
	s.stop(ErrClosed)
	c := s.source
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idleFetches = slices.DeleteFunc(c.idleFetches, func(idle *session) bool { return idle == s })
}

// explainEmpty returns the error, if any, behind a fetch that began at the given
// instant and brought nothing.
func (c *Source) explainEmpty(ctx context.Context, r *fetchResult, began clock.Instant) error {
	switch {
	case errors.Is(r.err, ErrDrained):
		return conn.ErrDraining
	case r.err != nil || ctx.Err() != nil:
		return cmp.Or(r.err, ctx.Err())
	case r.trouble == nil:
		c.troubledAt.Store(0)
		return nil
	case r.responsive:
		if gone := c.ConfirmGone(ctx); gone != nil {
			return gone
		}
	}
	c.troubledAt.CompareAndSwap(0, int64(began))
	if since := clock.Instant(c.troubledAt.Load()); since != 0 && c.clock.Now().Sub(since) >= patience {
		return fmt.Errorf("%w (consumer %s on stream %s, for %v)", r.trouble, c.address.Name, c.address.Stream, patience)
	}
	return nil
}
