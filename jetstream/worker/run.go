package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/envelope"
	"github.com/reprise-go/reprise/jetstream"
)

const (
	// unwindTime is how long a handler has to return once its context has ended at a stop.
	unwindTime = 2 * time.Second
	// flushTime bounds the wait for the server to take the last acks.
	flushTime = 5 * time.Second
)

// run is the state of one call of Run. Its goroutines are a feeder for the consumer
// and one for its retry stream, the pool's slots, the lease keeper and the stall watch.
type run struct {
	*Worker
	source  *jetstream.Consumer
	js      *jetstream.Client
	clock   clock.Clock
	retries envelope.Retries
	// store is nil until the retry stream is open.
	store atomic.Pointer[retryStore]

	pool   *pool
	keeper *keeper
	// alone is held for a trial that follows a crash.
	alone chan struct{}
	// naks counts the retries that wait in the consumer, since the stall watch last looked.
	naks     atomic.Int64
	reported sync.Map // When each ProblemKind was last reported.
}

func newRun(w *Worker, c *jetstream.Consumer) *run {
	return &run{
		Worker: w, source: c, js: c.Client(), clock: clock.Start(),
		retries: retriesOf(c), alone: make(chan struct{}, 1),
	}
}

// prepare checks the consumer, and opens the retry stream if the config needs one.
func (r *run) prepare(ctx context.Context) error {
	problems, err := Diagnose(ctx, r.source, &r.cfg)
	if err != nil {
		return err
	}
	if err := refuse(problems); err != nil {
		return err
	}
	for _, p := range problems {
		if p.Kind != ProblemStall { // It takes two looks to tell a stall from a busy moment.
			r.report(p)
		}
	}
	if r.cfg.needsRetryStream() {
		return r.openStore(ctx)
	}
	return nil
}

// serve works until ctx ends or the consumer fails, and then stops in order.
func (r *run) serve(ctx context.Context) error {
	source, err := newFeeder(r.source, &jetstream.PullOptions{MaxMessages: max(r.cfg.Prefetch, 0), Priority: r.cfg.Priority})
	if err != nil {
		return err
	}
	defer source.receiver.Close() // Last, since a drain of the connection waits for it.
	if r.cfg.Prefetch == 0 {
		source.pace = new(pace)
	}

	detached := context.WithoutCancel(ctx)
	handling, stopHandling := context.WithCancelCause(detached)
	defer stopHandling(ErrStopped)
	r.pool = newPool(handling, r.cfg.Concurrency, r.serveSlot)
	r.keeper = &keeper{pool: r.pool, shortest: r.shortestLease, changed: make(chan struct{}, 1)}
	keeping, stopKeeping := context.WithCancel(detached)
	var keeper sync.WaitGroup
	keeper.Go(func() { r.keeper.run(keeping) })

	feedErr := r.feed(ctx, source)
	stuckErr := r.finish(stopHandling)
	stopKeeping()
	keeper.Wait()
	if errors.Is(feedErr, reprise.ErrClosed) {
		return errors.Join(feedErr, stuckErr)
	}
	return errors.Join(feedErr, stuckErr, r.flush(detached))
}

// feed returns nil when ctx ends or the connection drains.
func (r *run) feed(ctx context.Context, source *feeder) error {
	feeding, stop := context.WithCancel(ctx)
	defer stop()
	var retriesErr error
	var others sync.WaitGroup
	others.Go(func() { r.watchStall(feeding) })
	others.Go(func() {
		if retriesErr = r.feedRetries(feeding); retriesErr != nil {
			stop()
		}
	})
	err := source.feed(feeding, r.pool)
	if errors.Is(err, feeding.Err()) || errors.Is(err, jetstream.ErrReceiverClosed) {
		err = nil
	}
	stop()
	others.Wait()
	return errors.Join(err, retriesErr)
}

// finish waits for the handlers, and ends their contexts when the grace period is over.
func (r *run) finish(stopHandling context.CancelCauseFunc) error {
	r.pool.close()
	select {
	case <-r.pool.done:
		return nil
	case <-r.js.Conn().Done(): // No ack can be sent any more.
	case <-time.After(r.cfg.Grace):
	}
	stopHandling(ErrStopped)
	select {
	case <-r.pool.done:
		return nil
	case <-time.After(unwindTime):
	}
	stuck := r.pool.held(nil)
	for _, m := range stuck {
		_ = nak(m, 0) // If this fails, the lease brings the message back.
		m.Abandon()
	}
	return fmt.Errorf("%w: %d messages were still held %v after their contexts ended", ErrHandlersStuck, len(stuck), unwindTime)
}

func (r *run) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, flushTime)
	defer cancel()
	if err := r.js.Conn().Flush(ctx); err != nil {
		return fmt.Errorf("worker: the last acks may not have reached the server: %w", err)
	}
	return nil
}

func (r *run) shortestLease() time.Duration {
	shortest := shortestLease(&r.source.CachedInfo().Config)
	if store := r.store.Load(); store != nil {
		shortest = min(shortest, shortestLease(&store.due.CachedInfo().Config))
	}
	return shortest
}

func shortestLease(cfg *jetstream.ConsumerConfig) time.Duration {
	shortest := cfg.Lease(1)
	for _, lease := range cfg.BackOff {
		shortest = min(shortest, lease)
	}
	return shortest
}
