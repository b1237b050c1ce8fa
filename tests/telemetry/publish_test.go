package telemetry_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const sentMessages, publishDuration = "messaging.client.sent.messages", "messaging.client.operation.duration"

// atServer returns the attributes that name the app's server.
func (a *app) atServer() map[string]string {
	address, port, err := net.SplitHostPort(a.server.Addr())
	require.NoError(a.t, err)
	return map[string]string{"server.address": address, "server.port": port}
}

// assertMeasuredAtServer checks that a metric has counted n, all of it with the server's address and port.
func (a *app) assertMeasuredAtServer(name string, n int64) {
	a.t.Helper()
	a.reaches(name, "server.address", map[string]int64{a.atServer()["server.address"]: n})
	a.reaches(name, "server.port", map[string]int64{a.atServer()["server.port"]: n})
}

func (a *app) atomicStream() *jetstream.Stream {
	s, err := a.js.CreateStream(a.t.Context(), jetstream.StreamConfig{Name: "MOVES", Subjects: []string{"moves.>"}, AllowAtomicPublish: true})
	require.NoError(a.t, err)
	return s
}

func TestAPublishThatTheClientRefusesIsNotCountedAsSent(t *testing.T) {
	t.Parallel()
	a, ctx := newApp(t), t.Context()
	p := a.Publisher(a.js)
	ways := []func(context.Context, jetstream.OutgoingMsg) error{
		func(ctx context.Context, m jetstream.OutgoingMsg) error {
			_, err := p.Publish(ctx, m.Subject, m.Data, m.Options)
			return err
		},
		func(ctx context.Context, m jetstream.OutgoingMsg) error {
			if _, err := p.PublishAsync(ctx, m.Subject, m.Data, m.Options); err != nil {
				return err
			}
			return p.WaitPublished(ctx)
		},
	}
	if a.js.Conn().ServerInfo().AtLeast(2, 12) {
		s := a.atomicStream()
		ways = append(ways, func(ctx context.Context, m jetstream.OutgoingMsg) error {
			_, err := p.PublishAtomic(ctx, s, []jetstream.OutgoingMsg{m})
			return err
		})
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for _, publish := range ways {
		assert.Error(t, publish(ctx, jetstream.OutgoingMsg{Subject: "orders.*"}))
		assert.Error(t, publish(ctx, jetstream.OutgoingMsg{Subject: "orders.new", Data: make([]byte, 2<<20)}))
		assert.Error(t, publish(ctx, jetstream.OutgoingMsg{Subject: "orders.new", Options: &jetstream.PublishOptions{TTL: -2}}))
		assert.Error(t, publish(ended, jetstream.OutgoingMsg{Subject: "orders.new"}))
		assert.Error(t, publish(ctx, jetstream.OutgoingMsg{Subject: "nobody", Options: &jetstream.PublishOptions{NoRetry: true}}))
	}
	n := int64(len(ways))
	a.assertMeasuredAtServer(publishDuration, 5*n)
	a.assertMeasuredAtServer(sentMessages, n)

	require.NoError(t, a.js.Conn().Close())
	for _, publish := range ways {
		assert.Error(t, publish(ctx, jetstream.OutgoingMsg{Subject: "orders.new"}))
	}
	assert.Equal(t, map[string]int64{"no_stream": n}, a.measured(sentMessages, "error.type"))
}

func TestAnAtomicBatchIsOneSpanAndCountsItsMessages(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	a, ctx := newApp(t), t.Context()
	s, batch := a.atomicStream(), []jetstream.OutgoingMsg{{Subject: "moves.out"}, {Subject: "moves.in"}}
	_, err := a.Publisher(a.js).PublishAtomic(ctx, s, batch)
	require.NoError(t, err)
	assert.Nil(t, batch[0].Options, "the caller's messages stay as they are")

	span := a.ended(trace.SpanKindProducer, 1)[0]
	assert.Equal(t, "publish MOVES", span.Name())
	assert.Subset(t, attributes(span), map[string]string{"messaging.batch.message_count": "2", "reprise.stream.sequence": "2"})
	for sequence := range uint64(2) {
		m, err := s.GetMsg(ctx, sequence+1, nil)
		require.NoError(t, err)
		assert.Equal(t, span.SpanContext().SpanID(), trace.SpanContextFromContext(a.Extract(ctx, m.Header)).SpanID())
	}
	a.assertMeasuredAtServer(sentMessages, 2)
	a.assertMeasuredAtServer(publishDuration, 1)
}

func TestSpansAndMetricsNameTheServer(t *testing.T) {
	t.Parallel()
	for name, batches := range map[string]bool{"one at a time": false, "in batches": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, ctx := newApp(t), t.Context()
			_, err := a.Publisher(a.js).Publish(ctx, "orders.new", nil, nil)
			require.NoError(t, err)
			cfg := worker.Config{Hooks: []worker.Hook{a.Hook()}, Logger: testkit.Silent}
			w, err := worker.New(func(context.Context, *jetstream.Msg) error { return nil }, cfg)
			if batches {
				w, err = worker.NewBatch(func(context.Context, []*jetstream.Msg) []error { return nil }, worker.Batch{Size: 1}, cfg)
			}
			require.NoError(t, err)
			ended := make(chan error)
			go func() { ended <- w.Run(ctx, a.consumer) }()
			t.Cleanup(func() { assert.NoError(t, <-ended) })

			a.ended(trace.SpanKindConsumer, 1)
			for _, span := range a.spans.Ended() {
				assert.Subset(t, attributes(span), a.atServer(), span.Name())
			}
			for _, metric := range []string{sentMessages, publishDuration, "messaging.client.consumed.messages", "messaging.process.duration"} {
				a.assertMeasuredAtServer(metric, 1)
			}
		})
	}
}
