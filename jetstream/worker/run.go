package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// unwindTime is how long a handler has to return once its context has ended at a stop.
	unwindTime = 2 * time.Second
	// giveUpTime is how long those who still wait for the server then have to give up.
	giveUpTime = 250 * time.Millisecond
	// flushTime bounds the wait for the server to take the last acks.
	flushTime = 5 * time.Second
)

// errStopAsked is the cause of a stop that is no failure.
var errStopAsked = errors.New("worker: asked to stop")

// run is the state of one call of Run. docs/architecture.md lists its goroutines.
type run struct {
	*Worker
	consumer *jetstream.Consumer
	js       *jetstream.Client
	engine   *conn.Conn
	clock    clock.Clock
	problems *reporter
	// stop begins the stop. Its cause is the result of Run, unless it is errStopAsked.
	stop context.CancelCauseFunc
	// settling is the context of the worker's own requests about a message. No hook or
	// handler can end it, and it outlasts those of the handlers.
	settling context.Context

	// checkedAt is when the start read the consumer's info.
	checkedAt   clock.Instant
	serverClock retrystore.ServerClock
	stream      sourceStream
	flows       flowSet
	// store is nil while there is no retry stream.
	store atomic.Pointer[retrystore.Store]

	// These are set before state becomes nil.
	source   *feed
	dispatch *dispatcher
	monitor  *monitor
	// state is why the run is not at work, or nil. retryState is why its retries do not flow, or nil.
	state, retryState atomic.Pointer[error]
}

func newRun(w *Worker, c *jetstream.Consumer) *run {
	r := &run{Worker: w, consumer: c, js: c.Client(), engine: (*conn.Conn)(c.Client().Conn()), problems: newReporter(&w.cfg, c)}
	r.clock, r.stream.consumer = r.engine.Clock(), c
	r.state.Store(new(fmt.Errorf("%w: it is starting", ErrNotRunning)))
	return r
}

// run starts, works and stops. A drain of the connection waits for all three.
func (r *run) run(parent context.Context) error {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	r.stop = stop
	defer stop(errStopAsked)
	defer context.AfterFunc(parent, func() { stop(errStopAsked) })()
	if parent.Err() != nil {
		return nil
	}
	observer := &linkObserver{stop}
	if err := r.engine.Join(observer); errors.Is(err, reprise.ErrDraining) || r.engine.Drained() {
		return nil
	} else if err != nil {
		return err
	}
	defer r.engine.Leave(observer)
	defer r.engine.EnterLoop()() // OnProblem may drain the connection.

	retries, err := r.start(ctx)
	switch {
	case err == nil:
		err = r.serve(ctx, retries)
	case ctx.Err() == nil && !errors.Is(err, reprise.ErrDraining):
		return err
	default:
		stop(errStopAsked)
		err = nil // A stop during the start has nothing to clean up.
	}
	if cause := context.Cause(ctx); !errors.Is(cause, errStopAsked) {
		return errors.Join(cause, err)
	}
	return err
}

// serve works until ctx ends, and then stops in order.
func (r *run) serve(ctx context.Context, retries *retryStream) error {
	detached := context.WithoutCancel(ctx)
	handling, stopHandling := context.WithCancelCause(detached)
	defer stopHandling(ErrStopped)
	settling, stopSettling := context.WithCancel(detached)
	r.settling = settling

	var err error
	if r.source, err = r.openFeed(sched.Consumer, r.consumer, nil); err != nil {
		stopSettling()
		if errors.Is(err, reprise.ErrDraining) {
			r.stop(errStopAsked)
		}
		r.stop(err)
		return nil
	}
	r.monitor = newMonitor(r)
	r.source.info.observer = r.monitor
	r.dispatch = newDispatcher(handling, r, r.monitor.control(r.consumer.CachedInfo()))
	r.state.Store(nil)

	var feeding sync.WaitGroup
	feeding.Go(func() { r.stop(cmp.Or(r.source.run(ctx, r.dispatch), errStopAsked)) })
	feeding.Go(func() { r.stop(cmp.Or(r.serveRetries(ctx, retries), errStopAsked)) })
	feeding.Go(func() { r.monitor.watch(ctx) })
	feeding.Go(func() { r.watchStarvation(ctx) })

	<-ctx.Done()
	r.state.Store(new(fmt.Errorf("%w: it is stopping", ErrNotRunning)))
	r.dispatch.stop()
	feeding.Wait()
	r.dispatch.pullsEnded()
	stuck := r.finish(stopHandling, stopSettling)
	stopSettling()
	r.monitor.endTurn(detached)
	r.source.flow.Close()
	return errors.Join(stuck, r.flush(detached))
}

// finish waits for the jobs in hand, and ends the handlers' contexts when the grace period is over.
func (r *run) finish(stopHandling context.CancelCauseFunc, stopSettling context.CancelFunc) error {
	select {
	case <-r.dispatch.done:
		return nil
	case <-r.engine.Done(): // No ack can be sent any more.
	case <-time.After(r.cfg.Grace):
	}
	stopHandling(ErrStopped)
	select {
	case <-r.dispatch.done:
		return nil
	case <-time.After(unwindTime):
	}
	stopSettling()
	select {
	case <-r.dispatch.done:
		return errors.New("worker: the server did not answer in time for the last messages to be settled")
	case <-time.After(giveUpTime):
	}
	unsettled, running := r.dispatch.abort()
	var last int
	for _, j := range unsettled {
		d := j.Msg.delivery
		if !d.Acked() && !d.ComesBack() {
			last++
		}
		_ = d.HandBack(0) // If this fails, the lease brings the message back.
	}
	var stuck, lost error
	if running > 0 {
		stuck = fmt.Errorf("%w: %d still ran %v after their contexts ended", ErrHandlersStuck, running, unwindTime)
	}
	if last > 0 {
		lost = fmt.Errorf("worker: %d unfinished messages had reached the consumer's MaxDeliver, and will not be delivered again", last)
	}
	return errors.Join(stuck, lost)
}

// flush waits until the server has the last acks. It does not fail for an outage that cannot have cost any.
func (r *run) flush(ctx context.Context) error {
	const ackSubjects, courtesy = "$JS.ACK.", 250 * time.Millisecond
	holding := r.flows.holdingAcks()
	unsent := len(holding) > 0 || r.engine.HoldsFor(ackSubjects)
	if r.engine.Ended() != nil || !unsent && !r.engine.Online() {
		return nil
	}
	// The server answers in order, so it has whatever was sent well before a request that it has answered.
	settledAt := r.dispatch.lastSettled()
	needed := unsent || settledAt != 0 && settledAt.Add(time.Second) > r.source.info.askedAt()
	limit := courtesy
	if needed {
		limit = flushTime
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var err error
	for _, flow := range holding {
		err = cmp.Or(err, flow.AwaitAcks(ctx))
	}
	if err = cmp.Or(err, r.engine.Flush(ctx)); err != nil && needed {
		return fmt.Errorf("worker: the last acks may not have reached the server: %w", err)
	}
	return nil
}

// linkObserver stops a run when its connection drains or closes. It is a conn.Member.
type linkObserver struct{ stop context.CancelCauseFunc }

func (*linkObserver) LinkUp()                       {}
func (*linkObserver) LinkDown()                     {}
func (*linkObserver) Refused(*conn.PermissionError) {}
func (o *linkObserver) Drain()                      { o.stop(errStopAsked) }
func (o *linkObserver) Close(err error)             { o.stop(err) }
