// Prometheus serves the metrics of a worker on a loopback address, until it is
// interrupted. It brings its own NATS server, and a flow of orders of which some fail.
//
//	go run ./examples/prometheus
//	curl -s http://127.0.0.1:9464/metrics | grep -E '^(reprise|messaging)'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/telemetry"
)

func main() {
	address := flag.String("listen", "127.0.0.1:9464", "the address of the metrics endpoint")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *address, os.Stdout)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, address string, out io.Writer) error {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	tel, err := telemetry.New(&telemetry.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter))})
	if err != nil {
		return err
	}

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	endpoint := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer endpoint.Close()
	go func() {
		if err := endpoint.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Print(err)
		}
	}()

	server, err := natstest.NewServer(ctx, nil)
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Fprintf(out, "Metrics are at http://%s/metrics\n", listener.Addr())
	return serveOrders(ctx, server.URL(), tel)
}
