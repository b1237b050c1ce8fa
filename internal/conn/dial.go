package conn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/reprise-go/reprise/internal/ws"
)

// dialRound tries each server of the pool once, and returns the first link.
func (c *Conn) dialRound(ctx context.Context, countFailures bool) (*link, error) {
	var failures []error
	var final error
	for _, s := range c.pool.round() {
		l, err := c.dial(ctx, s)
		if err == nil {
			c.pool.connected(s, l.secure)
			return l, nil
		}
		err = fmt.Errorf("%s: %w", s.address(), err)
		if c.refusedForGood(s, err) {
			final = finalError{err} // Unless one of the other servers accepts.
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
		if countFailures {
			c.pool.failed(s)
		}
	}
	if final != nil {
		return nil, final
	}
	return nil, fmt.Errorf("%w: %w", ErrNoServers, errors.Join(failures...))
}

// refusedForGood records err as the server's last error, and reports whether to stop reconnecting
// because the server has refused the credentials twice in a row.
func (c *Conn) refusedForGood(s *server, err error) bool {
	return !c.cfg.RetryAuthErrors && c.pool.refusedAgain(s, err)
}

// dial tries the addresses of one server, or of its proxy, until a handshake succeeds.
func (c *Conn) dial(ctx context.Context, s *server) (*link, error) {
	proxy, addresses, err := c.route(ctx, s)
	if err != nil {
		c.outage.note(err)
		return nil, err
	}
	var failures []error
	for i, address := range addresses {
		l, err := c.dialAddress(ctx, s, proxy, address, len(addresses)-i)
		if err == nil {
			return l, nil
		}
		c.outage.note(err)
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	return nil, errors.Join(failures...)
}

// route returns the proxy for s, or nil, and the addresses to dial: the proxy's if there is one, and
// otherwise the server's.
func (c *Conn) route(ctx context.Context, s *server) (proxy *ws.Proxy, addresses []string, err error) {
	if proxy, err = c.proxyFor(s); err != nil {
		return nil, nil, err
	}
	first := s.address()
	if proxy != nil {
		first = proxy.Address
	}
	addresses, err = c.resolve(ctx, first)
	return proxy, addresses, err
}

// dialAddress connects and shakes hands, all within the connect timeout.
func (c *Conn) dialAddress(ctx context.Context, s *server, proxy *ws.Proxy, address string, untried int) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.ConnectTimeout)
	defer cancel()

	socket, err := c.openSocket(ctx, address, untried)
	if err != nil {
		return nil, err
	}
	l := newLink(s, socket)
	keep := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err = c.handshake(ctx, l, proxy)
	if !keep() {
		err = fmt.Errorf("the handshake did not finish: %w", ctx.Err())
	}
	if err != nil {
		l.close()
		return nil, c.adviseOnSilence(l, err)
	}
	if l.url = s.url(l.secure); !l.secure && !s.websocket {
		l.direct = newDirectWriter(socket)
	}
	return l, nil
}

// openSocket dials one address. untried counts the addresses of the host that are left, including this
// one, and they share the connect timeout. An address that never answers is common, such as IPv6
// without a route.
func (c *Conn) openSocket(ctx context.Context, address string, untried int) (net.Conn, error) {
	if untried > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.cfg.ConnectTimeout/time.Duration(untried))
		defer cancel()
	}
	return c.cfg.Dial(ctx, "tcp", address)
}

// adviseOnSilence adds a hint to err if the server sent no INFO. Servers that use WebSocket or
// TLS-first wait for the client to speak first.
func (c *Conn) adviseOnSilence(l *link, err error) error {
	timedOut := errors.Is(err, context.DeadlineExceeded)
	switch {
	case l.info != nil || c.cfg.TLSFirst || l.server.websocket:
	case c.pool.useTLS(false) && (timedOut || errors.Is(err, errServerHungUp)):
		return fmt.Errorf("%w (no INFO came; the server may need TLS.HandshakeFirst, or wss://)", err)
	case timedOut:
		return fmt.Errorf("%w (no INFO came; if this is a WebSocket port, use ws:// or wss://)", err)
	}
	return err
}
