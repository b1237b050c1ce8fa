package worker

import (
	"context"
	"errors"
	"sync"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// Worker is a handler with its config and counters. It is safe for concurrent use, and [Worker.Run] may
// be called several times, in turn or at once.
type Worker struct {
	cfg Config
	// routes is nil unless the worker is a mux. The most specific routes come first. fallback gets the
	// messages that match no route. In a worker from New, that is all of them.
	routes   []*route
	fallback route
	// batchHandler is nil unless the worker is from NewBatch. It takes the place of the fallback's handler.
	batchHandler BatchHandler
	batching     sched.Batching
	// concludesOffSlot says that none of the user's code has a part in settling a message, so that
	// another goroutine than the slot's may do it.
	concludesOffSlot bool
	counters         counters
	stopwatch        clock.Clock

	mu   sync.Mutex
	runs map[*run]struct{}
}

// New returns a worker that calls h for each message. It fails with [jetstream.ErrInvalidConfig] if cfg
// is invalid or h is nil. It sends nothing to the server.
func New(h Handler, cfg Config) (*Worker, error) {
	w, err := newWorker(cfg)
	if err != nil {
		return nil, err
	}
	if w.fallback.handler = cfg.wrap(h); w.fallback.handler == nil {
		return nil, invalidConfig("the handler is nil")
	}
	return w, nil
}

// newWorker returns a worker without a handler.
func newWorker(cfg Config) (*Worker, error) {
	if fault := cfg.fault(); fault != "" {
		return nil, invalidConfig(fault)
	}
	cfg.setDefaults()
	w := &Worker{cfg: cfg, concludesOffSlot: !cfg.concludesWithUserCode(), stopwatch: clock.Start(), runs: make(map[*run]struct{})}
	w.fallback.cfg = &w.cfg
	return w, nil
}

// Run handles the consumer's messages, its parked retries and its replayed dead letters. It carries on
// through reconnects and leader changes, and if the server does not answer at the start, it waits.
//
// When ctx ends or the connection drains, Run stops pulling, hands back the messages that have not
// started, and gives running handlers their [Config.Grace]. It returns nil once the server has every
// ack, or [ErrHandlersStuck] if a handler does not return.
//
// Run fails with [ErrUnsafeConsumer] as soon as a setting would lose messages. It also fails if the
// consumer is deleted or the connection closes.
//
// Under [Limits.Ordered], Run stands by for as long as another Run of the consumer is active.
func (w *Worker) Run(ctx context.Context, c *jetstream.Consumer) error {
	if c == nil {
		return invalidConfig("the consumer is nil")
	}
	id, problems := reprise.NewID(), newReporter(&w.cfg, c)
	for {
		if err := w.track(ctx, newRun(w, id, problems)); !errors.Is(err, errNotActive) {
			return err
		}
	}
}

// track runs r, and lists it for Health meanwhile.
func (w *Worker) track(ctx context.Context, r *run) error {
	w.mu.Lock()
	w.runs[r] = struct{}{}
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.runs, r)
	}()
	return r.run(ctx)
}
