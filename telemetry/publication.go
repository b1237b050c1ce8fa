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
	"github.com/reprise-go/reprise/jetstream"
)

const publish = "publish"

// publication is the span and the measurements of one publish, of a message or of a batch.
type publication struct {
	t        *Telemetry
	nc       *reprise.Conn
	span     trace.Span
	began    time.Time
	server   []attribute.KeyValue
	messages int
	// sent says that the connection has taken a message. Until then, a failure is the client's own refusal.
	sent bool
}

func publishAttributes() []attribute.KeyValue {
	return []attribute.KeyValue{system, semconv.MessagingOperationName(publish), semconv.MessagingOperationTypeSend}
}

func (t *Telemetry) beginPublish(ctx context.Context, js *jetstream.Client, messages int, content trace.SpanStartOption) (context.Context, *publication) {
	p := &publication{t: t, nc: js.Conn(), began: time.Now(), server: serverAttributes(js.Conn().ServerInfo().URL), messages: messages}
	ctx, p.span = t.tracer.Start(ctx, publish, trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(publishAttributes()...), trace.WithAttributes(p.server...), content)
	return ctx, p
}

func (p *publication) noteSent() { p.sent = true }

func (p *publication) end(ctx context.Context, ack jetstream.PubAck, err error) {
	if p.server == nil { // It has waited for a link.
		p.server = serverAttributes(p.nc.ServerInfo().URL)
		p.span.SetAttributes(p.server...)
	}
	common := append(publishAttributes(), p.server...)
	if err != nil {
		common = append(common, fail(p.span, err))
	} else {
		// Subjects often hold IDs, so the stream is the destination. Only the ack names it.
		stream := semconv.MessagingDestinationName(ack.Stream)
		common = append(common, stream)
		p.span.SetName(publish + " " + ack.Stream)
		p.span.SetAttributes(stream, keySequence.Int64(int64(ack.Sequence)))
	}
	set := metric.WithAttributes(common...)
	// A message that has waited for a link can turn out too large for that server, and is then never written.
	if p.sent && !errors.Is(err, reprise.ErrMaxPayload) {
		p.t.sent.Inst().Add(ctx, int64(p.messages), set)
	}
	p.t.publishTime.Inst().Record(ctx, time.Since(p.began).Seconds(), set)
	p.span.End()
}
