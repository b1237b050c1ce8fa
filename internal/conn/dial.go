package conn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/reprise-go/reprise/internal/wire"
)

// dialRound tries each server of the pool once, and returns the first link.
func (c *Conn) dialRound(ctx context.Context, countFailures bool) (*link, error) {
	var failures []error
	for _, s := range c.pool.round() {
		l, err := c.dial(ctx, s)
		if err == nil {
			c.pool.connected(s, l.secure)
			return l, nil
		}
		err = fmt.Errorf("%s: %w", s.address(), err)
		if c.refusedForGood(s, err) {
			return nil, finalError{err}
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
		if countFailures {
			c.pool.failed(s)
		}
	}
	return nil, fmt.Errorf("%w: %w", ErrNoServers, errors.Join(failures...))
}

// refusedForGood reports whether err means that the credentials will never do.
func (c *Conn) refusedForGood(s *server, err error) bool {
	return !c.cfg.RetryAuthErrors && c.pool.refusedAgain(s, err)
}

// dial connects to one server and shakes hands, all within the connect timeout.
func (c *Conn) dial(ctx context.Context, s *server) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.ConnectTimeout)
	defer cancel()

	socket, err := c.cfg.Dial(ctx, "tcp", s.address())
	if err != nil {
		return nil, err
	}
	l := newLink(s, socket)
	keep := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err = c.handshake(ctx, l)
	if !keep() {
		err = fmt.Errorf("the handshake did not finish: %w", ctx.Err())
	}
	silent := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errServerHungUp)
	if silent && l.info == nil && !c.cfg.TLSFirst && c.pool.useTLS(false) {
		err = fmt.Errorf("%w (no INFO came; the server may need TLS.HandshakeFirst)", err)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	if l.url = s.url(l.secure); !l.secure {
		l.direct = newDirectWriter(socket)
	}
	return l, nil
}

func (c *Conn) handshake(ctx context.Context, l *link) error {
	if c.cfg.TLSFirst {
		if err := c.startTLS(ctx, l); err != nil {
			return err
		}
	}
	if err := l.readGreeting(); err != nil {
		return err
	}
	if !l.secure && c.pool.useTLS(l.info.TLSRequired) {
		if !l.info.TLSRequired && !l.info.TLSAvailable {
			return ErrTLSUnavailable
		}
		if err := c.startTLS(ctx, l); err != nil {
			return err
		}
	}

	hello := c.cfg.Hello
	hello.TLSRequired = l.secure
	var err error
	if hello.Credentials, err = c.cfg.Credentials(ctx, l.info.Nonce, l.server.login, c.pool.sharedLogin()); err != nil {
		return err
	}
	// An account's payload limit comes in an INFO after the first PONG, and so before a second.
	pings := 1
	if l.info.AuthRequired {
		pings++
	}
	if _, err := l.stream.Write(append(wire.AppendConnect(nil, &hello), strings.Repeat(wire.Ping, pings)...)); err != nil {
		return l.explain(err)
	}
	for ; pings > 0 && err == nil; pings-- {
		err = l.readWelcome()
	}
	return err
}

func (c *Conn) startTLS(ctx context.Context, l *link) error {
	cfg, err := c.cfg.TLS()
	if err != nil {
		return err
	}
	cfg.ServerName = cmp.Or(cfg.ServerName, l.server.tlsName, l.server.host)
	l.records = newRecordSource(l.quiet)
	stream := tls.Client(l.records, cfg)
	if err := stream.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	// A new parser forgets whatever came in plain text.
	l.stream, l.secure, l.parser = stream, true, wire.Parser{}
	return nil
}

func (l *link) readGreeting() error {
	var f wire.Frame
	err := l.readFrame(&f)
	switch {
	case err != nil:
		return err
	case f.Op == wire.OpErr:
		return newServerError(f.Text)
	case f.Op != wire.OpInfo:
		return fmt.Errorf("%w: the server did not begin with INFO", wire.ErrProtocol)
	}
	l.info, err = wire.ParseInfo(f.Text)
	return err
}

// readWelcome reads up to the PONG that says that the server took our CONNECT.
func (l *link) readWelcome() error {
	var f wire.Frame
	for {
		err := l.readFrame(&f)
		if err != nil {
			return err
		}
		switch f.Op {
		case wire.OpPong:
			return nil
		case wire.OpErr:
			return newServerError(f.Text)
		case wire.OpMsg:
			return fmt.Errorf("%w: a message before the end of the handshake", wire.ErrProtocol)
		case wire.OpInfo:
			l.info, err = wire.ParseInfo(f.Text)
		case wire.OpPing:
			_, err = io.WriteString(l.stream, wire.Pong)
		case wire.OpOK:
		}
		if err != nil {
			return err
		}
	}
}

// explain looks for the reason why a server hung up before it read our CONNECT.
func (l *link) explain(writeErr error) error {
	if err := l.readWelcome(); err != nil && !errors.Is(err, errServerHungUp) && !errors.Is(err, net.ErrClosed) {
		return err
	}
	return writeErr
}

func (l *link) readFrame(f *wire.Frame) error {
	for {
		if whole, err := l.parser.Next(f); whole || err != nil {
			return err
		}
		if err := l.fill(); err != nil {
			return err
		}
	}
}
