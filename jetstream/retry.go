package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/denial"
	"github.com/reprise-go/reprise/internal/wait"
)

// retrier paces requests that are repeated through restarts and elections.
type retrier struct {
	pause   time.Duration
	asked   time.Time // When the last attempt began.
	denials denial.Run
}

// wait returns nil when it is time for the next attempt, given the last one's
// error, if any. Otherwise it returns the reason to give up.
func (r *retrier) wait(ctx context.Context, err error) error {
	const shortest = 5 * time.Millisecond

	switch {
	case err == nil || IsTransient(err) || ctx.Err() != nil:
		r.pause, r.denials = min(max(2*r.pause, shortest), denial.Pause), denial.Run{}
	case !errors.As(err, new(*APIError)) || r.denials.Note(r.asked):
		return err
	default:
		r.pause = denial.Pause
	}
	err = wait.Sleep(ctx, r.pause)
	r.asked = time.Now()
	return err
}

// IsTransient reports whether a call that failed with err may succeed if it is repeated unchanged, once
// a server is back or a leader is elected. A deleted consumer, a refused permission and a closed
// connection are not transient.
//
// Two kinds of error count as transient though they may last:
//   - An exceeded deadline. A retry loop must therefore check its own context as well.
//   - A subject on which nobody answers, whose cause may be a wrong domain or a missing stream.
func IsTransient(err error) bool {
	if errors.Is(err, reprise.ErrClosed) {
		return false // Its cause may be an outage, which the connection has given up on.
	}
	for _, cause := range []error{
		context.DeadlineExceeded, reprise.ErrNoResponders, reprise.ErrDisconnected, reprise.ErrBufferFull, reprise.ErrMaxSubscriptions,
		ErrUnavailable, ErrTooManyRequests, ErrStreamOffline, ErrConsumerOffline,
		ErrNoLeader, ErrNoHeartbeat, ErrMaxWaiting, ErrDuplicateInFlight, ErrAtomicBatchAbandoned,
	} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}
