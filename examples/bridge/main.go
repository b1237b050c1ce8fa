// Bridge shows how to use nats.go for the connection and for fetching, and Reprise for the acks.
// The acks then get Reprise's check for a second final ack, its pacing and timing of delayed NAKs,
// and its backoff policies. It starts a server of its own, and ends when its order is shipped:
//
//	go run ./examples/bridge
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

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

var policy = ack.Schedule{100 * time.Millisecond, 200 * time.Millisecond}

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
	nc, err := nats.Connect(server.URL())
	if err != nil {
		return err
	}
	defer nc.Close()
	consumer, err := placeOrder(ctx, nc)
	if err != nil {
		return err
	}

	// The bridge works out leases and delays from the consumer's settings.
	settings := consumer.CachedInfo().Config
	bridge, err := jetstream.NewBridge(nc, &jetstream.BridgeConfig{
		Consumer: jetstream.ConsumerConfig{
			AckWait: settings.AckWait, BackOff: settings.BackOff, MaxDeliver: settings.MaxDeliver, MaxAckPending: settings.MaxAckPending,
		},
	})
	if err != nil {
		return err
	}
	// The bridge hands its last acks to the connection, so it closes first.
	return errors.Join(shipOrder(ctx, out, consumer, bridge), bridge.Close(), nc.Flush())
}

func shipOrder(ctx context.Context, out io.Writer, consumer natsjs.Consumer, bridge *jetstream.Bridge) error {
	// A bridge sends no progress acks, so pull one message at a time: none should wait in a buffer.
	// The iterator keeps going through outages.
	messages, err := consumer.Messages(natsjs.PullMaxMessages(1), natsjs.WithMessagesErrOnMissingHeartbeat(false))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		received, err := messages.Next(natsjs.NextContext(ctx))
		if err != nil {
			return err
		}
		m, err := bridge.Wrap(received.Subject(), received.Reply(), received.Headers(), received.Data())
		if err != nil {
			return err
		}
		// Every failure is retried. To give up on a message, store a copy first, because a TERM
		// keeps none.
		if result := ship(out, m); result != nil {
			if err := m.NakWithDelay(policy.Delay(ack.Attempt{N: int(m.Metadata().NumDelivered), Err: result})); err != nil {
				log.Print(err) // The message comes back when its lease ends.
			}
			continue
		}
		if err := m.Ack(); err != nil {
			return err
		}
		fmt.Fprintln(out, "a late NAK is refused:", m.Nak())
		return nil
	}
}

func ship(out io.Writer, m *jetstream.Msg) error {
	attempt := m.Metadata().NumDelivered
	if attempt < 3 {
		fmt.Fprintf(out, "%s: attempt %d failed\n", m.Data(), attempt)
		return errors.New("the warehouse does not answer")
	}
	fmt.Fprintf(out, "%s: shipped on attempt %d\n", m.Data(), attempt)
	return nil
}

func placeOrder(ctx context.Context, nc *nats.Conn) (natsjs.Consumer, error) {
	js, err := natsjs.New(nc)
	if err != nil {
		return nil, err
	}
	stream, err := js.CreateStream(ctx, natsjs.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	if err != nil {
		return nil, err
	}
	if _, err := js.Publish(ctx, "orders.new", []byte("order 7")); err != nil {
		return nil, err
	}
	return stream.CreateConsumer(ctx, natsjs.ConsumerConfig{Durable: "shipping"})
}
