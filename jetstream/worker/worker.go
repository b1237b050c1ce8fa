package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise-go/reprise/jetstream"
)

// Worker is a handler with its config and counters. It is safe for many goroutines,
// and may run several times, in turn or at once.
type Worker struct {
	handler  Handler
	cfg      Config
	counters counters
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
	return &Worker{handler: h, cfg: cfg}, nil
}

// Run handles the consumer's messages, its parked retries and its replayed dead
// letters, through reconnects and leader changes. It fails at once with
// [ErrUnsafeConsumer] if a setting would lose messages, and later if the consumer is
// deleted or the connection closes.
//
// When ctx ends or the connection drains, Run stops pulling, hands back what has not
// started, gives handlers their [Config.Grace], and returns nil once the server has
// every ack.
func (w *Worker) Run(ctx context.Context, c *jetstream.Consumer) error {
	if c == nil {
		return fmt.Errorf("%w for a worker: the consumer is nil", jetstream.ErrInvalidConfig)
	}
	r := newRun(w, c)
	if err := r.prepare(ctx); err != nil {
		if ctx.Err() != nil {
			return nil // A stop during the start has nothing to clean up.
		}
		return err
	}
	return r.serve(ctx)
}

// CreateConsumer creates a durable pull consumer that suits a worker, of the subjects
// that match the filters, or of the whole stream. If one of that name exists, it gets
// these filters and keeps its other settings.
func CreateConsumer(ctx context.Context, js *jetstream.Client, stream, name string, filters ...string) (*jetstream.Consumer, error) {
	c, err := js.Consumer(ctx, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		// A create changes no consumer: neither one that is made meanwhile, nor one that a starting server denies.
		cfg := jetstream.ConsumerConfig{Durable: name, AckPolicy: jetstream.AckExplicit, MaxDeliver: -1}
		if c, err = js.CreateConsumer(ctx, stream, withFilters(cfg, filters)); !errors.Is(err, jetstream.ErrConsumerExists) {
			return c, err
		}
		c, err = js.Consumer(ctx, stream, name)
	}
	if err != nil {
		return nil, err
	}
	cfg := c.CachedInfo().Config
	if slices.Equal(filters, cfg.FilterSubjects) && cfg.FilterSubject == "" || slices.Equal(filters, []string{cfg.FilterSubject}) {
		return c, nil
	}
	return js.UpdateConsumer(ctx, stream, withFilters(cfg, filters))
}

func withFilters(cfg jetstream.ConsumerConfig, filters []string) jetstream.ConsumerConfig {
	cfg.FilterSubject, cfg.FilterSubjects = "", filters
	if len(filters) == 1 {
		cfg.FilterSubject, cfg.FilterSubjects = filters[0], nil
	}
	return cfg
}
