package telemetry

import (
	"context"
	"net/url"
	"strconv"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/receive"
)

// serverCache holds the attributes of a connection's last server, so that its URL is not parsed
// for every publish and attempt. The zero value is ready to use.
type serverCache struct {
	last atomic.Pointer[parsedServer]
}

type parsedServer struct {
	url        string
	attributes []attribute.KeyValue
}

// attributes returns serverAttributes(serverURL). The result is shared, and must not be modified.
func (c *serverCache) attributes(serverURL string) []attribute.KeyValue {
	server := c.last.Load()
	if server == nil || server.url != serverURL {
		server = &parsedServer{serverURL, serverAttributes(serverURL)}
		c.last.Store(server)
	}
	return server.attributes
}

// serverAttributes returns the address and the port in a server's URL, or nil for an empty URL.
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

// currentServer returns the attributes of a connection's server, or nil while it is disconnected.
// The result is shared, and must not be modified.
func currentServer(c *conn.Conn) []attribute.KeyValue {
	return conn.Shared[serverCache](c).attributes(c.URL())
}

// workersServer returns currentServer for the connection of the worker that passed ctx to a hook.
func workersServer(ctx context.Context) []attribute.KeyValue {
	if c := receive.ConnOf(ctx); c != nil {
		return currentServer(c)
	}
	return nil
}
