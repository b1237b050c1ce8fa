package telemetry

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// A batch has one process span, in a trace of its own, with a link to the publish span of each
// message. Each message also gets a settle span in its own trace, which records its outcome and
// links to the batch's span.

const settle = "settle"

func (t *Telemetry) batchStarted(ctx context.Context, msgs []*jetstream.Msg) context.Context {
	var links []trace.Link
	for _, m := range msgs {
		if publish := trace.SpanContextFromContext(t.publishOf(ctx, m)); publish.IsValid() {
			links = append(links, trace.Link{SpanContext: publish, Attributes: messageAttributes(m)})
		}
	}
	server := workersServer(ctx)
	common := append(processAttributes(msgs[0]), server...)
	ctx, span := t.tracer.Start(ctx, process+" "+msgs[0].Metadata().Stream, trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithLinks(links...), trace.WithAttributes(common...), trace.WithAttributes(semconv.MessagingBatchMessageCount(len(msgs))))
	t.consumed.Inst().Add(ctx, int64(len(msgs)), metric.WithAttributes(common...))
	return context.WithValue(ctx, processingKey{t}, &processing{span, server})
}

func (t *Telemetry) settledInBatch(ctx context.Context, m *jetstream.Msg, r *worker.Result) {
	p := t.processingOf(ctx)
	origin, batch := m.Metadata(), trace.Link{SpanContext: p.span.SpanContext()}
	if ctx = t.publishOf(ctx, m); !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, batch.SpanContext) // It has no trace of its own.
	}
	_, span := t.tracer.Start(ctx, settle+" "+origin.Stream, trace.WithSpanKind(trace.SpanKindClient), trace.WithLinks(batch),
		trace.WithAttributes(consumerAttributes(origin.Stream, origin.Consumer)...), trace.WithAttributes(p.server...),
		trace.WithAttributes(semconv.MessagingOperationName(settle), semconv.MessagingOperationTypeSettle),
		trace.WithAttributes(messageAttributes(m)...), trace.WithAttributes(attemptAttributes(&r.Attempt)...))
	if t.noteOutcome(ctx, span, m, r); r.Err != nil && span.IsRecording() {
		span.SetAttributes(keyError.String(validUTF8(fmt.Sprint(r.Err)))) // No error status: the handler failed, not the settling.
	}
	span.End()
}

func (t *Telemetry) batchFinished(ctx context.Context, msgs []*jetstream.Msg, results []worker.Result) {
	p := t.processingOf(ctx)
	span, common := p.span, append(processAttributes(msgs[0]), p.server...)
	var took time.Duration
	var failure []attribute.KeyValue
	for _, r := range results {
		if took = max(took, r.HandlerTime); failure == nil && r.Err != nil && !ack.IsSnooze(r.Err) {
			failure = append(failure, fail(span, r.Err))
		}
	}
	t.handlerTime.Inst().Record(ctx, took.Seconds(), metric.WithAttributes(append(common, failure...)...))
	span.End()
}
