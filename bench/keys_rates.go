package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// A rateStage measures how fast a running worker handles healthy messages, with a trivial handler.
type rateStage struct {
	*stage
	name string
	cfg  worker.Config
	key  func(int) string
	// blocked is how many messages are published first, on the keys from blockedKey. They fail, and
	// stay in the backlog.
	blocked    int
	blockedKey func(int) string

	handled     atomic.Int64
	first, last atomic.Int64 // When the first and the last message of a round were handled.
	round       int64
	sent        int
	rates       []float64
}

func (r *rateStage) handle(_ context.Context, m *jetstream.Msg) error {
	if m.Subject()[len("bench.")] == 'x' {
		return errDown
	}
	switch r.handled.Add(1) % r.round {
	case 1:
		r.first.Store(time.Now().UnixNano())
	case 0:
		r.last.Store(time.Now().UnixNano())
	}
	return nil
}

func (r *rateStage) prepare(ctx context.Context, round int) (err error) {
	if r.stage, err = newStage(ctx); err != nil {
		return err
	}
	r.round, r.cfg.Concurrency, r.cfg.Backoff = int64(round), workerConcurrency, ack.Schedule{time.Hour}
	r.work(r.cfg, r.handle)
	if r.blocked == 0 {
		return nil
	}
	return errors.Join(r.publish(r.blocked, r.blockedKey), r.awaitSetAside(500))
}

// measure publishes a round while the consumer is paused, so that publishing is not on the clock.
func (r *rateStage) measure() error {
	from := r.sent
	r.sent += int(r.round)
	r.last.Store(0)
	err := errors.Join(
		r.consumer.Pause(r.ctx, time.Now().Add(time.Hour)), r.publish(int(r.round), func(i int) string { return r.key(from + i) }),
		r.consumer.Resume(r.ctx), r.await(func() bool { return r.last.Load() != 0 }))
	r.rates = append(r.rates, float64(r.round)/time.Duration(r.last.Load()-r.first.Load()).Seconds())
	return err
}

// compareRates measures the stages in turn. The first round of each is to warm up.
func compareRates(ctx context.Context, o *options, messages int, stages []*rateStage, atEnd func()) error {
	for _, r := range stages {
		err := r.prepare(ctx, max(messages, 2))
		if r.stage != nil {
			defer r.close()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	for round := range o.rounds + 1 {
		for i := range stages {
			r := stages[(i+round)%len(stages)]
			if err := r.measure(); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
		}
	}
	for _, r := range stages {
		r.rates = r.rates[1:]
	}
	atEnd()
	return nil
}

func keyedThroughput(ctx context.Context, o *options, report keysReport) error {
	thousand := keysOf("k", 1000)
	unkeyed := &rateStage{name: "Without keys", key: thousand}
	keyed := []*rateStage{
		{name: "1000 keys, 5 at once", key: thousand, cfg: worker.Config{Key: keyOf, PerKey: worker.Limits{Concurrency: 5, Breaker: &worker.Breaker{}}}},
		{name: "One key, 5 at once", key: oneKey("k"), cfg: worker.Config{Key: keyOf, PerKey: worker.Limits{Concurrency: 5}}},
	}
	ordered := &rateStage{name: "1000 ordered keys", key: thousand, cfg: worker.Config{Key: keyOf, PerKey: worker.Limits{Ordered: true}}}
	shared := &rateStage{name: "1000 keys, shared limits", key: thousand, cfg: worker.Config{Key: keyOf, PerKey: worker.Limits{Concurrency: 5, Shared: true}}}
	return errors.Join(compareRates(ctx, o, o.scaled(100_000), append(keyed, unkeyed, ordered), func() {
		report(unkeyed.name+", messages/s", figure(median(unkeyed.rates)))
		for _, r := range keyed {
			report(r.name+", share of that", atLeast(medianRatio(r.rates, unkeyed.rates), 0.8))
		}
		report(ordered.name+", messages/s", atLeast(median(ordered.rates), 20_000))
	}), compareRates(ctx, o, o.scaled(10_000), []*rateStage{shared}, func() {
		report(shared.name+", messages/s", figure(median(shared.rates)))
	}))
}

// keysAtScale compares each case with a worker that has 1000 healthy keys. The heap is that of both.
func keysAtScale(ctx context.Context, o *options, report keysReport) error {
	thousand := keysOf("k", 1000)
	cfg := worker.Config{Key: keyOf, ParkAfter: time.Minute, PerKey: worker.Limits{
		Concurrency: 5, Breaker: &worker.Breaker{Failures: 1, Cooldown: ack.Schedule{time.Hour}},
	}}
	for _, r := range []*rateStage{
		{name: "A million distinct keys", key: func(i int) string { return "k" + strconv.Itoa(i) }},
		{name: "10,000 blocked keys of 10 messages", key: thousand, blocked: o.scaled(100_000), blockedKey: keysOf("x", o.scaled(10_000))},
		{name: "100,000 behind one key", key: thousand, blocked: o.scaled(100_000), blockedKey: oneKey("x")},
	} {
		base := &rateStage{name: "1000 healthy keys", key: thousand, cfg: cfg}
		round := o.scaled(50_000)
		if r.cfg = cfg; r.blocked == 0 {
			round = o.scaled(1_000_000)/(o.rounds+1) + 1
		}
		if err := compareRates(ctx, o, round, []*rateStage{base, r}, func() {
			report(r.name+", share of the rate", atLeast(medianRatio(r.rates, base.rates), 0.8))
			report(r.name+", heap, MiB", atMost(liveHeap(), 64))
		}); err != nil {
			return err
		}
	}
	return nil
}
