package telemetry_test

import (
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/telemetry"
)

const parent = "00-01000000000000000000000000000000-0200000000000000-01"

func traced() context.Context {
	return trace.ContextWithSpanContext(context.Background(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled,
	}))
}

func TestInjectReplacesAnEarlierTraceInAnyCase(t *testing.T) {
	t.Parallel()
	tel := must(telemetry.New(nil))
	var h msg.Header
	h.Add("Traceparent", "00-03000000000000000000000000000000-0400000000000000-01")
	h.Add("Tracestate", "old=1")
	h.Add("Tenant", "a")
	assert.Equal(t, trace.TraceID{3}, trace.SpanContextFromContext(tel.Extract(t.Context(), h)).TraceID())

	before := h
	tel.Inject(t.Context(), &h)
	assert.Equal(t, before, h, "a context without a trace")
	tel.Inject(traced(), &h)
	assert.Equal(t, map[string]string{"Tenant": "a", "traceparent": parent}, maps.Collect(h.All()))
}

func TestAPropagatorThatIsChosenComesBeforeW3C(t *testing.T) {
	injected := func(cfg *telemetry.Config) string {
		var h msg.Header
		must(telemetry.New(cfg)).Inject(traced(), &h)
		return h.Get("traceparent")
	}
	assert.Equal(t, parent, injected(nil))
	assert.Empty(t, injected(&telemetry.Config{Propagator: propagation.Baggage{}}))
	otel.SetTextMapPropagator(propagation.Baggage{})
	defer otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator())
	assert.Empty(t, injected(nil))
}
