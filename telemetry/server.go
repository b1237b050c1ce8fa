package telemetry

import (
	"context"
	"net/url"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"

	"github.com/reprise-go/reprise/internal/receive"
)

// serverAttributes returns the address and the port in a connection's URL. While there is no link, there are none.
func serverAttributes(serverURL string) []attribute.KeyValue {
	u, err := url.Parse(serverURL)
	if err != nil {
		return nil
	}
	port, err := strconv.Atoi(u.Port())
	if err != nil {
		return nil
	}
	return []attribute.KeyValue{semconv.ServerAddress(u.Hostname()), semconv.ServerPort(port)}
}

// workersServer returns the attributes of the server of the worker that has given ctx to a hook.
func workersServer(ctx context.Context) []attribute.KeyValue {
	if c := receive.ConnOf(ctx); c != nil {
		return serverAttributes(c.URL())
	}
	return nil
}
