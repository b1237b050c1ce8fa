package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/telemetry"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// One trace holds the publish and every attempt.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	server := must(natstest.NewServer(ctx, nil))
	defer server.Close()
	nc := must(reprise.Connect(ctx, server.URL(), nil))
	defer nc.Close()
	js := must(jetstream.New(nc, nil))
	must(js.CreateStream(ctx, jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}}))

	spans := tracetest.NewSpanRecorder() // In place of an exporter.
	tel := must(telemetry.New(&telemetry.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}))

	must(tel.Publisher(js).Publish(ctx, "orders.new", []byte("1001"), nil))
	w := must(worker.New(func(_ context.Context, m *jetstream.Msg) error {
		if m.Metadata().NumDelivered == 1 {
			return errors.New("the bank is busy")
		}
		stop()
		return nil
	}, worker.Config{Backoff: ack.Schedule{100 * time.Millisecond}, Concurrency: 1, Hooks: []worker.Hook{tel.Hook()}}))
	if err := w.Run(ctx, must(worker.CreateConsumer(ctx, js, "ORDERS", "billing"))); err != nil {
		log.Print(err)
	}

	first := spans.Ended()[0].SpanContext().TraceID()
	for _, span := range spans.Ended() {
		fmt.Printf("%s, same trace: %t, error: %q\n", span.Name(), span.SpanContext().TraceID() == first, span.Status().Description)
	}
	// Output:
	// publish ORDERS, same trace: true, error: ""
	// process ORDERS, same trace: true, error: "the bank is busy"
	// process ORDERS, same trace: true, error: ""
}
