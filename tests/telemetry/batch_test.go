package telemetry_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestBatchHasOneSpanThatLinksToItsMessages(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	for _, subject := range []string{"orders.good", "orders.bad"} {
		_, err := a.Publisher(a.js).Publish(t.Context(), subject, nil, nil)
		require.NoError(t, err)
	}
	_, err := a.js.Publish(t.Context(), "orders.untraced", nil, nil)
	require.NoError(t, err)
	w, err := worker.NewBatch(func(ctx context.Context, _ []*jetstream.Msg) []error {
		_, insert := a.tracer.Start(ctx, "insert")
		insert.End()
		return []error{nil, errors.New("locked"), nil}
	}, worker.Batch{Size: 3, Wait: time.Hour}, worker.Config{Backoff: ack.Schedule{time.Hour}, Hooks: []worker.Hook{a.Hook()}, Logger: testkit.Silent})
	require.NoError(t, err)
	around, _ := a.tracer.Start(t.Context(), "around Run")
	ended := make(chan error)
	go func() { ended <- w.Run(around, a.consumer) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })

	batch, publishes, settles := a.ended(trace.SpanKindConsumer, 1)[0], a.ended(trace.SpanKindProducer, 2), a.ended(trace.SpanKindClient, 3)
	assert.Equal(t, "process ORDERS", batch.Name())
	assert.False(t, batch.Parent().IsValid())
	assert.Equal(t, codes.Error, batch.Status().Code)
	assert.Subset(t, attributes(batch), map[string]string{"messaging.batch.message_count": "3", "messaging.operation.type": "process"})
	assert.Equal(t, batch.SpanContext(), a.ended(trace.SpanKindInternal, 1)[0].Parent())
	require.Len(t, batch.Links(), 2)
	assert.Contains(t, batch.Links()[1].Attributes, attribute.String("reprise.subject", "orders.bad"))
	for i, publish := range publishes {
		assert.Equal(t, publish.SpanContext().SpanID(), batch.Links()[i].SpanContext.SpanID())
		assert.Equal(t, publish.SpanContext().SpanID(), settles[i].Parent().SpanID())
		assert.Equal(t, batch.SpanContext(), settles[i].Links()[0].SpanContext)
	}
	assert.Equal(t, batch.SpanContext(), settles[2].Parent())
	assert.Subset(t, attributes(settles[1]), map[string]string{
		"messaging.operation.type": "settle", "reprise.outcome": "retried", "reprise.attempt": "1", "reprise.error": "locked", "reprise.retry.delay": "3600",
	})

	a.reaches("messaging.client.consumed.messages", "messaging.destination.name", map[string]int64{"ORDERS": 3})
	a.reaches("messaging.process.duration", "error.type", map[string]int64{"*errors.errorString": 1})
	a.reaches("reprise.worker.attempts", "reprise.outcome", map[string]int64{"acked": 2, "retried": 1})
}
