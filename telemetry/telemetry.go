// Package telemetry reports publishes, attempts, backlogs and connections to OpenTelemetry,
// following version 1.44 of its semantic conventions for messaging.
//
// [Publisher.Publish] starts or continues a trace, and puts its context in the message's header.
// [Telemetry.Hook] adds a span to that trace for each attempt by a worker, including the attempts
// after a retry was parked or a dead letter replayed.
//
// No other package of the module imports OpenTelemetry, so a program that leaves this one out pays
// nothing for it.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/internal/version"
	"github.com/reprise-go/reprise/jetstream"
)

const scope = "github.com/reprise-go/reprise/telemetry"

// The attributes for which the conventions have no name.
const (
	keySubject  = attribute.Key("reprise.subject")
	keySequence = attribute.Key("reprise.stream.sequence")
	keyAttempt  = attribute.Key("reprise.attempt")
	keyReplays  = attribute.Key("reprise.replays")
	keyUnparked = attribute.Key("reprise.unparked")
	keyKey      = attribute.Key("reprise.key")
	keyBreaker  = attribute.Key("reprise.breaker.state")
	keyOutcome  = attribute.Key("reprise.outcome")
	keyError    = attribute.Key("reprise.error")
	keyDelay    = attribute.Key("reprise.retry.delay")
	keyState    = attribute.Key("reprise.backlog.state")
	keyEvent    = attribute.Key("reprise.event")
)

var system = semconv.MessagingSystemKey.String("nats")

// Config says where telemetry goes. The zero value uses the global providers.
type Config struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator carries a trace in a message's header. The default is the global one
	// or, while none is set, W3C Trace Context with Baggage.
	Propagator propagation.TextMapPropagator
}

// Telemetry holds a tracer and instruments. One serves any number of connections and
// workers, and is safe for many goroutines.
type Telemetry struct {
	tracer     trace.Tracer
	meter      metric.Meter
	propagator propagation.TextMapPropagator
	instruments
}

// New creates the instruments. A nil cfg means the defaults.
func New(cfg *Config) (*Telemetry, error) {
	var c Config
	if cfg != nil {
		c = *cfg
	}
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	t := &Telemetry{
		tracer:     c.TracerProvider.Tracer(scope, trace.WithInstrumentationVersion(version.Module()), trace.WithSchemaURL(semconv.SchemaURL)),
		meter:      c.MeterProvider.Meter(scope, metric.WithInstrumentationVersion(version.Module()), metric.WithSchemaURL(semconv.SchemaURL)),
		propagator: c.Propagator,
	}
	if err := t.create(t.meter); err != nil {
		return nil, fmt.Errorf("telemetry: create the instruments: %w", err)
	}
	return t, nil
}

// fail marks a span as failed, and returns the error.type attribute.
func fail(span trace.Span, err error) attribute.KeyValue {
	class := errorType(err)
	if span.IsRecording() {
		span.SetAttributes(class)
		span.SetStatus(codes.Error, validUTF8(fmt.Sprint(err))) // Unlike a call of Error, this survives a nil pointer.
	}
	return class
}

// selfNamed is an error that gives its own error.type, by OpenTelemetry's convention.
type selfNamed interface {
	error
	ErrorType() string
}

// errorType returns the error.type attribute. It must have few distinct values, because metrics use
// it too.
func errorType(err error) attribute.KeyValue {
	if named, ok := errors.AsType[selfNamed](err); ok {
		return semconv.ErrorType(named)
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal != nil {
		return semconv.ErrorTypeKey.String(strconv.Itoa(refusal.ErrCode))
	}
	switch {
	case errors.Is(err, jetstream.ErrNoStreamResponse):
		return semconv.ErrorTypeKey.String("no_stream")
	case errors.Is(err, context.DeadlineExceeded):
		return semconv.ErrorTypeKey.String("timeout")
	}
	// The innermost error's type says more than that of a wrapper, such as ack.Permanent's.
	for cause := errors.Unwrap(err); cause != nil; cause = errors.Unwrap(err) {
		err = cause
	}
	return semconv.ErrorType(err)
}

// validUTF8 replaces invalid bytes in users' text, because one string that is not UTF-8 fails a
// whole OTLP export.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\ufffd") }
