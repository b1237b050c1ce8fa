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
	"github.com/reprise-go/reprise/internal/ws"
)

// handshake sets up TLS or WebSocket on a new socket, reads the server's INFO and logs in.
func (c *Conn) handshake(ctx context.Context, l *link, proxy *ws.Proxy) (err error) {
	switch {
	case l.server.websocket:
		err = c.startWebSocket(ctx, l, proxy)
	case c.cfg.TLSFirst:
		err = c.startTLS(ctx, l)
	}
	if err != nil {
		return err
	}
	if err := l.readInfo(); err != nil {
		return err
	}
	// Over WebSocket, what INFO says of TLS is about the server's own port, which may be behind a balancer.
	if !l.secure && !l.server.websocket && c.pool.useTLS(l.info.TLSRequired) {
		if !l.info.TLSRequired && !l.info.TLSAvailable {
			return ErrTLSUnavailable
		}
		if err := c.startTLS(ctx, l); err != nil {
			return err
		}
	}
	return c.logIn(ctx, l)
}

func (c *Conn) logIn(ctx context.Context, l *link) (err error) {
	hello := c.cfg.Hello
	hello.TLSRequired, hello.Headers, hello.NoResponders = l.secure, l.info.Headers, l.info.Headers
	if hello.Credentials, err = c.cfg.Credentials(ctx, l.info.Nonce, l.server.login, c.pool.sharedLogin()); err != nil {
		return setupError{err}
	}
	l.applyInfo(l.info)
	// An account's payload limit comes in a second INFO, after the first PONG. Waiting for a second
	// PONG makes sure that this INFO has been read.
	//
	// A client without a login can have an account too, through no_auth_user. Such a client waits for
	// the second PONG only if it has messages queued, or needs the limit to size compressed WebSocket messages.
	pings := 1
	if l.info.AuthRequired || c.Buffered() > 0 || l.websocket != nil && c.cfg.WebSocket.Compress {
		pings++
	}
	if _, err := l.stream.Write(append(wire.AppendConnect(nil, &hello), strings.Repeat(wire.Ping, pings)...)); err != nil {
		return l.explainWriteError(err)
	}
	for ; pings > 0 && err == nil; pings-- {
		err = l.readUntilPong()
	}
	if err == nil && l.parser.InfoIsNext() { // It usually shares a packet with the first PONG.
		err = l.readInfo()
	}
	if errors.Is(err, ErrAuthorization) && hello.JWT != "" && hello.Signature == "" {
		return fmt.Errorf("%w (a JWT without a seed is accepted only if it is a bearer token, and its account allows those)", err)
	}
	return err
}

func (c *Conn) startTLS(ctx context.Context, l *link) error {
	cfg, err := c.cfg.TLS()
	if err != nil {
		return setupError{err}
	}
	cfg.ServerName = cmp.Or(cfg.ServerName, l.server.tlsName, l.server.host)
	if l.server.websocket {
		cfg.NextProtos = nil // A config that is shared with an HTTP client offers HTTP/2, which has no upgrade.
	}
	l.records = newRecordSource(l.stream)
	stream := tls.Client(l.records, cfg)
	if err := stream.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	// Start a new parser, so that no bytes that came in plain text are trusted.
	l.stream, l.secure, l.parser = stream, true, wire.Parser{}
	return nil
}

func (l *link) readInfo() error {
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

// readUntilPong reads up to the next PONG, which shows that the server has accepted our CONNECT.
func (l *link) readUntilPong() error {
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

// explainWriteError is called when writing CONNECT has failed. It returns the reason that the server sent before
// it hung up, or else writeErr.
func (l *link) explainWriteError(writeErr error) error {
	if err := l.readUntilPong(); err != nil && !errors.Is(err, errServerHungUp) && !errors.Is(err, net.ErrClosed) {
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
