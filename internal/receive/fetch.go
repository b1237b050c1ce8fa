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
	// unansweredFetchLimit is how long a consumer may fail to answer before Fetch returns an error in place of an
	// empty batch. It is longer than the election of a leader.
	unansweredFetchLimit = 15 * time.Second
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
func Fetch[M any](ctx context.Context, src *Source, n int, cfg FetchConfig, convert func(*Delivery) M) ([]M, error) {
	s, err := src.lockFetchSession()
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
	pin := src.fetchPin.Load()
	if pin != nil {
		s.machine.SetPin(*pin)
	}
	s.sendPulls(now)
	for !s.over() && ctx.Err() == nil {
		s.wait(ctx.Done())
	}
	var msgs []M
	result := s.finishFetch(func() {
		src.keepPin(pin, s.machine.Pin())
		var renewal context.Context
		if cfg.Renew {
			renewal = ctx
		}
		src.handouts.add(s, s.buffer.Len(), renewal)
		msgs = popAll(s, convert)
	})
	s.mu.Unlock()

	if result.reusable {
		src.mu.Lock()
		src.idleFetches = append(src.idleFetches, s)
		src.mu.Unlock()
	}
	if len(msgs) > 0 {
		if src.troubledAt.Load() != 0 {
			src.troubledAt.Store(0)
		}
		return msgs, nil
	}
	if err := src.explainEmpty(ctx, &result, now); err != nil || !cutShort {
		return nil, err
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

// keepPin saves the pin that a fetch ended with for the next fetch, which may use another inbox. before
// is the pin that the fetch started with. If the fetch has lost that pin, keepPin does not clear a
// newer one that a concurrent fetch has saved.
func (src *Source) keepPin(before *string, after string) {
	switch {
	case after == "" && before != nil:
		src.fetchPin.CompareAndSwap(before, nil)
	case after != "" && (before == nil || *before != after):
		src.fetchPin.Store(new(after))
	}
}

// lockFetchSession returns a session with its lock held. Deliveries do not say which
// pull they answer, so each Fetch that runs at one time has an inbox of its own.
func (src *Source) lockFetchSession() (*session, error) {
	for {
		src.mu.Lock()
		last := len(src.idleFetches) - 1
		if last < 0 {
			src.mu.Unlock()
			break
		}
		s := src.idleFetches[last]
		src.idleFetches = slices.Delete(src.idleFetches, last, last+1)
		src.mu.Unlock()

		if s.mu.Lock(); s.err == nil {
			return s, nil
		}
		s.mu.Unlock()
	}
	return newLockedSession(src)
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
	src := s.source
	src.mu.Lock()
	defer src.mu.Unlock()
	src.idleFetches = slices.DeleteFunc(src.idleFetches, func(idle *session) bool { return idle == s })
}

// explainEmpty returns the error, if any, behind a fetch that began at the given
// instant and brought nothing.
func (src *Source) explainEmpty(ctx context.Context, r *fetchResult, began clock.Instant) error {
	switch {
	case errors.Is(r.err, ErrDrained):
		return conn.ErrDraining
	case r.err != nil || ctx.Err() != nil:
		return cmp.Or(r.err, ctx.Err())
	case r.trouble == nil:
		src.troubledAt.Store(0)
		return nil
	case r.responsive:
		if gone := src.ConfirmGone(ctx); gone != nil {
			return gone
		}
	}
	src.troubledAt.CompareAndSwap(0, int64(began))
	if since := clock.Instant(src.troubledAt.Load()); since != 0 && src.clock.Now().Sub(since) >= unansweredFetchLimit {
		return fmt.Errorf("%w (consumer %s on stream %s, for %v)", r.trouble, src.address.Name, src.address.Stream, unansweredFetchLimit)
	}
	return nil
}
