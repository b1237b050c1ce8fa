package console

import (
	"cmp"
	"context"
	"time"

	"github.com/reprise-go/reprise/internal/survey"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// deadCounts has the number of dead letters of each of a stream's consumers. The server counts
// letters one by one, so these counts have their own cache, and are read less often when that is
// slow.
type deadCounts struct {
	// state is the queue's state from just before the count.
	state queueState
	of    map[string]uint64
}

func (c *console) countDead(ctx context.Context, stream string) (deadCounts, error) {
	q, err := c.openLetters(ctx, stream)
	letters, exists := q.(letterQueue)
	if !exists {
		return deadCounts{}, err
	}
	state, err := c.stateOf(ctx, q)
	if err != nil {
		return deadCounts{}, err
	}
	if state.removed == state.LastID {
		return deadCounts{}, nil
	}
	consumers, err := survey.Names(c.js.ConsumerNames(ctx, stream))
	if err != nil {
		return deadCounts{}, err
	}
	last, now := c.dead.Peek(stream).Value, deadCounts{state, make(map[string]uint64)}
	for _, consumer := range consumers {
		n, known := last.of[consumer]
		if !known || state != last.state {
			if n, err = letters.countOf(ctx, consumer); err != nil {
				return deadCounts{}, err
			}
		}
		now.of[consumer] = n
	}
	return now, nil
}

// countOf counts a consumer's letters. It allows more than the usual timeout, because the server
// needs seconds for millions of letters.
func (q letterQueue) countOf(ctx context.Context, consumer string) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	n, err := q.letters.Count(ctx, &deadletter.Filter{Consumer: consumer})
	return uint64(n), err
}

// deadOf returns the number of letters of each of a stream's consumers. If a new count is slow, it
// returns the previous one.
func (c *console) deadOf(ctx context.Context, stream string) (map[string]uint64, error) {
	if !c.dead.Peek(stream).At.IsZero() {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		ctx = brief
	}
	r := c.dead.Get(ctx, stream)
	if r.At.IsZero() {
		return nil, cmp.Or(r.Err, context.DeadlineExceeded)
	}
	return r.Value.of, r.Err
}
