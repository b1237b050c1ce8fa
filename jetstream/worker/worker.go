package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
)

// Worker is a handler with its config and counters. It is safe for many goroutines,
// and may run several times, in turn or at once.
type Worker struct {
	handler Handler
	cfg     Config
	// concludesOffSlot says that none of the user's code has a part in settling a message.
	concludesOffSlot bool
	counters         counters

	mu   sync.Mutex
	runs map[*run]struct{}
}

// New checks cfg and returns a worker. It sends nothing.
func New(h Handler, cfg Config) (*Worker, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	for _, wrap := range slices.Backward(cfg.Middleware) {
		if h != nil {
			h = wrap(h)
		}
	}
	if h == nil {
		return nil, fmt.Errorf("%w for a worker: the handler is nil", jetstream.ErrInvalidConfig)
	}
	cfg.setDefaults()
	return &Worker{handler: h, cfg: cfg, concludesOffSlot: !cfg.concludesWithUserCode(), runs: make(map[*run]struct{})}, nil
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
		return fmt.Errorf("%w for a worker: the consumer is nil", jetstream.ErrInvalidConfig)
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
