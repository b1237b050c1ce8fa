package deadletter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/natstest"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// receiveOrder stands in for a program that has connected and received a message.
func receiveOrder(ctx context.Context) (js *jetstream.Client, m *jetstream.Msg, stop func()) {
	server, err := natstest.NewServer(ctx, nil)
	check(err)
	nc, err := reprise.Connect(ctx, server.URL(), nil)
	check(err)
	js, err = jetstream.New(nc, nil)
	check(err)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	check(err)
	_, err = js.Publish(ctx, "orders.eu.new", []byte("order 17"), nil)
	check(err)
	billing, err := js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "billing"})
	check(err)
	batch, err := billing.Fetch(ctx, 1, &jetstream.FetchOptions{MaxWait: time.Minute})
	check(err)
	return js, batch[0], func() { check(errors.Join(nc.Close(), server.Close())) }
}

// A worker stores its dead letters itself. In your own receive loop, store the letter first and
// send the TERM afterwards.
func Example() {
	ctx := context.Background()
	js, m, stop := receiveOrder(ctx)
	defer stop()
	queue, err := deadletter.Open(ctx, js, "ORDERS", &deadletter.Config{MaxAge: 30 * 24 * time.Hour})
	check(err)

	if err := queue.Put(ctx, m, deadletter.Failure{Err: errors.New("card declined")}); err != nil {
		check(m.NakWithDelay(time.Minute)) // The letter is not confirmed, so the message stays.
		return
	}
	check(m.Term())

	for letter, err := range queue.List(ctx, &deadletter.Filter{Subject: "orders.eu.>"}) {
		check(err)
		fmt.Printf("%s gave up on %q: %q\n", letter.Consumer, letter.Data, letter.Error)
	}
	// Output: billing gave up on "order 17": "card declined"
}

// Without Republish, a letter goes to the worker of the consumer that failed, and to no other.
func ExampleQueue_Replay() {
	ctx := context.Background()
	js, m, stop := receiveOrder(ctx)
	defer stop()
	queue, err := deadletter.Open(ctx, js, "ORDERS", nil)
	check(err)
	check(queue.Put(ctx, m, deadletter.Failure{Err: errors.New("status 503")}))
	check(m.Term())

	replayed, err := queue.Replay(ctx, &deadletter.Filter{ErrorContains: "503"}, &deadletter.ReplayOptions{Republish: true, Rate: 20})
	check(err)
	left, err := queue.Count(ctx, nil)
	check(err)
	fmt.Println(replayed, "replayed,", left, "left")
	// Output: 1 replayed, 0 left
}
