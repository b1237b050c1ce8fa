// Fetchloop retries with a backoff policy in a plain fetch loop, and dead-letters what
// cannot succeed. It starts a server of its own:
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
	if err := run(context.Background(), os.Stdout); err != nil {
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

	// A service would loop until ctx ends.
	for left := uint64(1); left > 0; {
		batch, err := consumer.Fetch(ctx, 10, &jetstream.FetchOptions{Eager: true, MaxWait: 500 * time.Millisecond})
		if err != nil {
			return err
		}
		for _, m := range batch {
			if err := settle(ctx, m, ship(out, m), dead); err != nil {
				return err
			}
		}
		backlog, err := consumer.Backlog(ctx)
		if err != nil {
			return err
		}
		left = backlog.Total()
	}

	for letter, err := range dead.List(ctx, nil) {
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "dead letter: %s, after %d attempts: %s\n", letter.Data, letter.Attempts, letter.Error)
	}
	return nil
}

// settle acks a success, retries a failure by the policy, and gives up in the end.
func settle(ctx context.Context, m *jetstream.Msg, result error, dead *deadletter.Queue) error {
	attempt := ack.Attempt{N: int(m.Metadata().NumDelivered), Err: result}
	if kind, _ := ack.Decide(policy, attempt); kind == ack.Ack || kind == ack.Nak && attempt.N < maxAttempts {
		return m.Settle(policy, result)
	}
	// The letter comes first: a TERM deletes the message from a work queue.
	if err := dead.Put(ctx, m, deadletter.Failure{Err: result}); err != nil {
		return m.Settle(policy, err)
	}
	return m.TermWithReason(result.Error())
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
