// Package demo shows failed orders being retried on time, and a dead letter with its replay. For
// the console's demo, it simulates the traffic of a shop.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/plain"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

const (
	consumerName = "billing"
	maxAttempts  = 4
	firstDelay   = 300 * time.Millisecond
	// orderGap keeps the orders' attempts apart, so that each row has a backlog of its own.
	orderGap = 60 * time.Millisecond
	// attemptTimeout bounds each wait for an attempt.
	attemptTimeout = 30 * time.Second
)

// demo is one run of the demo.
type demo struct {
	js       *jetstream.Client
	out      io.Writer
	stream   string
	consumer *jetstream.Consumer
	queue    *deadletter.Queue
	shop     *shop
	timeline *timeline
}

// Run plays the demo in streams of its own, which it removes even if ctx ends.
func Run(ctx context.Context, js *jetstream.Client, out io.Writer) (err error) {
	d := &demo{js: js, out: out, stream: "REPRISE_DEMO_" + reprise.NewID(), shop: newShop()}
	// Requests that create something are never cancelled, or the clean-up could run before they
	// take effect.
	uninterrupted := context.WithoutCancel(ctx)
	if _, err := js.CreateStream(uninterrupted, jetstream.StreamConfig{Name: d.stream, Subjects: []string{d.subject()}}); err != nil {
		return fmt.Errorf("create the demo's stream: %w", err)
	}
	defer func() { err = errors.Join(err, d.cleanUp(uninterrupted)) }()
	if d.consumer, err = worker.CreateConsumer(uninterrupted, js, d.stream, consumerName); err != nil {
		return err
	}
	if d.queue, err = deadletter.Open(uninterrupted, js, d.stream, nil); err != nil {
		return err
	}
	w, err := worker.New(d.shop.charge, worker.Config{
		Backoff: ack.Exponential{Base: firstDelay}, MaxAttempts: maxAttempts, DeadLetter: d.queue,
		Hooks: []worker.Hook{d.shop.hook()}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}

	working, stop := context.WithCancel(uninterrupted)
	ended := make(chan error, 1)
	go func() { ended <- w.Run(working, d.consumer); close(ended) }()
	defer func() { stop(); err = errors.Join(err, <-ended) }()
	d.timeline = newTimeline(out, d.consumer, d.shop.attempts, ended)
	return d.play(ctx)
}

func (d *demo) subject() string { return d.stream + ".orders" }

func (d *demo) play(ctx context.Context) error {
	fmt.Fprintf(d.out, "A worker charges %d orders. A failure is retried after %v, then after twice\n"+
		"as long each time. An order that fails %d times becomes a dead letter.\n\n", len(orders), firstDelay, maxAttempts)
	for i, o := range orders {
		ctx := ctx
		if i == 0 { // The worker has made its retry stream once it has had an order.
			ctx = context.WithoutCancel(ctx)
		}
		if _, err := d.js.Publish(ctx, d.subject(), []byte(o.id), nil); err != nil {
			return err
		}
		d.timeline.open++
		if err := d.timeline.next(ctx); err != nil {
			return err
		}
		time.Sleep(orderGap)
	}
	if err := d.timeline.finish(ctx); err != nil {
		return err
	}
	if err := d.showLetters(ctx); err != nil {
		return err
	}

	fmt.Fprint(d.out, "\nThe customer enters a new card, and the letter is replayed:\n\n")
	d.shop.cardRenewed.Store(true)
	replayed, err := d.queue.Replay(ctx, nil, nil)
	if err != nil {
		return err
	}
	d.timeline.open += replayed
	if err := d.timeline.finish(ctx); err != nil {
		return err
	}
	left, err := d.queue.Count(ctx, nil)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(d.out, "\n%s, and %s are left.\n", d.timeline.summary(), plain.Count(left, "dead letter"))
	return err
}

func (d *demo) showLetters(ctx context.Context) error {
	fmt.Fprint(d.out, "\nNothing is lost. The dead-letter queue holds:\n\n")
	for l, err := range d.queue.List(ctx, nil) {
		if err != nil {
			return err
		}
		fmt.Fprintf(d.out, "  letter %d: order %s, %d attempts by %s, last error %q\n", l.ID, plain.Line(string(l.Data)), l.Attempts, plain.Line(l.Consumer), l.Error)
	}
	return nil
}

// cleanUp removes the streams whose names contain this run's random ID.
func (d *demo) cleanUp(ctx context.Context) (failed error) {
	names := []string{worker.RetryStreamName(d.stream, consumerName), d.stream}
	if d.queue == nil { // An Open that has failed may have created it.
		d.queue, _ = deadletter.Open(ctx, d.js, d.stream, &deadletter.Config{MustExist: true})
	}
	if d.queue != nil {
		names = append(names, d.queue.Name())
	}
	for _, name := range names {
		if err := d.js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			failed = errors.Join(failed, fmt.Errorf("remove the stream %s yourself, since the demo could not: %w", name, err))
		}
	}
	return failed
}
