package service

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/plain"
)

// stepLimit bounds each of the two steps of a stop that follow the grace period: the wait for
// handlers whose contexts have ended, and the flush.
const stepLimit = 2 * time.Second

// finish carries out the stop, once serving has ended, and returns the result of Run.
func (r *run) finish(grace time.Duration) error {
	r.mu.Lock()
	endpoints := r.endpoints
	r.mu.Unlock()
	for _, e := range endpoints {
		_ = e.sub.Load().Drain(r.serving) // With a context that has ended, this only begins the drain.
	}
	idle := make(chan struct{})
	go func() {
		r.slots.Wait()
		close(idle)
	}()

	select {
	case <-idle:
	case <-r.nc.Done():
	case <-time.After(grace):
	}
	r.endHandling(ErrStopped)

	// Every slot may be stuck in a handler, so new goroutines send error replies to the requests
	// that still wait.
	var refusing sync.WaitGroup
	for _, e := range endpoints {
		refusing.Go(func() { _ = r.receive(e) }) // The slots report the subscription's error.
	}
	select {
	case <-idle:
	case <-time.After(stepLimit):
	}
	r.endReplying()
	refusing.Wait()

	unfinished := r.abandon(endpoints)
	unsent := r.flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.err, unfinished, unsent)
}

// abandon ends the subscriptions, and reports the requests that the stop has not finished.
func (r *run) abandon(endpoints []*endpoint) error {
	if count := r.notStarted.Load(); count > 0 {
		r.logger.WarnContext(r.replying, "reprise: a service has turned requests away, since its Grace had passed", "requests", count)
	}
	pending := 0
	for _, e := range endpoints {
		sub := e.sub.Load()
		pending += sub.Stats().PendingMessages
		sub.Unsubscribe()
	}
	var stuck, unanswered error
	running := int(r.inHandler.Load())
	if running > 0 {
		stuck = fmt.Errorf("%w: %s had not returned", ErrHandlersStuck, plain.Count(running, "call"))
	}
	if pending > running {
		unanswered = fmt.Errorf("service: the stop has left %s without a reply", plain.Count(pending-running, "request"))
	}
	return errors.Join(stuck, unanswered)
}

// flush waits until the server has the last replies.
func (r *run) flush() error {
	if status := r.nc.Status(); (status == reprise.Connecting || status == reprise.Reconnecting) && r.nc.Buffered() == 0 {
		return nil // There is no link to wait on, and nothing to send on the next.
	}
	ctx, cancel := context.WithTimeout(context.Background(), stepLimit)
	defer cancel()
	// A closed connection has done its own flush, and its Close or Drain reports the result.
	if err := r.nc.Flush(ctx); err != nil && !errors.Is(err, reprise.ErrClosed) {
		return fmt.Errorf("service: the server has not confirmed the last replies: %w", err)
	}
	return nil
}
