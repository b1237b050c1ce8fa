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
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// unwindTime is how long a handler has to return once its context has ended at a stop.
	unwindTime = 2 * time.Second
	// giveUpTime is how long requests to the server then have to return, after they are cancelled.
	giveUpTime = 250 * time.Millisecond
	// flushTime bounds the wait for the server to take the last acks.
	flushTime = 5 * time.Second
)

// errStopAsked is the cause of a stop that is not a failure.
var errStopAsked = errors.New("worker: asked to stop")

// run is the state of one call of Run. Under Ordered, a call of Run makes a new run each time that it
// has ceased to be the active one. docs/architecture.md lists a run's goroutines.
type run struct {
	*Worker
	// id names the call of Run in the retry stream.
	id       string
	keys     sched.Keys
	consumer *jetstream.Consumer
	js       *jetstream.Client
	engine   *conn.Conn
	clock    clock.Clock
	problems *reporter
	// stop begins the stop. Its cause is the result of Run, unless it is errStopAsked.
	stop context.CancelCauseFunc
	// stopHandling ends the contexts of all handlers.
	stopHandling context.CancelCauseFunc
	// requestCtx is the context of the worker's own requests about a message. No hook or handler can end
	// it, and it outlasts the handlers' contexts.
	requestCtx context.Context

	// checkedAt is when the start read the consumer's info.
	checkedAt   clock.Instant
	serverClock retrystore.ServerClock
	stream      sourceStream
	flows       flowSet
	// store is nil while there is no retry stream.
	store      atomic.Pointer[retrystore.Store]
	parking    onDemandParking
	breakers   breakerNotifier
	handled    recentlyHandled
	linkBreaks atomic.Uint64
	// pausedAtStart has the keys that were paused when the run last started.
	pausedAtStart map[string]bool
	// warned says that the start has reported the problems of the settings.
	warned bool
	// standby says that another run of an ordered consumer is the active one.
	standby atomic.Bool

	// These are set before state becomes nil.
	consumerFeed *feed
	dispatch     *dispatcher
	monitor      *monitor
	shelves      *shelves
	// state is why the run is not working, or nil. retryState is why it gets no retries, or
	// nil. Both are for Health.
	state, retryState atomic.Pointer[error]
}

func newRun(w *Worker, id string, problems *reporter) *run {
	c := problems.consumer
	r := &run{Worker: w, id: id, keys: w.keys(), consumer: c, js: c.Client(), engine: (*conn.Conn)(c.Client().Conn()), problems: problems}
	r.clock, r.stream.consumer, r.breakers.run = r.engine.Clock(), c, r
	r.parking.opened = make(chan struct{}, 1)
	r.state.Store(new(fmt.Errorf("%w: it is starting", ErrNotRunning)))
	return r
}

// run starts, works and stops. A drain of the connection waits until it has returned.
func (r *run) run(parent context.Context) error {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	r.stop = stop
	defer stop(errStopAsked)
	defer context.AfterFunc(parent, func() { stop(errStopAsked) })()
	if parent.Err() != nil {
		return nil
	}
	observer := &linkObserver{r}
	if err := r.engine.Join(observer); errors.Is(err, reprise.ErrDraining) || r.engine.Drained() {
		return nil
	} else if err != nil {
		return err
	}
	defer r.engine.Leave(observer)
	defer r.engine.EnterLoop()() // OnProblem may drain the connection.

	var retries *retryStream
	var active *retrystore.Claim
	var err error
	if r.keys.Ordered {
		retries, active, err = r.standBy(ctx)
	} else {
		retries, err = r.start(ctx)
	}
	switch {
	case err == nil:
		err = r.serve(ctx, retries, active)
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

// serve works until ctx ends, and then stops in order. active is nil unless the run is ordered.
func (r *run) serve(ctx context.Context, retries *retryStream, active *retrystore.Claim) error {
	detached := context.WithoutCancel(ctx)
	handlerCtx, stopHandling := context.WithCancelCause(receive.WithConn(detached, r.engine))
	defer stopHandling(ErrStopped)
	requestCtx, stopRequests := context.WithCancel(detached)
	r.requestCtx, r.stopHandling = requestCtx, stopHandling

	var err error
	if r.consumerFeed, err = r.openFeed(sched.Consumer, r.consumer, nil); err != nil {
		stopRequests()
		if errors.Is(err, reprise.ErrDraining) {
			r.stop(errStopAsked)
		}
		r.stop(err)
		return nil
	}
	r.monitor = newMonitor(r)
	r.consumerFeed.info.observer = r.monitor
	r.dispatch = newDispatcher(handlerCtx, r, r.monitor.control(r.consumer.CachedInfo()))
	r.shelves = newShelves(r)
	r.state.Store(nil)
	r.standby.Store(false)

	var feeding sync.WaitGroup
	if active != nil {
		own := r.shelves.add(retries.store, envelope.OrderedShelf, active)
		r.shelves.setWriteShelf(own)
		feeding.Go(func() { r.keepOrder(ctx, own) })
	} else {
		feeding.Go(func() { r.shelves.watch(ctx) })
	}
	feeding.Go(func() { r.stop(cmp.Or(r.consumerFeed.run(ctx, r.dispatch), errStopAsked)) })
	feeding.Go(func() { r.stop(cmp.Or(r.serveRetries(ctx, retries), errStopAsked)) })
	feeding.Go(func() { r.monitor.watch(ctx) })
	feeding.Go(func() { r.watchStarvation(ctx) })
	feeding.Go(func() { r.followOperators(ctx) })
	if r.cfg.storesKeys() {
		feeding.Go(func() { r.reportHeldKeys(ctx) })
	}

	<-ctx.Done()
	r.state.Store(new(fmt.Errorf("%w: it is stopping", ErrNotRunning)))
	r.dispatch.stop()
	feeding.Wait()
	r.dispatch.pullsEnded()
	stuck := r.awaitJobs(stopRequests)
	r.breakers.notifying.Wait()
	stopRequests()
	r.monitor.endTurn(detached)
	r.consumerFeed.flow.Close()
	defer r.shelves.close(errors.Is(stuck, ErrHandlersStuck)) // Last, so that the next owner finds the acks sent.
	return errors.Join(stuck, r.flush(detached))
}

// awaitJobs waits at a stop for the jobs that the run holds. After the grace period it ends the
// handlers' contexts, then the worker's own requests, and at last it hands back what is left.
func (r *run) awaitJobs(stopRequests context.CancelFunc) error {
	select {
	case <-r.dispatch.done:
		return nil
	case <-r.engine.Done(): // No ack can be sent any more.
	case <-r.dispatch.handlerCtx.Done(): // The run is no longer the active one.
	case <-time.After(r.cfg.Grace):
	}
	r.stopHandling(ErrStopped)
	select {
	case <-r.dispatch.done:
		return nil
	case <-time.After(unwindTime):
	}
	stopRequests()
	select {
	case <-r.dispatch.done:
		return errors.New("worker: the server did not answer in time for the last messages to be settled")
	case <-time.After(giveUpTime):
	}
	unsettled, running := r.dispatch.abort()
	var last int
	for _, j := range unsettled {
		w := &j.Msg
		if w.delivery == nil { // It was being read back.
			continue
		}
		if !w.delivery.Acked() && !w.comesBack() {
			last++
		}
		r.nak(w)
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

// flush waits until the server has the last acks. During an outage it fails only if acks may have been lost.
func (r *run) flush(ctx context.Context) error {
	const ackSubjects, courtesy = "$JS.ACK.", 250 * time.Millisecond
	holding := r.flows.holdingAcks()
	unsent := len(holding) > 0 || r.engine.HoldsFor(ackSubjects)
	if r.engine.Ended() != nil || !unsent && !r.engine.Online() {
		return nil
	}
	// The server answers in order, so it has whatever was sent well before a request that it has answered.
	settledAt := r.dispatch.lastSettled()
	needed := unsent || settledAt != 0 && settledAt.Add(time.Second) > r.consumerFeed.info.askedAt()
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

// linkObserver stops a run when its connection drains or closes, and counts broken links.
type linkObserver struct{ run *run }

func (*linkObserver) LinkUp()                       {}
func (o *linkObserver) LinkDown()                   { o.run.linkBreaks.Add(1) }
func (*linkObserver) Refused(*conn.PermissionError) {}
func (o *linkObserver) Drain()                      { o.run.stop(errStopAsked) }
func (o *linkObserver) Close(err error)             { o.run.stop(err) }
