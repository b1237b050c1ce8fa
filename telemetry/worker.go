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

// Hook returns a hook for [worker.Config.Hooks] that makes a span of each attempt, and
// measures outcomes, handler time and the changes of breakers. The span is a child of the message's publish, is
// in the context of the middleware and the handler, and lasts until the message is
// acked, retried, parked or stored as a dead letter.
//
// A batch has one span, which links to the publish of each of its messages.
func (t *Telemetry) Hook() worker.Hook {
	return worker.Hook{
		Started: t.started, Finished: t.finished, BreakerChanged: t.breakerChanged,
		BatchStarted: t.batchStarted, BatchFinished: t.batchFinished,
	}
}

// processing is an attempt or a batch that has begun.
type processing struct {
	span trace.Span
	// server has the attributes of the worker's server as they were then, since the link may break meanwhile.
	server []attribute.KeyValue
}

// processingKey finds a processing even under the spans that later hooks start.
type processingKey struct{ t *Telemetry }

func (t *Telemetry) processingOf(ctx context.Context) *processing {
	if p, ok := ctx.Value(processingKey{t}).(*processing); ok {
		return p
	}
	// A later hook has broken its promise to return a child of the context.
	return &processing{span: trace.SpanFromContext(context.Background())}
}

// publishOf returns ctx with the message's trace, or with none. A span around Run must not adopt the message.
func (t *Telemetry) publishOf(ctx context.Context, m *jetstream.Msg) context.Context {
	return t.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), m.Header())
}

func (t *Telemetry) started(ctx context.Context, m *jetstream.Msg, a worker.Attempt) context.Context {
	if a.Batch > 0 {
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
	if r.Attempt.Batch > 0 {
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
	outcome := keyOutcome.String(token(r.Outcome.String()))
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
		all = append(all, keyKey.String(valid(fmt.Sprintf("%.200s", a.Key))))
	}
	return all
}

func (t *Telemetry) breakerChanged(ctx context.Context, c worker.BreakerChange) {
	t.breakers.Add(ctx, 1, metric.WithAttributes(append(consumerAttributes(c.Stream, c.Consumer), keyBreaker.String(token(c.State.String())))...))
}

// processAttributes are those of a message's origin, so parking changes none of them.
func processAttributes(m *jetstream.Msg) []attribute.KeyValue {
	origin := m.Metadata()
	return append(consumerAttributes(origin.Stream, origin.Consumer), semconv.MessagingOperationName(process), semconv.MessagingOperationTypeProcess)
}

func consumerAttributes(stream, consumer string) []attribute.KeyValue {
	return []attribute.KeyValue{system, semconv.MessagingDestinationName(stream), semconv.MessagingConsumerGroupName(consumer)}
}

// token spells a name as the conventions spell values: "lease lost" is "lease_lost".
var token = strings.NewReplacer(" ", "_", "-", "_").Replace
