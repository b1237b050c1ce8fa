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
	// Progress is called with each letter that has been replayed, before the next is read.
	// So the letters go one at a time, which is much slower over a long link.
	Progress func(*Letter)
	// OnReplayed is called with the ID of each letter that has been replayed, while later
	// ones are on their way.
	OnReplayed func(id uint64)
}

// Replay sends the letters that match f back to the consumer that failed on each, and to no
// other, with their attempts afresh. That consumer's worker receives them. A letter is removed
// once the server has confirmed its copy, and Replay returns how many it sent, with an error
// too. f and o may be nil.
//
// It takes only the letters that were there when it began, oldest first: one that fails again is
// a new letter. When ctx ends it finishes the letters in hand and returns the context's error. To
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
	r.limiter, r.run.OnDone = newLimiter(cmp.Or(r.Rate, defaultRate)), r.OnReplayed

	sent, err := q.each(ctx, f, true, &r.run, func(e *entry) { r.one(ctx, e) })
	if err != nil || r.DryRun {
		return sent, err
	}
	return sent, q.sweep(ctx)
}

// newLimiter returns a limiter for a rate per second, or one that never waits if that is negative.
func newLimiter(perSecond float64) *rate.Limiter {
	// Timers fire late, by up to slack, which a small burst makes up for. The first letters have none.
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

func (r *replay) one(ctx context.Context, e *entry) {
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

// start returns once the letter's copy is on its way, so that the copies arrive in order.
func (r *replay) start(ctx context.Context, e *entry, send sender) {
	r.run.Sleep(ctx, r.limiter.Reserve().Delay())
	onItsWay := make(chan struct{})
	queued := sync.OnceFunc(func() { close(onItsWay) })
	started := r.run.Go(ctx, e.id, e.record.Size(), func(ctx context.Context) error {
		defer queued()
		if err := send(ctx, e, queued); err != nil {
			return fmt.Errorf("deadletter: replay letter %d: %w", e.id, err)
		}
		// The letter is gone if the message has failed again already, and replaced it.
		if err := r.queue.remove(ctx, e); !errors.Is(err, ErrLetterNotFound) {
			return err
		}
		return nil
	})
	if started {
		<-onItsWay
	}
}

// sender stores a letter's copy. It calls queued when that is on its way.
type sender func(ctx context.Context, e *entry, queued func()) error

// route returns the way to send a letter, if there is one.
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
