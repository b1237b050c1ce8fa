package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
)

// An endpoint is a resolved Endpoint with its subscription and its counts.
type endpoint struct {
	Endpoint

	forDiscovery bool // It answers PING, INFO or STATS, and the service can do without it.
	sub          atomic.Pointer[reprise.Subscription]
	served       atomic.Bool // Its slots have been started.
	counter      counter
}

// A run is the state of a running service.
//
// Each endpoint has one subscription, and as many slots as its Concurrency. A slot is a goroutine
// that receives from the subscription. It calls the handler and replies inside its receive loop, so
// that a drain of the connection waits for the reply.
type run struct {
	nc     *reprise.Conn
	logger *slog.Logger

	// These contexts end in this order.
	serving  context.Context // Ends when the stop begins.
	handling context.Context // Ends when the grace has passed. Handlers get it.
	replying context.Context // Ends when the slots must return.

	stop        context.CancelFunc
	endHandling context.CancelCauseFunc
	endReplying context.CancelFunc

	slots      sync.WaitGroup
	inHandler  atomic.Int64 // Calls of handlers that have not returned.
	notStarted atomic.Int64 // Requests that the stop had no time for.

	mu        sync.Mutex
	endpoints []*endpoint // Those with a subscription. None is added once serving has ended.
	err       error       // The first failure.
}

func newRun(ctx context.Context, nc *reprise.Conn, logger *slog.Logger) *run {
	r := &run{nc: nc, logger: logger}
	r.serving, r.stop = context.WithCancel(ctx)
	r.handling, r.endHandling = context.WithCancelCause(context.WithoutCancel(ctx))
	r.replying, r.endReplying = context.WithCancel(context.WithoutCancel(ctx))
	return r
}

// listen subscribes, waits for the server's confirmation, and starts slots for the endpoints that
// the server has not refused. It starts them even after an error, because requests may already have
// arrived.
func (r *run) listen(ctx context.Context, endpoints ...*endpoint) error {
	r.mu.Lock()
	if r.serving.Err() != nil {
		r.mu.Unlock()
		return ErrNotRunning
	}
	r.slots.Add(1) // A stop must wait for the slots that are about to start.
	defer r.slots.Done()
	subscribed, err := r.subscribe(endpoints)
	r.endpoints = append(r.endpoints, subscribed...)
	r.mu.Unlock()

	if err == nil {
		err = r.confirm(ctx)
	}
	for _, e := range subscribed {
		if refusal := e.refusal(); refusal != nil && !e.forDiscovery {
			err = cmp.Or(err, refusal)
			continue
		}
		e.served.Store(true)
		for range e.Concurrency {
			r.startSlot(e)
		}
	}
	return err
}

// subscribe subscribes the endpoints in order. It stops at the first error, and returns those that
// have succeeded.
func (r *run) subscribe(endpoints []*endpoint) ([]*endpoint, error) {
	for i, e := range endpoints {
		options := reprise.SubscribeOptions{Queue: e.Queue, PendingMessages: e.PendingMessages, PendingBytes: e.PendingBytes}
		if e.PendingMessages > 0 { // A subscription also counts the messages that are being handled.
			options.PendingMessages += min(e.Concurrency, math.MaxInt-e.PendingMessages)
		}
		sub, err := r.nc.Subscribe(e.Subject, &options)
		if err != nil {
			return endpoints[:i], e.wrap(err)
		}
		e.sub.Store(sub)
	}
	return endpoints, nil
}

// confirm waits until the server has accepted or refused each subscription so far.
func (r *run) confirm(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.serving, cancel)()

	err := r.nc.Flush(ctx)
	if err != nil && r.serving.Err() != nil {
		return ErrNotRunning
	}
	return err
}

// refusal returns the error that the endpoint's subscription has ended with, if any.
func (e *endpoint) refusal() error {
	sub := e.sub.Load()
	if !isClosed(sub.Done()) {
		return nil
	}
	return e.wrap(sub.Consume(context.Background(), func(*msg.Msg) {})) // It has no messages left.
}

// wrap adds the endpoint's name to an error that is not nil.
func (e *endpoint) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("service: endpoint %q: %w", e.Name, err)
}

func (r *run) startSlot(e *endpoint) {
	r.slots.Go(func() {
		returned := false
		defer func() {
			if !returned { // The handler has called runtime.Goexit.
				r.startSlot(e)
			}
		}()
		err := r.receive(e)
		returned = true

		switch {
		case err == nil: // The subscription was drained, by the stop or with its connection.
			r.stop()
		case e.forDiscovery && !errors.Is(err, reprise.ErrClosed):
			r.logger.WarnContext(r.replying, "reprise: a service cannot be discovered", "subject", e.Subject, "error", err)
		default:
			r.fail(e.wrap(err))
		}
	})
}

// receive answers the endpoint's requests until its subscription or the run ends.
func (r *run) receive(e *endpoint) error {
	return e.sub.Load().Consume(r.replying, func(request *msg.Msg) { r.answer(e, request) })
}

// fail begins the stop, and makes Run return err unless an earlier error was recorded.
func (r *run) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = cmp.Or(r.err, err)
	r.stop()
}
