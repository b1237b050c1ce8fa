package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/jetstream"
)

const publish = "publish"

// publication is the span and the measurements of one publish, of a message or of a batch.
type publication struct {
	t        *Telemetry
	nc       *conn.Conn
	span     trace.Span
	began    time.Time
	server   []attribute.KeyValue
	messages int
	// sent is true once the connection has queued a message. A failure before that is the client's
	// own refusal, and does not count as a sent message.
	sent bool
}

func publishAttributes() []attribute.KeyValue {
	return []attribute.KeyValue{system, semconv.MessagingOperationName(publish), semconv.MessagingOperationTypeSend}
}

func (t *Telemetry) beginPublish(ctx context.Context, js *jetstream.Client, messages int, content trace.SpanStartOption) (context.Context, *publication) {
	nc := (*conn.Conn)(js.Conn())
	p := &publication{t: t, nc: nc, began: time.Now(), server: currentServer(nc), messages: messages}
	ctx, p.span = t.tracer.Start(ctx, publish, trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(publishAttributes()...), trace.WithAttributes(p.server...), content)
	return ctx, p
}

func (p *publication) noteSent() { p.sent = true }

func (p *publication) end(ctx context.Context, ack jetstream.PubAck, err error) {
	if p.server == nil { // The connection was down when the publish began.
		p.server = currentServer(p.nc)
		p.span.SetAttributes(p.server...)
	}
	common := append(publishAttributes(), p.server...)
	if err != nil {
		common = append(common, fail(p.span, err))
	} else {
		// The destination is the stream, because subjects often hold IDs and so have too many
		// values. The stream's name is known only from the ack.
		stream := semconv.MessagingDestinationName(ack.Stream)
		common = append(common, stream)
		p.span.SetName(publish + " " + ack.Stream)
		p.span.SetAttributes(stream, keySequence.Int64(int64(ack.Sequence)))
	}
	set := metric.WithAttributes(common...)
	// A message that was queued during a reconnect can be too large for the next server, and is
	// then never written.
	if p.sent && !errors.Is(err, reprise.ErrMaxPayload) {
		p.t.sent.Inst().Add(ctx, int64(p.messages), set)
	}
	p.t.publishTime.Inst().Record(ctx, time.Since(p.began).Seconds(), set)
	p.span.End()
}
