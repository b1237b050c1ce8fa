package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/envelope"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	// reopenEvery is the pause before a retry stream that has failed is opened again, and
	// lookEvery that between looks for one which only other workers would create.
	reopenEvery = time.Second
	lookEvery   = 5 * time.Second
)

// retryStore is a consumer's retry stream, and the consumer of what is due there.
type retryStore struct {
	stream *jetstream.Stream
	due    *jetstream.Consumer
}

func retriesOf(c *jetstream.Consumer) envelope.Retries {
	return envelope.Retries{Stream: c.Stream(), Consumer: c.Name()}
}

// feedRetries feeds the pool from the retry stream whenever there is one, so that
// nothing is stranded there when a config stops parking.
func (r *run) feedRetries(ctx context.Context) error {
	needed, pause := r.cfg.needsRetryStream(), lookEvery
	if needed {
		pause = reopenEvery
	}
	for open := needed; ; open = false {
		var err error
		if !open {
			err = r.openStore(ctx)
		}
		if err == nil {
			err = r.feedDue(ctx)
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, reprise.ErrDraining), errors.Is(err, reprise.ErrClosed):
			return nil
		case errors.Is(err, reprise.ErrPermission) && needed:
			return err
		case errors.Is(err, reprise.ErrPermission) && r.store.Load() == nil:
			return nil // The worker has no business with retry streams.
		case needed, errors.Is(err, ErrUnsafeConsumer), r.store.Load() != nil && !errors.Is(err, jetstream.ErrStreamNotFound):
			r.report(r.retryStreamProblem("cannot be read", err))
		}
		if wait.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

func (r *run) feedDue(ctx context.Context) error {
	f, err := newFeeder(r.store.Load().due, nil)
	if err != nil {
		return err
	}
	defer f.receiver.Close()
	f.unparks = true
	r.keeper.lookNow() // Its leases may be shorter than the source's.
	return f.feed(ctx, r.pool)
}

func (r *run) openStore(ctx context.Context) error {
	stream, err := r.openRetryStream(ctx)
	if err != nil {
		if errors.Is(err, jetstream.ErrUnsupported) {
			return fmt.Errorf("worker: ParkAfter needs message schedules: %w", err)
		}
		return fmt.Errorf("worker: open the retry stream %s: %w", r.retries.Name(), err)
	}
	due, err := r.openDueConsumer(ctx)
	if err != nil {
		return fmt.Errorf("worker: open the consumer of the retry stream %s: %w", r.retries.Name(), err)
	}
	r.store.Store(&retryStore{stream, due})
	return nil
}

// openRetryStream takes a stream that exists as it is, but for schedules, so that an
// operator can create it, or give it other replicas and a placement.
func (r *run) openRetryStream(ctx context.Context) (*jetstream.Stream, error) {
	stream, err := r.js.Stream(ctx, r.retries.Name())
	if errors.Is(err, jetstream.ErrStreamNotFound) && r.cfg.needsRetryStream() {
		if stream, err = r.createRetryStream(ctx); errors.Is(err, jetstream.ErrStreamExists) {
			stream, err = r.js.Stream(ctx, r.retries.Name())
		}
	}
	if err != nil {
		return nil, err
	}
	cfg := stream.CachedInfo().Config
	limited := cfg.MaxMsgsPerSubject > 0 || (cfg.MaxMsgs > 0 || cfg.MaxBytes > 0) && cfg.Discard != jetstream.DiscardNew
	if cfg.Retention != jetstream.WorkQueuePolicy || cfg.MaxAge > 0 {
		return nil, fmt.Errorf("%w: it must be a work queue without MaxAge", ErrUnsafeConsumer)
	}
	if limited {
		r.report(Problem{
			Kind:   ProblemRetryLimits,
			Detail: fmt.Sprintf("the retry stream %s discards its oldest retries when it reaches its limits", cfg.Name),
			Cure:   "remove the limits, or keep them far above the backlog",
		})
	}
	if r.cfg.ParkAfter > 0 && !cfg.AllowMsgSchedules {
		cfg.AllowMsgSchedules, cfg.AllowRollup = true, true
		return r.js.UpdateStream(ctx, cfg)
	}
	return stream, nil
}

func (r *run) createRetryStream(ctx context.Context) (*jetstream.Stream, error) {
	source, err := r.js.Stream(ctx, r.source.Stream())
	if err != nil {
		return nil, err
	}
	like, parks := source.CachedInfo().Config, r.cfg.ParkAfter > 0
	return r.js.CreateStream(ctx, jetstream.StreamConfig{
		Name:        r.retries.Name(),
		Description: fmt.Sprintf("Parked retries and replays of consumer %s on stream %s", r.source.Name(), r.source.Stream()),
		Subjects:    []string{r.retries.Subjects()},
		Retention:   jetstream.WorkQueuePolicy,
		Storage:     like.Storage, Replicas: like.Replicas, Placement: like.Placement,
		AllowMsgSchedules: parks, AllowRollup: parks,
	})
}

func (r *run) openDueConsumer(ctx context.Context) (*jetstream.Consumer, error) {
	name := r.retries.Name()
	due, err := r.js.Consumer(ctx, name, envelope.DueConsumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		if due, err = r.createDueConsumer(ctx); errors.Is(err, jetstream.ErrConsumerExists) {
			due, err = r.js.Consumer(ctx, name, envelope.DueConsumer)
		}
	}
	if err != nil {
		return nil, err
	}
	// An ack of a schedule would delete it before its time.
	if cfg := due.CachedInfo().Config; cfg.MaxDeliver > 0 || cfg.FilterSubject != r.retries.Due() {
		return nil, fmt.Errorf("%w: it must have the filter %s and no MaxDeliver; delete it, and the worker makes it anew",
			ErrUnsafeConsumer, r.retries.Due())
	}
	return due, nil
}

func (r *run) createDueConsumer(ctx context.Context) (*jetstream.Consumer, error) {
	return r.js.CreateConsumer(ctx, r.retries.Name(), jetstream.ConsumerConfig{
		Durable: envelope.DueConsumer, FilterSubject: r.retries.Due(),
		AckWait: r.source.CachedInfo().Config.Lease(1), MaxDeliver: -1, MaxAckPending: -1,
	})
}

func (r *run) retryStreamProblem(what string, err error) Problem {
	return Problem{
		Kind: ProblemRetryStream, Err: err,
		Detail: fmt.Sprintf("the retry stream %s %s", r.retries.Name(), what),
		Cure:   "check that it has a leader and room, and that the worker has the permissions for it",
	}
}
