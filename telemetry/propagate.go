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
	// The global one carries nothing until it is set, which would silently end every trace.
	if global := otel.GetTextMapPropagator(); len(global.Fields()) > 0 {
		return global
	}
	return w3c
}

// Inject writes the trace of ctx into a header, in place of any that it had. It serves
// for messages that do not go through a [Publisher]. If ctx has none, h stays as it is.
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

// Extract returns ctx with the trace that a header carries. It serves for messages
// that do not go through a worker.
func (t *Telemetry) Extract(ctx context.Context, h msg.Header) context.Context {
	return t.currentPropagator().Extract(ctx, received{h})
}

// received reads a header whatever the case of its keys: clients that borrow the
// carrier of HTTP write "Traceparent".
type received struct{ header msg.Header }

func (r received) Get(key string) string {
	for name, value := range r.header.All() {
		if strings.EqualFold(name, key) {
			return value
		}
	}
	return ""
}

func (r received) Keys() (keys []string) {
	for key := range r.header.All() {
		keys = append(keys, key)
	}
	return keys
}

// Set completes the carrier's interface. No extraction calls it.
func (received) Set(string, string) {}
