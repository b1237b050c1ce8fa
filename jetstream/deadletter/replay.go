package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bulk"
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
	// Progress is called with each letter that has been replayed, before the next one is sent.
	// Setting it makes letters go one at a time, which is much slower over a link with a long round
	// trip.
	Progress func(*Letter)
	// OnReplayed is called with the ID of each letter that has been replayed. Unlike Progress, it
	// does not keep later letters from being sent meanwhile.
	OnReplayed func(id uint64)
}

// Replay sends each letter that matches f back to the consumer that failed on it, and to no other.
// The message reaches that consumer's worker through its retry stream, with its attempts reset to
// zero. A letter is removed once the server has confirmed the copy. Replay returns how many letters
// it sent, and the count is valid even with an error. f and o may be nil.
//
// It takes only the letters that were stored when it began, oldest first. A message that fails
// again becomes a new letter. When ctx ends, Replay finishes the letters that it has started on,
// and returns the context's error. To resume, call it again.
//
// In these cases Replay keeps a letter, goes on with the next, and returns the first such error at
// the end:
//   - The letter cannot be read.
//   - Its consumer has no retry stream ([ErrNoRetryStream]), or has been deleted
//     ([jetstream.ErrConsumerNotFound]).
//   - With Republish, the source stream would not store the copy under the letter's subject
//     ([jetstream.ErrWrongStream]).
func (q *Queue) Replay(ctx context.Context, f *Filter, o *ReplayOptions) (int, error) {
	r := replay{queue: q, consumers: make(map[string]*destination)}
	if o != nil {
		r.ReplayOptions = *o
	}
	if math.IsNaN(r.Rate) {
		return 0, fmt.Errorf("%w: the replay's Rate is not a number", jetstream.ErrInvalidConfig)
	}
	r.limiter, r.run.OnDone = newLimiter(cmp.Or(r.Rate, defaultRate)), r.OnReplayed

	sent, err := q.each(ctx, f, true, &r.run, func(e *entry) { r.replayLetter(ctx, e) })
	if err != nil || r.DryRun {
		return sent, err
	}
	return sent, q.removeOrphans(ctx)
}

// newLimiter returns a limiter for a rate per second, or one that never waits if that is negative.
func newLimiter(perSecond float64) *rate.Limiter {
	// Timers fire up to slack late, and a small burst makes up for that. The burst starts used up,
	// so that the first letters do not exceed the rate.
	const slack, fastest = 5 * time.Millisecond, 1e9
	if perSecond < 0 || perSecond > fastest {
		return rate.NewLimiter(rate.Inf, 0)
	}
	spare := int(perSecond * slack.Seconds())
	limiter := rate.NewLimiter(rate.Limit(perSecond), spare+1)
	limiter.AllowN(time.Now(), spare)
	return limiter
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
	run       bulk.Run
	limiter   *rate.Limiter
	consumers map[string]*destination
	source    *sourceStream // nil until a republish needs it.
	// consumersHidden says that the user may not read a consumer's info.
	consumersHidden bool
}

func (r *replay) replayLetter(ctx context.Context, e *entry) {
	send, err := r.route(ctx, e)
	if err == nil && r.Progress != nil && !r.DryRun {
		_, err = r.queue.find(ctx, e.id) // The last call of Progress may have deleted it.
	}
	before := r.run.Done()
	if err != nil || r.DryRun {
		r.run.Note(e.id, unlessGone(err))
	} else {
		r.start(ctx, e, send)
	}
	if r.Progress != nil {
		if sent, _ := r.run.Wait(); sent > before {
			r.Progress(e.letter())
		}
	}
}

// start begins to replay a letter. It returns once the copy is queued on the connection, so that
// the copies arrive in order.
func (r *replay) start(ctx context.Context, e *entry, send sender) {
	r.run.Sleep(ctx, r.limiter.Reserve().Delay())
	onItsWay := make(chan struct{})
	queued := sync.OnceFunc(func() { close(onItsWay) })
	started := r.run.Go(ctx, e.id, e.record.Size(), func(ctx context.Context) error {
		defer queued()
		if err := send(ctx, e, queued); err != nil {
			return fmt.Errorf("deadletter: replay letter %d: %w", e.id, err)
		}
		// The letter is already gone if the message has failed again, and its new letter has
		// replaced this one.
		if err := r.queue.remove(ctx, e); !errors.Is(err, ErrLetterNotFound) {
			return err
		}
		return nil
	})
	if started {
		<-onItsWay
	}
}

// sender stores a letter's copy. It calls queued once the copy is queued on the connection.
type sender func(ctx context.Context, e *entry, queued func()) error

// route returns the function that sends a letter, or the reason why the letter cannot be sent.
func (r *replay) route(ctx context.Context, e *entry) (sender, error) {
	if r.Republish {
		return r.republish, r.checkRepublish(ctx, e)
	}
	to, err := r.destination(ctx, e.record.Origin.Consumer)
	switch name := e.record.Origin.Consumer; {
	case err != nil:
		return nil, err
	case to.retries == nil:
		return nil, bulk.PassOver(fmt.Errorf("%w: start a worker with this queue on %q, or republish letter %d", ErrNoRetryStream, name, e.id))
	case to.gone:
		return nil, bulk.PassOver(fmt.Errorf("deadletter: create the consumer %q again, or republish letter %d: %w", name, e.id, jetstream.ErrConsumerNotFound))
	}
	return func(ctx context.Context, e *entry, queued func()) error {
		old := e.record
		return to.retries.Enqueue(ctx, &envelope.Record{
			Subject: old.Subject, Header: old.Header, Data: old.Data, Origin: old.Origin,
			Replays: min(old.Replays, math.MaxInt32-1) + 1, Replayed: to.retries.Now(),
		}, e.replayID(), queued)
	}, nil
}

// destination is what a replay knows of one consumer.
type destination struct {
	// gone is true if the consumer has been deleted. It stays false if we may not read the
	// consumer's info.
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

// replayID returns the Nats-Msg-Id of a letter's copy. If a replay is interrupted and repeated, the
// stream drops the second copy. The id names the letter and not the original message, because a
// later letter of the same message must not be dropped.
func (e *entry) replayID() string { return fmt.Sprintf("replay-%d-%d", e.id, e.stored.UnixNano()) }
