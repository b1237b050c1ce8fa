package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/envelope"
	"github.com/reprise-go/reprise/jetstream"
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
// Letters that cannot be read, or whose consumer has no retry stream, are kept and passed
// over. The error at the end is that of the first.
func (q *Queue) Replay(ctx context.Context, f *Filter, o *ReplayOptions) (int, error) {
	r := replay{queue: q, retries: make(map[string]*jetstream.Stream)}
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

const defaultRate = 100

// replay is the state of one call of Replay.
type replay struct {
	ReplayOptions
	queue   *Queue
	limiter limiter
	retries map[string]*jetstream.Stream // By consumer, and nil for one that has none.
	sent    int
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
		return r.republish, nil
	}
	names := envelope.Retries{Stream: r.queue.names.Stream, Consumer: e.record.Origin.Consumer}
	stream, known := r.retries[names.Consumer]
	if !known {
		var err error
		if stream, err = r.queue.stream.Client().Stream(ctx, names.Name()); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, fmt.Errorf("deadletter: open the retry stream of %q: %w", names.Consumer, err)
		}
		r.retries[names.Consumer] = stream
	}
	if stream == nil {
		return nil, fmt.Errorf("%w: start a worker with this queue on %q, or republish letter %d", ErrNoRetryStream, names.Consumer, e.id)
	}
	return func(ctx context.Context, e *entry) error {
		old := e.record
		return names.Enqueue(ctx, stream, &envelope.Record{
			Subject: old.Subject, Header: old.Header, Data: old.Data, Origin: old.Origin,
			Replays: min(old.Replays, math.MaxInt32-1) + 1, Replayed: time.Now(),
		}, e.replayID())
	}, nil
}

func (r *replay) republish(ctx context.Context, e *entry) error {
	js, record, source := r.queue.stream.Client(), e.record, r.queue.names.Stream
	header := record.Header
	for key := range record.Header.All() {
		if strings.HasPrefix(key, "Nats-") {
			header.Del(key)
		}
	}
	_, err := js.Publish(ctx, record.Subject, record.Data, &jetstream.PublishOptions{Header: header, ID: e.replayID(), ExpectStream: source})
	if !errors.Is(err, reprise.ErrMaxPayload) && !errors.Is(err, jetstream.ErrMsgTooLarge) {
		return err
	}
	// The original leaves no room for our fields, so it goes without them.
	if name, err := js.StreamNameBySubject(ctx, record.Subject); err != nil {
		return err
	} else if name != source {
		return fmt.Errorf("%w: its subject now belongs to %q", jetstream.ErrWrongStream, name)
	}
	_, err = js.Publish(ctx, record.Subject, record.Data, &jetstream.PublishOptions{Header: header})
	return err
}

// replayID makes a stream drop the second copy of a letter whose first replay was cut short.
// It names the letter and not the message, whose next letter must get through.
func (e *entry) replayID() string { return fmt.Sprintf("replay-%d-%d", e.id, e.stored.UnixNano()) }
