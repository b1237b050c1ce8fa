package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
)

func Example() {
	ctx := context.Background()
	js, stop := ordersStream(ctx)
	defer stop()

	orExit(js.Publish(ctx, "orders.new", []byte("order 17"), nil))
	consumer := orExit(js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "billing"}))

	for m, err := range consumer.Messages(ctx, nil) {
		exitOn(err)
		attempt := m.Metadata().NumDelivered
		fmt.Printf("%s, attempt %d\n", m.Data(), attempt)
		if attempt == 2 {
			exitOn(m.Ack())
			break
		}
		exitOn(m.NakWithDelay(100 * time.Millisecond))
	}
	// Output:
	// order 17, attempt 1
	// order 17, attempt 2
}

func ExampleClient_Publish() {
	ctx := context.Background()
	js, stop := ordersStream(ctx)
	defer stop()

	for range 2 {
		stored := orExit(js.Publish(ctx, "orders.new", []byte("order 17"), &jetstream.PublishOptions{ID: "order-17"}))
		fmt.Println(stored.Stream, stored.Sequence, stored.Duplicate)
	}
	_, err := js.Publish(ctx, "orders.new", nil, &jetstream.PublishOptions{ExpectLastSeq: new(uint64(0))})
	fmt.Println(errors.Is(err, jetstream.ErrWrongLastSeq))
	// Output:
	// ORDERS 1 false
	// ORDERS 1 true
	// true
}

func ExampleClient_PublishAsync() {
	ctx := context.Background()
	js, stop := ordersStream(ctx)
	defer stop()

	var last *jetstream.PubFuture
	for i := range 100 {
		last = orExit(js.PublishAsync(ctx, "orders.new", fmt.Append(nil, "order ", i), nil))
	}
	exitOn(js.WaitPublished(ctx))
	fmt.Println(orExit(last.Wait(ctx)).Sequence)
	// Output: 100
}

func ExampleConsumer_Fetch() {
	ctx := context.Background()
	js, stop := ordersStream(ctx, "orders.eu", "orders.us")
	defer stop()

	consumer := orExit(js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "billing"}))
	for _, m := range orExit(consumer.Fetch(ctx, 10, &jetstream.FetchOptions{Eager: true, Renew: true})) {
		fmt.Println(m.Subject())
		exitOn(m.Ack())
	}
	// Output:
	// orders.eu
	// orders.us
}

func ExampleAutoAck() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	js, stop := ordersStream(ctx, "orders.eu")
	defer stop()

	charge := func(m *jetstream.Msg) error {
		if m.Metadata().NumDelivered < 3 {
			fmt.Println("the bank is down")
			return errors.New("no answer")
		}
		fmt.Println("charged")
		cancel()
		return nil
	}
	consumer := orExit(js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "billing"}))
	exitOn(consumer.Consume(ctx, jetstream.AutoAck(ack.Exponential{Base: 20 * time.Millisecond}, charge), nil))
	// Output:
	// the bank is down
	// the bank is down
	// charged
}

func ExampleConsumer_Subscribe() {
	ctx := context.Background()
	js, stop := ordersStream(ctx, "orders.eu")
	defer stop()

	consumer := orExit(js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{
		Durable: "audit", DeliverSubject: "deliver.audit", IdleHeartbeat: 5 * time.Second, FlowControl: true,
	}))
	receiver := orExit(consumer.Subscribe(nil))
	defer receiver.Close()

	m := orExit(receiver.Next(ctx))
	fmt.Println(m.Subject())
	exitOn(m.AckConfirmed(ctx))
	// Output: orders.eu
}
