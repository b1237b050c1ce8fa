package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wait"
)

// retrier paces requests that are repeated through restarts and elections.
type retrier struct {
	pause   time.Duration
	refused bool
}

// wait returns nil when it is time for the next attempt, given the last one's
// error, if any. Otherwise it returns the reason to give up.
func (r *retrier) wait(ctx context.Context, err error) error {
	const shortest, longest = 5 * time.Millisecond, 250 * time.Millisecond

	r.pause = min(max(2*r.pause, shortest), longest)
	refused := err != nil && !isTransient(err) && ctx.Err() == nil
	if refused {
		// A server that is shutting down denies what it holds, so a refusal counts the second time.
		if r.refused || !errors.As(err, new(*APIError)) {
			return err
		}
		r.pause = longest
	}
	r.refused = refused
	return wait.Sleep(ctx, r.pause)
}

// isTransient reports whether a request that failed with err may succeed unchanged,
// once a server is back or a leader is elected.
func isTransient(err error) bool {
	for _, cause := range []error{
		context.DeadlineExceeded, reprise.ErrNoResponders, reprise.ErrDisconnected,
		ErrUnavailable, ErrTooManyRequests, ErrStreamOffline, ErrConsumerOffline,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}
