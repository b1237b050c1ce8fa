package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

const (
	herdSize = 50_000
	// herdMargin is the least time between the last park and the due time.
	herdMargin = 500 * time.Millisecond
	// slowestParking, in parks a second, sets how far ahead the first round's due time is.
	slowestParking = 8000
)

var errStillParking = errors.New("the due time came before all were parked")

// A herd is a number of messages that fail once each, and whose retries are all due at one time.
type herd struct {
	due time.Time
	// calls counts the handler's calls, by stream sequence less 1.
	calls          []atomic.Int32
	arrived, early atomic.Int64
	retried        *tally

	parking time.Duration
	// first and last are the times from due to the first retry and to the last.
	first, last time.Duration
}

func runHerd(ctx context.Context, o *options) error {
	if !o.filter.MatchString("Retries that fall due together") || !o.wants(repriseName) {
		return nil
	}
	n := o.scaled(herdSize)
	lead := 2*herdMargin + time.Duration(n)*time.Second/slowestParking
	var rate, first, last []float64
	for len(rate) < o.rounds {
		h := &herd{calls: make([]atomic.Int32, n), retried: newTally(n)}
		if err := h.run(ctx, lead); errors.Is(err, errStillParking) && lead < runTimeout/4 {
			fmt.Printf("\nParking took more than %v. The round is repeated with a later due time.\n", lead-herdMargin)
			lead *= 2
			continue
		} else if err != nil {
			return err
		}
		rate = append(rate, float64(n)/h.parking.Seconds())
		first, last = append(first, h.first.Seconds()*1000), append(last, h.last.Seconds())
	}
	t := table{title: "Retries that fall due together", columns: []string{"Retries", "Parks/s", "First handled, ms", "Last handled, s"}}
	t.row(strconv.Itoa(n), atLeast(median(rate), 25_000), figure(median(first)), atMost(median(last), 2.5*o.scale))
	return nil
}

// run takes the herd through a new server, with a due time that is lead after the worker's start.
func (h *herd) run(ctx context.Context, lead time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	s, err := startServer(ctx, plainServer)
	if err != nil {
		return err
	}
	defer s.stop()
	stream, err := s.resetStream(ctx, natsjs.FileStorage, 1)
	if err != nil {
		return err
	}
	if _, err = stream.CreateConsumer(ctx, natsjs.ConsumerConfig{Durable: consumerName}); err != nil {
		return err
	}
	c, err := dialReprise(ctx, s.endpoint)
	if err != nil {
		return err
	}
	defer c.close()
	if err := errors.Join(c.publishAsync(ctx, make([]byte, smallSize), len(h.calls)), c.bind(ctx)); err != nil {
		return err
	}
	w, err := worker.New(h.handle, worker.Config{Concurrency: workerConcurrency, ParkAfter: time.Millisecond})
	if err != nil {
		return err
	}

	start, ran := time.Now(), make(chan error, 1)
	h.due = start.Add(lead)
	go func() {
		defer cancel()
		ran <- w.Run(ctx, c.consumer)
	}()
	err = h.follow(ctx, w, c.consumer, start)
	cancel()
	if err := errors.Join(err, <-ran); err != nil {
		return err
	}
	return h.check()
}

func (h *herd) handle(_ context.Context, m *jetstream.Msg) error {
	if h.calls[m.Metadata().StreamSeq-1].Add(1) == 1 {
		return ack.RetryAfter(time.Until(h.due), errDown)
	}
	late := time.Since(h.due)
	if late < 0 {
		h.early.Add(1)
	}
	place := h.arrived.Add(1)
	if place == 1 {
		h.first = late
	}
	if place == int64(len(h.calls)) {
		h.last = late
	}
	h.retried.add(len(m.Data()))
	return nil
}

// follow waits until all retries are handled and the backlog is empty. It sends the server no
// request while a time is being measured.
func (h *herd) follow(ctx context.Context, w *worker.Worker, c *jetstream.Consumer, start time.Time) error {
	n := uint64(len(h.calls))
	for ; w.Stats().Parked < n; time.Sleep(2 * time.Millisecond) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if time.Until(h.due) < herdMargin {
			return errStillParking
		}
	}
	h.parking = time.Since(start)
	if err := h.retried.wait(ctx); err != nil {
		return err
	}
	for ; ; time.Sleep(5 * time.Millisecond) {
		if backlog, err := worker.ReadBacklog(ctx, c); err != nil || backlog.Total() == 0 {
			return err
		}
	}
}

func (h *herd) check() error {
	for i := range h.calls {
		if n := h.calls[i].Load(); n != 2 {
			return fmt.Errorf("message %d was handled %d times, want a failure and one retry", i+1, n)
		}
	}
	if n := h.early.Load(); n > 0 {
		return fmt.Errorf("%d retries came before their time", n)
	}
	return h.retried.check(smallSize)
}
