// Fetchloop retries with a backoff policy in a plain fetch loop, and dead-letters what
// cannot succeed. It starts a server of its own, and ends when its orders are done:
//
//	go run ./examples/fetchloop
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/natstest"
)

const maxAttempts = 3

var policy = ack.Exponential{Base: 100 * time.Millisecond, Max: time.Minute, Factor: 2}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout)
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	server, err := natstest.NewServer(ctx, nil)
	if err != nil {
		return err
	}
	defer server.Close()
	nc, err := reprise.Connect(ctx, server.URL(), nil)
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, nil)
	if err != nil {
		return err
	}
	consumer, err := placeOrders(ctx, js, "easy", "flaky", "hopeless")
	if err != nil {
		return err
	}
	dead, err := deadletter.Open(ctx, js, "ORDERS", nil)
	if err != nil {
		return err
	}

	// The example stops once the consumer is idle. A service would pass ctx itself.
	untilIdle, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_ = consumer.WaitIdle(untilIdle)
		stop()
	}()
	if err := loop(untilIdle, consumer, dead, func(m *jetstream.Msg) error { return ship(out, m) }); err != nil {
		return err
	}

	for letter, err := range dead.List(ctx, nil) {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "dead letter: %s, after %d attempts: %s\n", letter.Data, letter.Attempts, letter.Error)
	}
	return nil
}

// loop returns nil when ctx ends, and an error if the consumer or the connection is gone for good.
func loop(ctx context.Context, consumer *jetstream.Consumer, dead *deadletter.Queue, handle func(*jetstream.Msg) error) error {
	for ctx.Err() == nil {
		// Renew sends progress acks, so the batch is not redelivered however long it takes.
		batch, err := consumer.Fetch(ctx, 10, &jetstream.FetchOptions{Eager: true, Renew: true})
		switch {
		case err == nil || ctx.Err() != nil:
		case jetstream.IsTransient(err):
			log.Print(err) // A lost quorum, say.
			time.Sleep(time.Second)
		default:
			return err
		}
		for _, m := range batch {
			var result error
			if ctx.Err() != nil {
				result = ack.RetryAfter(0, ctx.Err()) // We are stopping, so another replica may have it.
			} else if result = handle(m); result != nil && m.Metadata().NumDelivered >= maxAttempts {
				result = ack.Permanent(result)
			}
			if err := dead.Settle(ctx, m, policy, result); err != nil {
				log.Print(err) // The message comes back.
			}
		}
	}
	return nil
}

func ship(out io.Writer, m *jetstream.Msg) error {
	order, attempt := string(m.Data()), m.Metadata().NumDelivered
	if order == "hopeless" || order == "flaky" && attempt == 1 {
		fmt.Fprintf(out, "%s: attempt %d failed\n", order, attempt)
		return errors.New("the warehouse does not answer")
	}
	fmt.Fprintf(out, "%s: shipped on attempt %d\n", order, attempt)
	return nil
}

func placeOrders(ctx context.Context, js *jetstream.Client, orders ...string) (*jetstream.Consumer, error) {
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}, Retention: jetstream.WorkQueuePolicy})
	if err != nil {
		return nil, err
	}
	for _, order := range orders {
		if _, err := js.Publish(ctx, "orders.new", []byte(order), nil); err != nil {
			return nil, err
		}
	}
	return js.CreateConsumer(ctx, "ORDERS", jetstream.ConsumerConfig{Durable: "shipping"})
}
