package conn

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/internal/ws"
)

// WebSocket holds the settings for servers with ws:// and wss:// URLs.
type WebSocket struct {
	// Header returns the extra headers of one upgrade.
	Header func(ctx context.Context) (http.Header, error)
	// Proxy is nil for none.
	Proxy    func(*http.Request) (*url.URL, error)
	Compress bool
}

// proxyFor returns the proxy through which s is reached, or nil.
func (c *Conn) proxyFor(s *server) (*ws.Proxy, error) {
	if !s.websocket || c.cfg.WebSocket.Proxy == nil {
		return nil, nil
	}
	proxy, err := ws.ChooseProxy(c.cfg.WebSocket.Proxy, s.address(), c.pool.useTLS(false))
	if err != nil {
		return nil, setupError{fmt.Errorf("WebSocket.Proxy: %w", err)}
	}
	return proxy, nil
}

// startWebSocket takes a new socket through the proxy's tunnel, TLS and the upgrade.
func (c *Conn) startWebSocket(ctx context.Context, l *link, proxy *ws.Proxy) error {
	header, err := c.cfg.WebSocket.Header(ctx)
	if err != nil {
		return setupError{err}
	}
	if proxy != nil {
		if l.stream, err = proxy.Tunnel(l.stream, l.server.address()); err != nil {
			return err
		}
	}
	if c.pool.useTLS(false) {
		if err := c.startTLS(ctx, l); err != nil {
			return err
		}
	}
	target := l.server.resource
	target.Scheme, target.Host = "ws", strings.TrimSuffix(l.server.address(), ":"+webSocketPort(l.secure))
	if l.websocket, err = ws.Upgrade(ctx, l.stream, &target, header, c.cfg.WebSocket.Compress); err != nil {
		return adviseOnUpgrade(err, l.secure)
	}
	l.stream, l.records = l.websocket, nil
	return nil
}

// adviseOnUpgrade adds a hint to a failed upgrade's error, for the common mistakes in a URL or in a
// gateway's settings.
func adviseOnUpgrade(err error, secure bool) error {
	if status, ok := errors.AsType[*ws.StatusError](err); ok && status.Code == http.StatusBadRequest {
		advice := "a gateway may not pass on the Upgrade and Connection headers"
		if !secure {
			advice = "the server may need wss://, or " + advice
		}
		return fmt.Errorf("%w (%s)", err, advice)
	}
	if strings.Contains(err.Error(), "malformed HTTP") { // Package http has no type for it.
		return fmt.Errorf("%w: the answer to the WebSocket upgrade is not HTTP (this may be the server's port for nats://)", wire.ErrProtocol)
	}
	return err
}
