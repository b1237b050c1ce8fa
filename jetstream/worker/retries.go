package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// reopenEvery is the pause before a retry stream that has failed is opened again.
	reopenEvery = time.Second
	// recheckEvery is the pause between two checks for something rare, such as a retry stream that
	// another worker has created.
	recheckEvery = 5 * time.Second
)

var errReplaced = errors.New("worker: the stream has been deleted and made anew")

// RetryStreamName returns the name of a consumer's retry stream, which holds its parked retries and
// replays. Permissions and tools need that name.
func RetryStreamName(stream, consumer string) string {
	return envelope.Retries{Stream: stream, Consumer: consumer}.Name()
}

func retriesOf(c *jetstream.Consumer) envelope.Retries {
	return envelope.Retries{Stream: c.Stream(), Consumer: c.Name()}
}

// retryStream is an open retry stream, with the consumer that delivers its due messages.
type retryStream struct {
	store *retrystore.Store
	due   *jetstream.Consumer
	// limit is the source consumer's MaxAckPending, as it was last copied to due.
	limit int
}

// useRetries opens the retry stream as the config needs it, and makes it the run's.
func (r *run) useRetries(ctx context.Context) (*retryStream, error) {
	s, err := r.openRetries(ctx, r.cfg.retryOptions())
	if err == nil {
		r.store.Store(s.store)
	}
	return s, err
}

func (r *run) openRetries(ctx context.Context, o retrystore.Options) (*retryStream, error) {
	names := retriesOf(r.consumer)
	store, err := retrystore.Open(ctx, r.js, names, o)
	switch unsupported := errors.Is(err, jetstream.ErrUnsupported); {
	case unsupported && r.cfg.storesKeys():
		return nil, fmt.Errorf("worker: Key, PerKey.Shared and PerKey.Ordered need nats-server 2.12 or later: %w", err)
	case unsupported && r.cfg.ParkAfter > 0:
		return nil, fmt.Errorf("worker: ParkAfter needs message schedules: %w", err)
	case err != nil:
		return nil, fmt.Errorf("worker: open the retry stream %s: %w", names.Name(), markUnsafe(err))
	}
	due, err := store.OpenDue(ctx, &r.consumer.CachedInfo().Config)
	if err != nil {
		return nil, fmt.Errorf("worker: open the consumer of the retry stream %s: %w", names.Name(), markUnsafe(err))
	}
	s := &retryStream{store: store, due: due}
	r.limitDue(ctx, s)
	return s, nil
}

func markUnsafe(err error) error {
	if errors.As(err, new(*retrystore.UnsafeError)) {
		return fmt.Errorf("%w: %w", ErrUnsafeConsumer, err)
	}
	return err
}

// limitDue gives the retry stream's consumer the same MaxAckPending as the source consumer.
func (r *run) limitDue(ctx context.Context, s *retryStream) {
	limit := r.consumer.CachedInfo().Config.MaxAckPending
	if limit == s.limit {
		return
	}
	err := s.store.LimitDue(ctx, s.due, limit)
	if !jetstream.IsTransient(err) {
		s.limit = limit
	}
	if err != nil && ctx.Err() == nil {
		r.problems.report(r.retryStreamProblem("could not be given the consumer's MaxAckPending, so for retries that limit holds only within each worker", err))
	}
}

// serveRetries feeds the dispatcher from the retry stream whenever one exists, even if the config needs none. So
// nothing is stranded there when a new config stops parking. s is the stream if it is open already, or else nil.
func (r *run) serveRetries(ctx context.Context, s *retryStream) error {
	defer r.engine.EnterLoop()()
	needed, pause := r.cfg.needsRetryStream(), recheckEvery
	if needed {
		pause = reopenEvery
	}
	for ; ; s = nil {
		err := reprise.ErrDisconnected
		if s == nil && r.engine.Online() {
			s, err = r.useRetries(ctx)
		}
		if s != nil {
			r.retryState.Store(nil)
			err = r.serveRetryStream(ctx, s)
		}
		if !needed && errors.Is(err, jetstream.ErrStreamNotFound) {
			r.store.Store(nil)
		}
		again := time.After(pause)
		switch unsafe, refused := errors.Is(err, ErrUnsafeConsumer), errors.Is(err, reprise.ErrPermission); {
		case ctx.Err() != nil, err == nil, errors.Is(err, reprise.ErrDraining), errors.Is(err, reprise.ErrClosed):
			<-ctx.Done() // The end of the connection ends the run.
			return nil
		case needed && (unsafe || refused):
			return err
		case refused && r.store.Load() == nil:
			again = nil // It lacks the permission, so it looks again only if it creates the stream itself.
		case unsafe, r.store.Load() != nil:
			r.retryState.Store(&err)
			r.problems.report(r.retryStreamProblem("cannot be read", err))
		default:
			r.retryState.Store(nil)
		}
		if errors.Is(err, errReplaced) {
			continue
		}
		select {
		case <-again:
		case <-r.parking.opened:
		case <-ctx.Done():
			return nil
		}
	}
}

// serveRetryStream reads and sweeps one retry stream, until ctx ends or the stream fails.
func (r *run) serveRetryStream(ctx context.Context, s *retryStream) error {
	f, err := r.openFeed(sched.Due, s.due, s.store)
	if err != nil {
		return err
	}
	defer f.flow.Close()
	r.consumerFeed.info.request() // New controls tell the scheduler that jobs can now be stored.

	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var feeding sync.WaitGroup
	feeding.Go(func() { stop(cmp.Or(f.run(serving, r.dispatch), reprise.ErrDraining)) })
	stop(r.sweep(serving, s, f))
	feeding.Wait()
	return context.Cause(serving)
}

// sweep maintains the retry stream until ctx ends: it releases overdue retries, removes stale notes and
// reports problems. It returns an error if the stream can no longer be used.
func (r *run) sweep(ctx context.Context, s *retryStream, due *feed) error {
	sweeper, rescues, opened := s.store.NewSweeper(), &feed{source: sched.Rescue, store: s.store}, s.store.Info()
	defer func() {
		last, cancel := context.WithTimeout(r.requestCtx, lookupTime)
		defer cancel()
		sweeper.Close(last)
	}()
	var tidiedAt time.Time
	for pause := time.Duration(0); wait.Sleep(ctx, pause) == nil; {
		if pause = reopenEvery; !r.engine.Online() {
			continue
		}
		if time.Since(tidiedAt) >= tidyNotesEvery {
			tidiedAt = time.Now()
			r.tidyNotes(ctx, s)
		}
		round, err := sweeper.Sweep(ctx)
		pause = round.Pause
		if created := s.store.Info().Created; created.After(opened.Created) && created.After(opened.Timestamp) {
			return errReplaced
		}
		if err := cmp.Or(s.store.Check(), s.store.CheckDue(&s.due.CachedInfo().Config)); err != nil {
			return fmt.Errorf("worker: the retry stream %s, or its consumer, has been changed: %w", s.store.Name(), markUnsafe(err))
		}
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		} else if err != nil && ctx.Err() == nil && r.engine.Online() {
			r.problems.report(r.retryStreamProblem("cannot be searched for overdue retries", err))
		}
		for _, p := range retryProblems(s.store, round.Overdue, round.Stuck, &r.cfg) {
			r.problems.report(p)
		}
		if r.dispatch.wantsRescue() {
			if m := sweeper.Rescue(&round); m != nil {
				r.dispatch.arrived(rescues, []*receive.Delivery{(*receive.Delivery)(m)})
			}
		}
		if r.limitDue(ctx, s); s.limit > 1 && due.flow.Waiting() >= s.limit {
			r.problems.report(Problem{
				Kind:   ProblemStall,
				Detail: fmt.Sprintf("all %d of MaxAckPending are taken by messages of the retry stream that wait for a retry, and hold up those behind them", s.limit),
				Cure:   stallCure,
			})
		}
	}
	return ctx.Err()
}

const retryStreamCure = "check that it has a leader and room, and that the worker has the permissions for it"

func (r *run) retryStreamProblem(what string, err error) Problem {
	p := Problem{
		Kind: ProblemRetryStream, Err: err,
		Detail: fmt.Sprintf("the retry stream %s %s", retriesOf(r.consumer).Name(), what),
		Cure:   retryStreamCure,
	}
	switch {
	case errors.Is(err, retrystore.ErrNoRoom):
		p.Cure = "raise its limits, or the worker's RetryMaxBytes"
	case startup.IsNotFound(err):
		p.Cure = "do not delete it or its consumer while workers run; a worker that needs them creates them again"
	case retrystore.LacksRoom(err):
		p.Cure = "make room in the account, or raise its limits"
	}
	return p
}
