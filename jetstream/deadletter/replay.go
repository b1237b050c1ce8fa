package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// ReplayOptions adjust one [Queue.Replay].
type ReplayOptions struct {
	// Rate is the most letters per second. 0 means 100, and a negative value no limit.
	Rate float64
	// Republish publishes each letter on its original subject, as a new message that every
	// consumer of that subject gets. Header fields that start with "Nats-" are left out, since
	// the stream would act on them a second time.
	Republish bool
	// DryRun reads and reports what would be replayed, at full speed, and changes nothing.
	DryRun bool
	// Progress is called with each letter that has been replayed, before the next is read.
	Progress func(*Letter)
}

// Replay sends the letters that match f back to the consumer that failed on each, and to no
// other, with their attempts afresh. That consumer's worker receives them. A letter is removed
// once the server has confirmed its copy, and Replay returns how many it sent, with an error
// too. f and o may be nil.
//
// It takes only the letters that were there when it began: one that fails again is a new
// letter. When ctx ends it finishes the letter in hand and returns the context's error. To
// resume, call it again.
//
// A letter is kept and passed over if it cannot be read, if its consumer has no retry stream
// ([ErrNoRetryStream]) or has been deleted ([jetstream.ErrConsumerNotFound]), or if the stream
// would not store a republished copy under the letter's subject ([jetstream.ErrWrongStream]).
// The error at the end is that of the first.
func (q *Queue) Replay(ctx context.Context, f *Filter, o *ReplayOptions) (int, error) {
	r := replay{queue: q, consumers: make(map[string]*destination)}
	if o != nil {
		r.ReplayOptions = *o
	}
	if math.IsNaN(r.Rate) {
		return 0, fmt.Errorf("%w: the replay's Rate is not a number", jetstream.ErrInvalidConfig)
	}
	r.limiter = newLimiter(cmp.Or(r.Rate, defaultRate))

	_, err := q.each(ctx, f, true, func(e *entry) error { return r.one(ctx, e) })
	if err != nil || r.DryRun {
		return r.sent, err
	}
	return r.sent, q.sweep(ctx)
}

const (
	defaultRate = 100
	// readAgainAfter is how long a replay trusts what it has read of a consumer.
	readAgainAfter = 5 * time.Second
)

// replay is the state of one call of Replay.
type replay struct {
	ReplayOptions
	queue     *Queue
	limiter   limiter
	consumers map[string]*destination
	source    *sourceStream // nil until a republish needs it.
	// consumersHidden says that the user may not read a consumer's info.
	consumersHidden bool
	sent            int
}

func (r *replay) one(ctx context.Context, e *entry) error {
	send, err := r.route(ctx, e)
	if err != nil {
		return err
	}
	if !r.DryRun {
		if err := r.limiter.wait(ctx); err != nil {
			return err
		}
		// Stopping between the copy and the removal would have the letter replayed twice.
		ctx = context.WithoutCancel(ctx)
		if err := send(ctx, e); err != nil {
			return fmt.Errorf("deadletter: replay letter %d: %w", e.id, err)
		}
		// The letter is gone if the message has failed again already, and replaced it.
		if err := r.queue.remove(ctx, e); err != nil && !errors.Is(err, ErrLetterNotFound) {
			return err
		}
	}
	r.sent++
	if r.Progress != nil {
		r.Progress(e.letter())
	}
	return nil
}

// route returns the way to send a letter, if there is one.
func (r *replay) route(ctx context.Context, e *entry) (func(context.Context, *entry) error, error) {
	if r.Republish {
		return r.republish, r.checkRepublish(ctx, e)
	}
	to, err := r.destination(ctx, e.record.Origin.Consumer)
	switch name := e.record.Origin.Consumer; {
	case err != nil:
		return nil, err
	case to.retries == nil:
		return nil, &noRouteError{fmt.Errorf("%w: start a worker with this queue on %q, or republish letter %d", ErrNoRetryStream, name, e.id)}
	case to.gone:
		return nil, &noRouteError{fmt.Errorf("deadletter: create the consumer %q again, or republish letter %d: %w", name, e.id, jetstream.ErrConsumerNotFound)}
	}
	return func(ctx context.Context, e *entry) error {
		old := e.record
		return to.retries.Enqueue(ctx, &envelope.Record{
			Subject: old.Subject, Header: old.Header, Data: old.Data, Origin: old.Origin,
			Replays: min(old.Replays, math.MaxInt32-1) + 1, Replayed: to.retries.Now(),
		}, e.replayID())
	}, nil
}

// destination is what a replay knows of one consumer.
type destination struct {
	// gone is false if the user may not read the consumer's info.
	gone    bool
	retries *retrystore.Store // nil if it has none, or for a republish.
	readAt  time.Time
}

func (r *replay) destination(ctx context.Context, consumer string) (*destination, error) {
	if to := r.consumers[consumer]; to != nil && time.Since(to.readAt) < readAgainAfter {
		return to, nil
	}
	js, names := r.queue.store.Client(), envelope.Retries{Stream: r.queue.store.Source(), Consumer: consumer}
	to := &destination{readAt: time.Now()}
	var err error
	if !r.consumersHidden {
		_, err = js.Consumer(ctx, names.Stream, consumer)
		to.gone, r.consumersHidden = startup.IsNotFound(err), startup.IsForbidden(err)
		if err != nil && !to.gone && !r.consumersHidden {
			return nil, fmt.Errorf("deadletter: read the consumer %q: %w", consumer, err)
		}
	}
	if !r.Republish {
		if to.retries, err = retrystore.Find(ctx, js, names); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, fmt.Errorf("deadletter: open the retry stream of %q: %w", consumer, err)
		}
	}
	r.consumers[consumer] = to
	return to, nil
}

// replayID makes a stream drop the second copy of a letter whose first replay was cut short.
// It names the letter and not the message, whose next letter must get through.
func (e *entry) replayID() string { return fmt.Sprintf("replay-%d-%d", e.id, e.stored.UnixNano()) }
