package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
)

func TestOneTraceFollowsAMessageToItsReplay(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for _, way := range []struct{ async, republish bool }{{false, false}, {true, false}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", way), func(t *testing.T) {
			t.Parallel()
			a := newApp(t)
			queue, err := deadletter.Open(t.Context(), a.js, "ORDERS", nil)
			require.NoError(t, err)
			var cured atomic.Bool
			a.work(t.Context(), worker.Config{
				Backoff: ack.Schedule{10 * time.Millisecond, 100 * time.Millisecond}, ParkAfter: 50 * time.Millisecond, MaxAttempts: 3, DeadLetter: queue,
			}, func(ctx context.Context, _ *jetstream.Msg) error {
				assert.Equal(t, "acme", baggage.FromContext(ctx).Member("tenant").Value())
				_, call := a.tracer.Start(ctx, "charge", trace.WithSpanKind(trace.SpanKindClient))
				defer call.End()
				if cured.Load() {
					return nil
				}
				return errors.New("declined")
			})

			bag, err := baggage.Parse("tenant=acme")
			require.NoError(t, err)
			ctx, request := a.tracer.Start(baggage.ContextWithBaggage(t.Context(), bag), "checkout")
			options := &jetstream.PublishOptions{ID: "order-1"}
			if way.async {
				_, err = a.Publisher(a.js).PublishAsync(ctx, "orders.new", []byte("1001"), options)
			} else {
				_, err = a.Publisher(a.js).Publish(ctx, "orders.new", []byte("1001"), options)
			}
			require.NoError(t, err)
			assert.Equal(t, &jetstream.PublishOptions{ID: "order-1"}, options)
			a.ended(trace.SpanKindConsumer, 3)
			cured.Store(true)
			_, err = queue.Replay(t.Context(), nil, &deadletter.ReplayOptions{Republish: way.republish})
			require.NoError(t, err)

			publish, attempts := a.ended(trace.SpanKindProducer, 1)[0], a.ended(trace.SpanKindConsumer, 4)
			assert.Equal(t, "publish ORDERS", publish.Name())
			assert.Equal(t, request.SpanContext(), publish.Parent())
			assert.Equal(t, map[string]string{
				"messaging.system": "nats", "messaging.operation.name": "publish", "messaging.operation.type": "send",
				"messaging.destination.name": "ORDERS", "messaging.message.id": "order-1", "messaging.message.body.size": "4",
				"reprise.subject": "orders.new", "reprise.stream.sequence": "1",
				"server.address": a.atServer()["server.address"], "server.port": a.atServer()["server.port"],
			}, attributes(publish))
			assert.Equal(t, map[string]string{
				"messaging.system": "nats", "messaging.operation.name": "process", "messaging.operation.type": "process",
				"messaging.destination.name": "ORDERS", "messaging.consumer.group.name": "billing",
				"messaging.message.id": "order-1", "messaging.message.body.size": "4", "error.type": "*errors.errorString",
				"reprise.subject": "orders.new", "reprise.stream.sequence": "1",
				"server.address": a.atServer()["server.address"], "server.port": a.atServer()["server.port"],
				"reprise.attempt": "3", "reprise.replays": "0", "reprise.unparked": "true", "reprise.outcome": "dead_lettered",
			}, attributes(attempts[2]))

			var story []string
			for i, span := range attempts {
				assert.Equal(t, "process ORDERS", span.Name())
				assert.Equal(t, publish.SpanContext().WithRemote(true), span.Parent())
				require.Len(t, span.Links(), 1)
				assert.Equal(t, span.Parent(), span.Links()[0].SpanContext)
				assert.Equal(t, span.SpanContext(), a.ended(trace.SpanKindClient, 4)[i].Parent())
				has := attributes(span)
				story = append(story, fmt.Sprint(has["reprise.replays"], ".", has["reprise.attempt"], " ", has["reprise.outcome"], " ", has["reprise.retry.delay"], span.Status()))
			}
			last := "1.1 acked {Unset }"
			if way.republish {
				last = "0.1 acked {Unset }" // It is a new message.
			}
			assert.Equal(t, []string{"0.1 retried 0.01{Error declined}", "0.2 parked 0.1{Error declined}", "0.3 dead_lettered {Error declined}", last}, story)
			assert.Equal(t, map[string]int64{"retried": 1, "parked": 1, "dead_lettered": 1, "acked": 1}, a.measured("reprise.worker.attempts", "reprise.outcome"))
			assert.Equal(t, map[string]int64{"billing": 4}, a.measured("messaging.client.consumed.messages", "messaging.consumer.group.name"))
		})
	}
}

func TestEveryPublishEndsItsSpanWithItsResult(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	p := a.Publisher(a.js)
	_, err := p.Publish(t.Context(), "nowhere", nil, &jetstream.PublishOptions{NoRetry: true})
	assert.ErrorIs(t, err, jetstream.ErrNoStreamResponse)
	_, err = p.PublishAsync(t.Context(), "bad \xff", nil, nil)
	assert.ErrorIs(t, err, reprise.ErrInvalidSubject)

	const sound = 300
	ctx, cancel := context.WithCancel(t.Context())
	_, err = p.PublishAsync(ctx, "orders.new", nil, &jetstream.PublishOptions{ExpectStream: "OTHER"})
	require.NoError(t, err)
	for i := range sound {
		_, err := p.PublishAsync(ctx, fmt.Sprint("orders.", i), nil, nil)
		require.NoError(t, err)
	}
	cancel() // The publishes go on, and so must their spans.
	assert.ErrorIs(t, p.WaitPublished(t.Context()), jetstream.ErrWrongStream)

	spans := a.spans.Ended()
	require.Len(t, spans, sound+3)
	assert.Equal(t, codes.Error, spans[0].Status().Code)
	assert.Equal(t, "bad \ufffd", attributes(spans[1])["reprise.subject"])
	want := map[string]int64{"": sound, "no_stream": 1, "10060": 1}
	assert.Equal(t, want, a.measured("messaging.client.sent.messages", "error.type"))
	want["*errors.errorString"] = 1 // The client has refused it, so it was never sent.
	assert.Equal(t, want, a.measured("messaging.client.operation.duration", "error.type"))
	assert.Len(t, a.measured("messaging.client.sent.messages", "reprise.subject"), 1, "subjects stay out of metrics")
}

func TestAMessageWithoutATraceBeginsItsOwn(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	ctx, _ := a.tracer.Start(t.Context(), "main")
	later := worker.Hook{Started: func(ctx context.Context, _ *jetstream.Msg, _ worker.Attempt) context.Context {
		ctx, _ = a.tracer.Start(ctx, "a later hook's")
		return ctx
	}}
	a.work(ctx, worker.Config{Backoff: ack.Schedule{time.Hour}, Hooks: []worker.Hook{later}}, func(context.Context, *jetstream.Msg) error {
		panic("bad \xff")
	})
	var garbled jetstream.PublishOptions
	garbled.Header.Set("traceparent", "garbled")
	for _, o := range []*jetstream.PublishOptions{nil, &garbled} {
		_, err := a.js.Publish(t.Context(), "orders.new", nil, o)
		require.NoError(t, err)
	}
	for _, span := range a.ended(trace.SpanKindConsumer, 2) {
		assert.False(t, span.Parent().IsValid())
		assert.Empty(t, span.Links())
		assert.Equal(t, "*worker.PanicError", attributes(span)["error.type"])
		assert.Contains(t, span.Status().Description, "bad \ufffd")
	}
}
