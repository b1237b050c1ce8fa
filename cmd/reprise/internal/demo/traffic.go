package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

const (
	// firstBurst is how many messages each stream starts with, so that the first page has something to show.
	firstBurst = 400
	// keptMessages bounds each stream of a demo that is left running.
	keptMessages = 100_000
	// trafficPeriod is the period with which the traffic rises and falls.
	trafficPeriod = 40 * time.Second
)

// WithTraffic simulates a shop while do runs. Its streams have plain names and are not removed, so
// the server must be the demo's own. If the shop fails, do's context ends.
func WithTraffic(ctx context.Context, js *jetstream.Client, do func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	t := &traffic{js: js, stop: stop}
	var err error
	for _, d := range departments() {
		if err = t.open(ctx, d); err != nil {
			break
		}
	}
	if err == nil {
		err = do(ctx)
	}
	stop()
	t.running.Wait()
	return errors.Join(err, t.failure)
}

// traffic is the publishers and the workers of a shop.
type traffic struct {
	js      *jetstream.Client
	stop    context.CancelFunc
	running sync.WaitGroup

	failing sync.Once
	failure error
}

func (t *traffic) spawn(ctx context.Context, work func() error) {
	t.running.Go(func() {
		if err := work(); err != nil && ctx.Err() == nil {
			t.failing.Do(func() { t.failure = fmt.Errorf("the demo's shop has stopped: %w", err) })
			t.stop()
		}
	})
}

func (t *traffic) open(ctx context.Context, d department) error {
	if _, err := t.js.CreateStream(ctx, jetstream.StreamConfig{Name: d.stream, Subjects: []string{d.subjects}, MaxMsgs: keptMessages}); err != nil {
		return err
	}
	letters, err := deadletter.Open(ctx, t.js, d.stream, nil)
	if err != nil {
		return err
	}
	for _, cfg := range d.withoutWorker {
		if _, err := t.js.CreateConsumer(ctx, d.stream, cfg); err != nil {
			return err
		}
	}
	for _, j := range d.jobs {
		if err := t.startWorker(ctx, d.stream, j, letters); err != nil {
			return err
		}
	}
	for n := range firstBurst {
		if err := t.publish(ctx, d, n); err != nil {
			return err
		}
	}
	t.spawn(ctx, func() error { return t.keepPublishing(ctx, d) })
	return nil
}

func (t *traffic) startWorker(ctx context.Context, stream string, j job, letters *deadletter.Queue) error {
	consumer, err := worker.CreateConsumer(ctx, t.js, stream, j.consumer)
	if err != nil {
		return err
	}
	cfg := j.config
	cfg.DeadLetter, cfg.History, cfg.ParkAfter, cfg.Logger = letters, 10, time.Second, slog.New(slog.DiscardHandler)
	w, err := worker.New(j.handle, cfg)
	if err != nil {
		return err
	}
	t.spawn(ctx, func() error { return w.Run(ctx, consumer) })
	return nil
}

func (t *traffic) publish(ctx context.Context, d department, n int) error {
	subject, body, options := d.message(n)
	_, err := t.js.Publish(ctx, subject, body, &options)
	return err
}

func (t *traffic) keepPublishing(ctx context.Context, d department) error {
	began := time.Now()
	for n := firstBurst; ; n++ {
		swell := 1 + 0.8*math.Sin(2*math.Pi*float64(time.Since(began))/float64(trafficPeriod))
		if err := wait.Sleep(ctx, time.Duration(float64(d.gap)/swell)); err != nil {
			return err
		}
		// Ignore a transient error, such as a timeout after a laptop wakes from sleep.
		if err := t.publish(ctx, d, n); err != nil && !jetstream.IsTransient(err) {
			return err
		}
	}
}
