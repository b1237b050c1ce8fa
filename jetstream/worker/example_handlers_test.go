package worker_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/jstest"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
)

func ExampleNewBatch() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	js, closeAll := orders(ctx)
	defer closeAll()
	must(js.Publish(ctx, "orders.new", []byte("order 2"), nil))
	must(js.Publish(ctx, "orders.new", []byte("order 3"), nil))

	insert := func(_ context.Context, msgs []*jetstream.Msg) []error {
		fmt.Println("a batch of", len(msgs))
		if len(msgs) == 3 {
			return []error{nil, errors.New("the row is locked"), nil}
		}
		fmt.Printf("%s, attempt %d\n", msgs[0].Data(), msgs[0].Metadata().NumDelivered)
		stop()
		return nil
	}
	w := must(worker.NewBatch(insert, worker.Batch{Size: 3, Wait: time.Second}, worker.Config{Backoff: ack.Schedule{10 * time.Millisecond}}))
	fmt.Println(w.Run(ctx, must(worker.CreateConsumer(ctx, js, "ORDERS", "warehouse"))))
	// Output:
	// a batch of 3
	// a batch of 1
	// order 2, attempt 2
	// <nil>
}

func ExampleNewMux() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	js, closeAll := orders(ctx)
	defer closeAll()
	must(js.Publish(ctx, "orders.paid", []byte("order 1"), nil))

	ship := func(_ context.Context, m *jetstream.Msg) error {
		fmt.Printf("ship %s\n", m.Data())
		stop()
		return nil
	}
	audit := func(_ context.Context, m *jetstream.Msg) error {
		fmt.Printf("note %s of %s\n", m.Subject(), m.Data())
		return nil
	}
	w := must(worker.NewMux([]worker.Route{
		{Subject: "orders.>", Handler: audit},
		{Subject: "orders.paid", Handler: ship, MaxAttempts: 3, Timeout: time.Minute},
	}, worker.Config{Concurrency: 1, MaxAttempts: 20, DeadLetter: must(deadletter.Open(ctx, js, "ORDERS", nil))}))
	fmt.Println(w.Run(ctx, must(worker.CreateConsumer(ctx, js, "ORDERS", "shipping"))))
	// Output:
	// note orders.new of order 1
	// ship order 1
	// <nil>
}

type Order struct {
	ID  int       `json:"id"`
	Due time.Time `json:"due"`
}

func ExampleJSON() {
	handler := worker.JSON(func(_ context.Context, _ *jetstream.Msg, o Order) error {
		fmt.Println("order", o.ID, "is due on a", o.Due.Weekday())
		return nil
	})
	for _, body := range []string{`{"id": 7, "due": "2030-01-31T08:00:00Z"}`, `{"id": "eight"}`} {
		m, _ := jstest.NewMsg(jstest.Delivery{Data: []byte(body)})
		if err := handler(context.Background(), m); err != nil {
			fmt.Printf("%.56s\n", err)
		}
	}
	// Output:
	// order 7 is due on a Thursday
	// worker: decode the body as worker_test.Order: field "id"
}

func ExampleWorker_Try() {
	charge := func(context.Context, *jetstream.Msg) error { return errors.New("the bank is down") }
	w := must(worker.NewMux([]worker.Route{
		{Subject: "orders.*", Handler: charge, MaxAttempts: 2, Backoff: ack.Schedule{time.Minute}},
	}, worker.Config{DeadLetter: new(deadletter.Queue)})) // Try stores nothing, so the queue need not be open.

	msgs, _ := jstest.NewBatch(
		jstest.Delivery{Subject: "orders.new"},
		jstest.Delivery{Subject: "orders.new", Metadata: msg.Metadata{NumDelivered: 2}},
	)
	for _, r := range w.Try(context.Background(), msgs...) {
		fmt.Println(r.Attempt.N, r.Outcome, r.Delay)
	}
	// Output:
	// 1 retried 1m0s
	// 2 dead-lettered 0s
}

// The worker holds a message until its NotBefore, and others pass it meanwhile.
func Example_notBefore() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	js, closeAll := orders(ctx)
	defer closeAll()
	due := time.Now().Add(time.Second)
	must(js.Publish(ctx, "orders.remind", []byte("reminder"), &jetstream.PublishOptions{NotBefore: due}))

	w := must(worker.New(func(_ context.Context, m *jetstream.Msg) error {
		if m.Subject() == "orders.remind" {
			fmt.Println("attempt:", m.Metadata().NumDelivered, "early:", time.Now().Before(due))
			stop()
		}
		return nil
	}, worker.Config{}))
	fmt.Println(w.Run(ctx, must(worker.CreateConsumer(ctx, js, "ORDERS", "mailer"))))
	// Output:
	// attempt: 1 early: false
	// <nil>
}
