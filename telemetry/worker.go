package telemetry

import (
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

const process = "process"

// Hook returns a hook for [worker.Config.Hooks]. It makes a span for each attempt, and measures
// outcomes, handler time and the changes of circuit breakers.
//
// The span is a child of the message's publish span, and middleware and the handler find it in
// their context. It lasts until the message is acked, retried, parked or stored as a dead letter. A
// batch has one span, which links to the publish span of each of its messages.
func (t *Telemetry) Hook() worker.Hook {
	return worker.Hook{
		Started: t.started, Finished: t.finished, BreakerChanged: t.breakerChanged,
		BatchStarted: t.batchStarted, BatchFinished: t.batchFinished,
	}
}

// processing is an attempt or a batch that has begun.
type processing struct {
	span trace.Span
	// server has the attributes of the worker's server from when processing began, because the
	// connection may break meanwhile.
	server []attribute.KeyValue
}

// processingKey is the context key of a processing. The context's current span will not do, because
// later hooks may start their own.
type processingKey struct{ t *Telemetry }

func (t *Telemetry) processingOf(ctx context.Context) *processing {
	if p, ok := ctx.Value(processingKey{t}).(*processing); ok {
		return p
	}
	// A later hook has returned a context that is not derived from the one it was given.
	return &processing{span: trace.SpanFromContext(context.Background())}
}

// publishOf returns ctx with the trace from the message's header, or with no trace. It drops the
// span of ctx, so that a span around the worker's Run does not become the message's parent.
func (t *Telemetry) publishOf(ctx context.Context, m *jetstream.Msg) context.Context {
	return t.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), m.Header())
}

func (t *Telemetry) started(ctx context.Context, m *jetstream.Msg, a worker.Attempt) context.Context {
	if a.BatchSize > 0 {
		return ctx
	}
	server := workersServer(ctx)
	ctx, common := t.publishOf(ctx, m), append(processAttributes(m), server...)
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(common...), trace.WithAttributes(messageAttributes(m)...), trace.WithAttributes(attemptAttributes(&a)...),
	}
	if publish := trace.LinkFromContext(ctx); publish.SpanContext.IsValid() {
		options = append(options, trace.WithLinks(publish))
	}
	ctx, span := t.tracer.Start(ctx, process+" "+m.Metadata().Stream, options...)
	t.consumed.Inst().Add(ctx, 1, metric.WithAttributes(common...))
	return context.WithValue(ctx, processingKey{t}, &processing{span, server})
}

func (t *Telemetry) finished(ctx context.Context, m *jetstream.Msg, r worker.Result) {
	if r.Attempt.BatchSize > 0 {
		t.settledInBatch(ctx, m, &r)
		return
	}
	p := t.processingOf(ctx)
	span, common := p.span, append(processAttributes(m), p.server...)
	if t.noteOutcome(ctx, span, m, &r); r.Err != nil && r.Outcome != worker.Snoozed {
		common = append(common, fail(span, r.Err))
	}
	t.handlerTime.Inst().Record(ctx, r.HandlerTime.Seconds(), metric.WithAttributes(common...))
	span.End()
}

func (t *Telemetry) noteOutcome(ctx context.Context, span trace.Span, m *jetstream.Msg, r *worker.Result) {
	outcome := keyOutcome.String(attributeValue(r.Outcome.String()))
	span.SetAttributes(outcome)
	if r.Outcome == worker.Retried || r.Outcome == worker.Parked || r.Outcome == worker.Snoozed {
		span.SetAttributes(keyDelay.Float64(r.Delay.Seconds()))
	}
	t.attempts.Add(ctx, 1, metric.WithAttributes(append(processAttributes(m), outcome)...))
}

func messageAttributes(m *jetstream.Msg) []attribute.KeyValue {
	return append(contentAttributes(m.Subject(), m.Header().Get("Nats-Msg-Id"), m.Data()), keySequence.Int64(int64(m.Metadata().StreamSeq)))
}

func attemptAttributes(a *worker.Attempt) []attribute.KeyValue {
	all := []attribute.KeyValue{keyAttempt.Int(a.N), keyReplays.Int(a.Replays), keyUnparked.Bool(a.Unparked)}
	if a.Key != "" {
		all = append(all, keyKey.String(validUTF8(fmt.Sprintf("%.200s", a.Key))))
	}
	return all
}

func (t *Telemetry) breakerChanged(ctx context.Context, c worker.BreakerChange) {
	t.breakers.Add(ctx, 1, metric.WithAttributes(append(consumerAttributes(c.Stream, c.Consumer), keyBreaker.String(attributeValue(c.State.String())))...))
}

// processAttributes returns attributes that name the original stream and consumer, so they are the
// same for a retry that was parked.
func processAttributes(m *jetstream.Msg) []attribute.KeyValue {
	origin := m.Metadata()
	return append(consumerAttributes(origin.Stream, origin.Consumer), semconv.MessagingOperationName(process), semconv.MessagingOperationTypeProcess)
}

func consumerAttributes(stream, consumer string) []attribute.KeyValue {
	return []attribute.KeyValue{system, semconv.MessagingDestinationName(stream), semconv.MessagingConsumerGroupName(consumer)}
}

// attributeValue formats a name as the conventions format values: "lease lost" becomes
// "lease_lost".
var attributeValue = strings.NewReplacer(" ", "_", "-", "_").Replace
