// Package telemetry_test checks the OpenTelemetry adapter with the real SDK and a real server.
package telemetry_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/telemetry"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const patience = testkit.Patience

func TestMain(m *testing.M) { testkit.Main(m) }

// app is an instrumented application with the stream ORDERS and its consumer billing.
type app struct {
	*telemetry.Telemetry
	t        *testing.T
	server   *natstest.Server
	js       *jetstream.Client
	consumer *jetstream.Consumer
	tracer   trace.Tracer
	spans    *tracetest.SpanRecorder
	reader   *sdkmetric.ManualReader
}

func newApp(t *testing.T) *app {
	t.Helper()
	a := &app{t: t, server: natstest.Start(t, nil), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(a.spans))
	a.tracer = traces.Tracer("application")
	var err error
	a.Telemetry, err = telemetry.New(&telemetry.Config{TracerProvider: traces, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(a.reader))})
	require.NoError(t, err)
	f := testkit.Connect(t, a.server.URL(), &reprise.Config{OnEvent: a.OnEvent}, nil)
	f.CreateStream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	a.js = f.JS
	a.consumer, err = worker.CreateConsumer(t.Context(), a.js, "ORDERS", "billing")
	require.NoError(t, err)
	return a
}

// work runs a worker, with the adapter's hook before any other, until the test ends.
func (a *app) work(ctx context.Context, cfg worker.Config, h worker.Handler) {
	a.t.Helper()
	cfg.Hooks, cfg.Logger, cfg.Concurrency = append([]worker.Hook{a.Hook()}, cfg.Hooks...), testkit.Silent, 1
	w, err := worker.New(h, cfg)
	require.NoError(a.t, err)
	ended := make(chan error)
	go func() { ended <- w.Run(ctx, a.consumer) }()
	a.t.Cleanup(func() { assert.NoError(a.t, <-ended) })
}

// ended waits for so many spans of a kind, and returns them.
func (a *app) ended(kind trace.SpanKind, n int) (found []sdktrace.ReadOnlySpan) {
	a.t.Helper()
	testkit.Await(a.t, "the spans", func() bool {
		found = nil
		for _, span := range a.spans.Ended() {
			if span.SpanKind() == kind {
				found = append(found, span)
			}
		}
		return len(found) >= n
	})
	require.Len(a.t, found, n)
	return found
}

func attributes(span sdktrace.ReadOnlySpan) map[string]string {
	all := make(map[string]string)
	for _, kv := range span.Attributes() {
		all[string(kv.Key)] = kv.Value.String()
	}
	return all
}

// measured collects a metric, and adds up its points by the value of one attribute.
// A histogram gives its counts.
func (a *app) measured(name string, by attribute.Key) map[string]int64 {
	values := make(map[string]int64)
	add := func(set attribute.Set, n int64) {
		value, _ := set.Value(by)
		if value.Type() == attribute.INT64 {
			value = attribute.StringValue(value.String())
		}
		values[value.AsString()] += n
	}
	switch data := a.collect(name).(type) {
	case metricdata.Sum[int64]:
		for _, p := range data.DataPoints {
			add(p.Attributes, p.Value)
		}
	case metricdata.Gauge[int64]:
		for _, p := range data.DataPoints {
			add(p.Attributes, p.Value)
		}
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			add(p.Attributes, int64(p.Count))
		}
	}
	return values
}

func (a *app) collect(name string) metricdata.Aggregation {
	var all metricdata.ResourceMetrics
	assert.NoError(a.t, a.reader.Collect(a.t.Context(), &all))
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name == name {
				return m.Data
			}
		}
	}
	return nil
}

// reaches waits until a metric has the values.
func (a *app) reaches(name string, by attribute.Key, want map[string]int64) {
	a.t.Helper()
	testkit.Await(a.t, name, func() error { return testkit.Equal(want, a.measured(name, by)) })
}
