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

// Worker is a handler with its config and counters. It is safe for many goroutines,
// and may run several times, in turn or at once.
type Worker struct {
	cfg Config
	// routes is nil unless the worker is a mux. The most specific come first. fallback has
	// the messages that match none, which are all of a worker from New.
	routes   []*route
	fallback route
	// batchHandler is nil unless the worker is from NewBatch. It takes the place of the fallback's handler.
	batchHandler BatchHandler
	batching     sched.Batching
	// concludesOffSlot says that none of the user's code has a part in settling a message.
	concludesOffSlot bool
	counters         counters
	stopwatch        clock.Clock

	mu   sync.Mutex
	runs map[*run]struct{}
}

// New checks cfg and returns a worker. It sends nothing.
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

// Run handles the consumer's messages, its parked retries and its replayed dead
// letters, through reconnects and leader changes. If the server does not answer at the
// start, it waits. It fails with [ErrUnsafeConsumer] as soon as a setting would lose
// messages, and also if the consumer is deleted or the connection closes.
//
// When ctx ends or the connection drains, Run stops pulling, hands back what has not
// started, gives handlers their [Config.Grace], and returns nil once the server has
// every ack.
//
// Under [Limits.Ordered], Run stands by for as long as another is the active one.
func (w *Worker) Run(ctx context.Context, c *jetstream.Consumer) error {
	if c == nil {
		return invalidConfig("the consumer is nil")
	}
	id, problems := reprise.NewID(), newReporter(&w.cfg, c)
	for {
		if err := w.track(ctx, newRun(w, id, problems)); !errors.Is(err, errDeposed) {
			return err
		}
	}
}

// track runs r, and has Health look at it meanwhile.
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
