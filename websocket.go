package reprise

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/reprise-go/reprise/internal/conn"
)

// WebSocket configures the links to servers with ws:// and wss:// URLs. The path and the
// query are part of the URL, and [Config.TLS] applies as it does to any link.
type WebSocket struct {
	// Header is sent with each upgrade request: a cookie, an Origin, or what a gateway asks for.
	Header http.Header
	// HeaderFunc is called for each link, for headers that rotate. Its fields
	// take the place of those in Header that have the same name.
	HeaderFunc func(ctx context.Context) (http.Header, error)
	// Proxy chooses an HTTP proxy, as in [http.Transport]; a nil URL means none. The default
	// is [http.ProxyFromEnvironment], or no proxy if [Config.Dialer] is set.
	Proxy func(*http.Request) (*url.URL, error)
	// Compression offers to deflate the traffic, which saves bandwidth and costs CPU time
	// on both sides. It takes effect if the server has compression turned on.
	Compression bool
}

// String hides the headers, so that a Config is safe to print.
func (WebSocket) String() string { return "reprise.WebSocket{hidden}" }

// GoString hides the headers, as String does.
func (w WebSocket) GoString() string { return w.String() }

// MarshalText hides the headers from encoders and structured logs, as String does.
func (w WebSocket) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// check refuses a header value with a line break, which a token often has when it is read from a file.
func (w WebSocket) check() error {
	for name, values := range w.Header {
		if strings.ContainsAny(strings.Join(values, ""), "\r\n") {
			return fmt.Errorf("WebSocket.Header %q holds a line break", name)
		}
	}
	return nil
}

func (w WebSocket) resolve(ownDialer bool) conn.WebSocket {
	w.Header = w.Header.Clone()
	if w.Proxy == nil && !ownDialer {
		w.Proxy = http.ProxyFromEnvironment
	}
	return conn.WebSocket{Header: w.header, Proxy: w.Proxy, Compress: w.Compression}
}

func (w WebSocket) header(ctx context.Context) (http.Header, error) {
	var rotating http.Header
	if w.HeaderFunc != nil {
		var err error
		if rotating, err = w.HeaderFunc(ctx); err != nil {
			return nil, fmt.Errorf("WebSocket.HeaderFunc: %w", err)
		}
	}
	all := make(http.Header)
	for _, header := range []http.Header{w.Header, rotating} {
		for name, values := range header {
			all[http.CanonicalHeaderKey(name)] = values
		}
	}
	return all, nil
}
