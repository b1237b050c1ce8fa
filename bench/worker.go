package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

const workerConcurrency = 64

var errDown = errors.New("down")

func runWorker(ctx context.Context, o *options) error {
	w := consumeLoad
	w.name, w.prepare = "Worker, trivial handler, concurrency 64", work
	if !o.filter.MatchString(w.name) {
		return nil
	}
	tuned, ours := o.contenders(consumeLoad, repriseName), o.contenders(w, repriseName)
	if err := measure(ctx, o, append(tuned, ours...)); err != nil {
		return err
	}
	base, got := best(tuned, repriseName), best(ours, repriseName)
	t := table{title: "The worker against tuned Consume", columns: []string{
		"Workload", "Share of the rate", "Messages/s", "Consume: messages/s", "CPU µs", "Allocations",
	}}
	t.row(w.name, atLeast(medianRatio(base.wall, got.wall), 0.7), figure(1e6/median(got.wall)), figure(1e6/median(base.wall)),
		figure(median(got.cpu)), figure(median(got.allocs)))
	return nil
}

func work(ctx context.Context, w workload, s *server, c client) (trial, error) {
	return w.drain(ctx, s, c, func(t *tally) error {
		return c.(*repriseClient).work(ctx, worker.Config{Concurrency: workerConcurrency}, t, nil, func() {})
	})
}

// work runs a worker whose handler returns result, until the tally is full. It calls
// atEnd while the worker still runs.
func (c *repriseClient) work(ctx context.Context, cfg worker.Config, t *tally, result error, atEnd func()) error {
	w, err := worker.New(func(_ context.Context, m *jetstream.Msg) error {
		t.add(len(m.Data()))
		return result
	}, cfg)
	if err != nil {
		return err
	}
	return c.runUntil(ctx, w, t, atEnd)
}

func (c *repriseClient) runUntil(ctx context.Context, w *worker.Worker, t *tally, atEnd func()) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ran := make(chan error, 1)
	go func() {
		defer stop()
		ran <- w.Run(ctx, c.consumer)
	}()
	if err = t.wait(ctx); err == nil {
		atEnd()
	}
	stop()
	return errors.Join(err, <-ran)
}

// A parkingLot is a server whose consumer, on file and with default limits, has a given number of
// parked retries.
type parkingLot struct {
	parked int
	server *server
	stream natsjs.Stream

	parkRate, parkHeap float64
	// For healthy messages, with one entry a round. Heaps are in MiB.
	rate, heap []float64
}

func runParked(ctx context.Context, o *options) error {
	if !o.filter.MatchString("Parked retries") || !o.wants(repriseName) {
		return nil
	}
	lots := []*parkingLot{{}, {parked: o.scaled(100_000)}}
	if o.million {
		lots = append(lots, &parkingLot{parked: o.scaled(1_000_000)})
	}
	for _, lot := range lots {
		var err error
		if lot.server, err = startServer(ctx, plainServer); err != nil {
			return err
		}
		defer lot.server.stop()
		if err := lot.prepare(ctx); err != nil {
			return fmt.Errorf("park %d: %w", lot.parked, err)
		}
	}
	for round := range o.rounds + 1 {
		for i := range lots {
			lot := lots[(i+round)%len(lots)]
			rate, heap, err := lot.pass(ctx, o.scaled(50_000), nil)
			if err != nil {
				return fmt.Errorf("with %d parked: %w", lot.parked, err)
			}
			if round > 0 {
				lot.rate, lot.heap = append(lot.rate, rate), append(lot.heap, heap)
			}
		}
	}
	t := table{title: "Healthy messages beside parked retries", columns: []string{
		"Parked", "Messages/s", "Share of the rate with none", "Heap, MiB", "Parks/s", "Heap after parking them, MiB",
	}}
	for _, lot := range lots {
		t.row(strconv.Itoa(lot.parked), figure(median(lot.rate)), atLeast(medianRatio(lot.rate, lots[0].rate), 0.8),
			figure(median(lot.heap)), figure(lot.parkRate), figure(lot.parkHeap))
	}
	return nil
}

func (l *parkingLot) prepare(ctx context.Context) (err error) {
	if l.stream, err = l.server.resetStream(ctx, natsjs.FileStorage, 1); err != nil {
		return err
	}
	if _, err = l.stream.CreateConsumer(ctx, natsjs.ConsumerConfig{Durable: consumerName}); err != nil {
		return err
	}
	if l.parkRate, l.parkHeap = median(nil), median(nil); l.parked > 0 {
		l.parkRate, l.parkHeap, err = l.pass(ctx, l.parked, errDown)
	}
	return err
}

// pass has a worker handle n new messages with one result. It fails unless the
// backlog is then the parked retries and nothing else.
func (l *parkingLot) pass(ctx context.Context, n int, result error) (rate, heap float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*runTimeout)
	defer cancel()
	c, err := dialReprise(ctx, l.server.endpoint)
	if err != nil {
		return 0, 0, err
	}
	defer c.close()
	if err := errors.Join(l.stream.Purge(ctx), c.publishAsync(ctx, make([]byte, smallSize), n), c.bind(ctx)); err != nil {
		return 0, 0, err
	}
	cfg := worker.Config{Concurrency: workerConcurrency, ParkAfter: time.Minute, Backoff: ack.Schedule{24 * time.Hour}}
	t, start := newTally(n), time.Now()
	err = c.work(ctx, cfg, t, result, func() { rate, heap = float64(n)/time.Since(start).Seconds(), liveHeap() })
	for err == nil {
		var backlog worker.Backlog
		if backlog, err = worker.ReadBacklog(ctx, c.consumer); err == nil && backlog.Unacked == 0 {
			return rate, heap, errors.Join(t.check(smallSize), expect("holds as a backlog", int(backlog.Total()), l.parked))
		}
		time.Sleep(5 * time.Millisecond)
	}
	return 0, 0, err
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}
