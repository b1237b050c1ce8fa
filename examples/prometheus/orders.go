package main

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/telemetry"
)

// serveOrders is the application. Each use of tel adds some metrics.
func serveOrders(ctx context.Context, url string, tel *telemetry.Telemetry) error {
	nc, err := reprise.Connect(ctx, url, &reprise.Config{OnEvent: tel.OnEvent})
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, nil)
	if err != nil {
		return err
	}
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders"}}); err != nil {
		return err
	}
	consumer, err := worker.CreateConsumer(ctx, js, "ORDERS", "billing")
	if err != nil {
		return err
	}
	queue, err := deadletter.Open(ctx, js, "ORDERS", nil)
	if err != nil {
		return err
	}

	// These last as long as the program, so nothing needs to unregister them.
	_, connErr := tel.ObserveConn(nc, "orders")
	_, backlogErr := tel.ObserveBacklog(consumer)
	_, lettersErr := tel.ObserveDeadLetters(queue)
	if err := errors.Join(connErr, backlogErr, lettersErr); err != nil {
		return err
	}
	w, err := worker.New(charge, worker.Config{DeadLetter: queue, Hooks: []worker.Hook{tel.Hook()}})
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	var publishing sync.WaitGroup
	defer publishing.Wait()
	defer stop()
	publishing.Go(func() { placeOrders(ctx, tel.Publisher(js)) })
	return w.Run(ctx, consumer)
}

func placeOrders(ctx context.Context, p *telemetry.Publisher) {
	for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
		if _, err := p.Publish(ctx, "orders", []byte("an order"), nil); err != nil && ctx.Err() == nil {
			log.Print(err)
		}
	}
}

func charge(_ context.Context, m *jetstream.Msg) error {
	switch order := m.Metadata(); {
	case order.StreamSeq%20 == 3:
		return ack.Permanent(errors.New("card declined"))
	case order.StreamSeq%4 == 2 && order.NumDelivered < 3:
		return errors.New("the bank is busy")
	}
	return nil
}
