package main

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// work is the whole worker. It never gives up on an entry, so an account waits until its failed
// entry succeeds. Run as many workers as you like: one is active, and the others stand by.
func work(ctx context.Context, js *jetstream.Client, post worker.Handler) error {
	consumer, err := worker.CreateConsumer(ctx, js, "LEDGER", "poster")
	if err != nil {
		return err
	}
	w, err := worker.New(post, worker.Config{
		Key:     worker.KeyFromToken(1), // ledger.<account>
		PerKey:  worker.Limits{Ordered: true},
		Backoff: ack.Exponential{Base: 100 * time.Millisecond, Max: time.Second},
	})
	if err != nil {
		return err
	}
	return w.Run(ctx, consumer)
}
