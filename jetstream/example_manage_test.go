package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

// ordersStream starts a server whose stream ORDERS holds a message on each of the subjects.
func ordersStream(ctx context.Context, subjects ...string) (js *jetstream.Client, stop func()) {
	server := orExit(natstest.NewServer(ctx, nil))
	nc := orExit(reprise.Connect(ctx, server.URL(), nil))
	js = orExit(jetstream.New(nc, nil))
	orExit(js.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}}))
	for _, subject := range subjects {
		orExit(nc.Request(ctx, subject, nil))
	}
	return js, func() { exitOn(errors.Join(nc.Close(), server.Close())) }
}

func orExit[T any](value T, err error) T {
	exitOn(err)
	return value
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_CreateOrUpdateConsumer() {
	ctx := context.Background()
	js, stop := ordersStream(ctx)
	defer stop()

	_, err := js.Consumer(ctx, "ORDERS", "billing")
	fmt.Println("missing:", errors.Is(err, jetstream.ErrConsumerNotFound))

	orExit(js.CreateOrUpdateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "billing", AckWait: time.Minute}))
	for info, err := range js.Consumers(ctx, "ORDERS") {
		exitOn(err)
		fmt.Println(info.Name, info.Config.AckPolicy, info.Config.AckWait)
	}
	// Output:
	// missing: true
	// billing explicit 1m0s
}

func ExampleStream_GetLastMsg() {
	ctx := context.Background()
	js, stop := ordersStream(ctx, "orders.eu", "orders.eu", "orders.us")
	defer stop()

	stream := orExit(js.Stream(ctx, "ORDERS"))
	fmt.Println(orExit(stream.GetLastMsg(ctx, "orders.eu", nil)).Sequence)
	// Output: 2
}

func ExampleConsumer_Recount() {
	ctx := context.Background()
	js, stop := ordersStream(ctx, "orders.eu", "orders.us", "orders.eu")
	defer stop()

	consumer := orExit(js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "eu", FilterSubject: "orders.eu"}))
	msgs := orExit(consumer.Fetch(ctx, 1, nil))
	exitOn(msgs[0].NakWithDelay(time.Hour))
	fmt.Printf("%+v\n", orExit(consumer.Recount(ctx)))
	// Output: {Undelivered:1 Unacked:1}
}

func ExampleClient_OrderedConsumer() {
	ctx := context.Background()
	js, stop := ordersStream(ctx, "orders.eu", "orders.us", "orders.eu")
	defer stop()

	reader := orExit(js.OrderedConsumer(ctx, "ORDERS", &jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverLastPerSubject}))
	defer reader.Close()
	for {
		m := orExit(reader.NextInitial(ctx))
		if m == nil {
			break // Next would go on with what is published from now on.
		}
		fmt.Println(m.Metadata().StreamSeq, m.Subject())
	}
	// Output:
	// 2 orders.us
	// 3 orders.eu
}

func ExampleClient_WatchAdvisories() {
	ctx := context.Background()
	js, stop := ordersStream(ctx, "orders.eu")
	defer stop()

	watcher := orExit(js.WatchAdvisories(ctx, &jetstream.AdvisoryFilter{Stream: "ORDERS"}))
	defer watcher.Close()

	consumer := orExit(js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "billing"}))
	exitOn(orExit(consumer.Fetch(ctx, 1, nil))[0].TermWithReason("no such customer"))

	a := orExit(watcher.Next(ctx))
	fmt.Println(a.Kind == jetstream.AdvisoryTerminated, a.Consumer, a.StreamSeq, a.Reason)
	// Output: true billing 1 no such customer
}
