package telemetry

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/reprise-go/reprise/msg"
)

var w3c = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

func (t *Telemetry) currentPropagator() propagation.TextMapPropagator {
	if t.propagator != nil {
		return t.propagator
	}
	// The global propagator does nothing until it is set, which would silently break every trace.
	if global := otel.GetTextMapPropagator(); len(global.Fields()) > 0 {
		return global
	}
	return w3c
}

// Inject writes the trace context of ctx into h, replacing any that h had. If ctx has none, h is
// unchanged. Use it for messages that do not go through a [Publisher].
func (t *Telemetry) Inject(ctx context.Context, h *msg.Header) {
	propagator, fields := t.currentPropagator(), propagation.MapCarrier{}
	if propagator.Inject(ctx, fields); len(fields) == 0 {
		return
	}
	owned := propagator.Fields()
	for key := range h.All() {
		if slices.ContainsFunc(owned, func(field string) bool { return strings.EqualFold(field, key) }) {
			h.Del(key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		h.Set(key, fields[key])
	}
}

// Extract returns ctx with the trace context that a header carries. Use it for messages that do not
// go through a worker.
func (t *Telemetry) Extract(ctx context.Context, h msg.Header) context.Context {
	return t.currentPropagator().Extract(ctx, headerCarrier{h})
}

// headerCarrier reads a header without regard to the case of its keys, because clients that reuse
// an HTTP carrier write "Traceparent".
type headerCarrier struct{ header msg.Header }

func (r headerCarrier) Get(key string) string {
	for name, value := range r.header.All() {
		if strings.EqualFold(name, key) {
			return value
		}
	}
	return ""
}

func (r headerCarrier) Keys() (keys []string) {
	for key := range r.header.All() {
		keys = append(keys, key)
	}
	return keys
}

// Set is required by the carrier interface. Extraction never calls it.
func (headerCarrier) Set(string, string) {}
