package worker

import (
	"context"
	"errors"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// Backlog counts the messages that the workers of a consumer have yet to finish.
type Backlog struct {
	// Undelivered and Unacked are the consumer's own counts, as in [jetstream.Backlog].
	Undelivered, Unacked uint64
	// Parked counts the messages in the consumer's retry stream: parked retries, replayed dead letters, and
	// messages that were delayed, set aside or handed back. It includes those that are due or are being handled.
	Parked uint64
}

// Total returns the sum of the counts.
func (b Backlog) Total() uint64 { return b.Undelivered + b.Unacked + b.Parked }

// ReadBacklog returns a consumer's backlog, whether or not a worker runs. A message
// that is being parked may count twice, and is never missed.
func ReadBacklog(ctx context.Context, c *jetstream.Consumer) (Backlog, error) {
	own, err := c.Backlog(ctx) // First, since messages move from here to the retry stream.
	if err != nil {
		return Backlog{}, err
	}
	parked, err := countParked(ctx, c)
	if err != nil {
		return Backlog{}, err
	}
	return Backlog{Undelivered: own.Undelivered, Unacked: own.Unacked, Parked: parked}, nil
}

func countParked(ctx context.Context, c *jetstream.Consumer) (uint64, error) {
	store, err := retrystore.Find(ctx, c.Client(), retriesOf(c))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return store.Count(ctx)
}
