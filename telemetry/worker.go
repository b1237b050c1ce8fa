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
func (t *Telemetry) Hook() worker.Hook {
	return worker.Hook{Started: t.started, Finished: t.finished, BreakerChanged: t.breakerChanged}
}

// spanKey finds an attempt's span even under those that later hooks start.
type spanKey struct{ t *Telemetry }

func (t *Telemetry) started(ctx context.Context, m *jetstream.Msg, a worker.Attempt) context.Context {
	// A span around Run must not adopt the messages that came without a trace.
	ctx = t.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), m.Header())
	origin, common := m.Metadata(), processAttributes(m)
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(common...),
		trace.WithAttributes(
			keySubject.String(valid(m.Subject())), keySequence.Int64(int64(origin.StreamSeq)),
			keyAttempt.Int(a.N), keyReplays.Int(a.Replays), keyUnparked.Bool(a.Unparked),
		),
	}
	if publish := trace.LinkFromContext(ctx); publish.SpanContext.IsValid() {
		options = append(options, trace.WithLinks(publish))
	}
	ctx, span := t.tracer.Start(ctx, process+" "+origin.Stream, options...)
	describe(span, m.Header().Get("Nats-Msg-Id"), m.Data())
	if a.Key != "" {
		span.SetAttributes(keyKey.String(valid(fmt.Sprintf("%.200s", a.Key))))
	}
	t.consumed.Inst().Add(ctx, 1, metric.WithAttributes(common...))
	return context.WithValue(ctx, spanKey{t}, span)
}

func (t *Telemetry) finished(ctx context.Context, m *jetstream.Msg, r worker.Result) {
	span, ok := ctx.Value(spanKey{t}).(trace.Span)
	if !ok { // A later hook has broken its promise to return a child of the context.
		span = trace.SpanFromContext(context.Background())
	}
	outcome := keyOutcome.String(token(r.Outcome.String()))
	span.SetAttributes(outcome)
	if r.Outcome == worker.Retried || r.Outcome == worker.Parked || r.Outcome == worker.Snoozed {
		span.SetAttributes(keyDelay.Float64(r.Delay.Seconds()))
	}
	common := processAttributes(m)
	t.attempts.Add(ctx, 1, metric.WithAttributes(append(common, outcome)...))
	if r.Err != nil && r.Outcome != worker.Snoozed {
		common = append(common, fail(span, r.Err))
	}
	t.handlerTime.Inst().Record(ctx, r.HandlerTime.Seconds(), metric.WithAttributes(common...))
	span.End()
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
