// App is a service of another module. It uses every package that must stay light.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/jetstream/worker"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	nc, err := reprise.Connect(ctx, os.Getenv("NATS_URL"), nil)
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, nil)
	if err != nil {
		return err
	}
	consumer, err := js.Consumer(ctx, "ORDERS", "billing")
	if err != nil {
		return err
	}
	dead, err := deadletter.Open(ctx, js, "ORDERS", nil)
	if err != nil {
		return err
	}
	states, err := kv.Open(ctx, js, "states")
	if err != nil {
		return err
	}
	invoices, err := object.Open(ctx, js, "invoices")
	if err != nil {
		return err
	}

	w, err := worker.New(func(ctx context.Context, m *jetstream.Msg) error {
		if _, err := invoices.PutBytes(ctx, m.Subject(), m.Data()); err != nil {
			return err
		}
		_, err := states.Put(ctx, m.Subject(), []byte("billed"))
		return err
	}, worker.Config{MaxAttempts: 5, Backoff: ack.Schedule{time.Second, time.Minute}, DeadLetter: dead})
	if err != nil {
		return err
	}
	return w.Run(ctx, consumer)
}
