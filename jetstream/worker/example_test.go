package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// orders returns a client whose stream ORDERS holds one message.
func orders(ctx context.Context) (js *jetstream.Client, closeAll func()) {
	server := must(natstest.NewServer(ctx, nil))
	nc := must(reprise.Connect(ctx, server.URL(), nil))
	js = must(jetstream.New(nc, nil))
	must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}}))
	must(js.Publish(ctx, "orders.new", []byte("order 1"), nil))
	return js, func() { _ = errors.Join(nc.Close(), server.Close()) }
}

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	js, closeAll := orders(ctx)
	defer closeAll()

	handler := func(_ context.Context, m *jetstream.Msg) error {
		attempt := m.Metadata().NumDelivered
		fmt.Printf("%s, attempt %d\n", m.Data(), attempt)
		if attempt < 3 {
			return errors.New("the warehouse is down")
		}
		stop()
		return nil
	}
	w := must(worker.New(handler, worker.Config{Backoff: ack.Exponential{Base: 10 * time.Millisecond}}))
	consumer := must(worker.CreateConsumer(ctx, js, "ORDERS", "shipping"))
	fmt.Println(w.Run(ctx, consumer), w.Stats().Retried)
	// Output:
	// order 1, attempt 1
	// order 1, attempt 2
	// order 1, attempt 3
	// <nil> 2
}

func ExampleHook() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	js, closeAll := orders(ctx)
	defer closeAll()

	narrator := worker.Hook{Finished: func(_ context.Context, m *jetstream.Msg, r worker.Result) {
		fmt.Printf("%s: %v (%v)\n", m.Data(), r.Outcome, r.Err)
		if r.Outcome == worker.DeadLettered {
			stop()
		}
	}}
	w := must(worker.New(func(context.Context, *jetstream.Msg) error { return errors.New("no stock") }, worker.Config{
		MaxAttempts: 2,
		Backoff:     ack.Schedule{10 * time.Millisecond},
		DeadLetter:  must(deadletter.Open(ctx, js, "ORDERS", nil)),
		Hooks:       []worker.Hook{narrator},
	}))
	fmt.Println(w.Run(ctx, must(worker.CreateConsumer(ctx, js, "ORDERS", "shipping"))))
	// Output:
	// order 1: retried (no stock)
	// order 1: dead-lettered (no stock)
	// <nil>
}

// A delay above ParkAfter is spent in the retry stream, and holds no MaxAckPending slot.
func ExampleReadBacklog() {
	ctx := context.Background()
	js, closeAll := orders(ctx)
	defer closeAll()
	consumer := must(worker.CreateConsumer(ctx, js, "ORDERS", "shipping"))

	running, stop := context.WithCancel(ctx)
	defer stop()
	w := must(worker.New(func(context.Context, *jetstream.Msg) error {
		stop()
		return ack.RetryAfter(24*time.Hour, errors.New("closed for the holiday"))
	}, worker.Config{ParkAfter: time.Minute}))
	if err := w.Run(running, consumer); err != nil {
		fmt.Println(err)
	}
	fmt.Println(must(worker.ReadBacklog(ctx, consumer)).Parked, "parked")
}

func ExampleDiagnose() {
	ctx := context.Background()
	js, closeAll := orders(ctx)
	defer closeAll()

	consumer := must(js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "shipping", AckPolicy: jetstream.AckAll}))
	for _, problem := range must(worker.Diagnose(ctx, consumer, nil)) {
		fmt.Println(problem.Detail)
		fmt.Println(problem.Cure)
	}
	// Output:
	// under AckAll the ack of a later message discards a waiting retry
	// create the consumer with AckExplicit, or set MaxAckPending to 1
}

func ExampleParseRetryAfter() {
	fmt.Println(worker.ParseRetryAfter("120"))
	fmt.Println(worker.ParseRetryAfter("0.75"))
	fmt.Println(worker.ParseRetryAfter("soon"))
	// Output:
	// 2m0s true
	// 750ms true
	// 0s false
}

// Each tenant has at most five calls at once and fifty a second, over all replicas. One
// whose endpoint is down gets only a probe now and then.
func ExampleLimits() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	js, closeAll := orders(ctx)
	defer closeAll()

	w := must(worker.New(func(context.Context, *jetstream.Msg) error { return nil }, worker.Config{
		Concurrency: 100,
		Key:         worker.KeyFromHeader("Tenant"),
		PerKey:      worker.Limits{Concurrency: 5, Rate: 50, Breaker: &worker.Breaker{}, Shared: true},
	}))
	if err := w.Run(ctx, must(worker.CreateConsumer(ctx, js, "ORDERS", "sender"))); err != nil {
		log.Print(err)
	}
}
