package jetstream

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/receive"
)

const (
	defaultMaxWait = 5 * time.Second
	// A no-wait pull needs an expiry too, or it gets no answer while the consumer is at MaxAckPending.
	// The expiry is noWaitExpiry plus noWaitExpiryEach for each message, which leaves the server time
	// to send the whole batch.
	noWaitExpiry, noWaitExpiryEach = 100 * time.Millisecond, 20 * time.Microsecond
)

// Fetch returns up to n messages. It returns as soon as it has n, or else when [FetchOptions.MaxWait]
// has passed. If no message came, it returns nil, nil. It never returns messages together with an
// error: if ctx ends, Fetch returns the messages that have arrived, or the context's error if there are none.
//
// A reconnect or a leader change does not fail a Fetch, but may leave it empty. Fetch fails once the
// consumer has not answered for 15 s while the link is up; see [IsTransient].
//
// A drain of the connection ends a Fetch, and waits for its batch to be settled.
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
	cfg := pull.Config{MaxBytes: o.MaxBytes, Priority: pull.Priority(o.Priority), Eager: o.Eager, NoWait: o.NoWait}
	return receive.Fetch(ctx, c.source, n, receive.FetchConfig{Config: cfg, Wait: o.wait(n), Renew: o.Renew}, asMsg)
}

func (o *FetchOptions) wait(n int) time.Duration {
	wait := cmp.Or(o.MaxWait, defaultMaxWait)
	if o.NoWait {
		return min(wait, noWaitExpiry+time.Duration(min(n, 1<<20))*noWaitExpiryEach)
	}
	return wait
}
