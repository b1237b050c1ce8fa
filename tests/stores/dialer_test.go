package stores_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// deafDialer loses one answer: the link on which the client first writes from
// breaks in place of its next read, by when the server has handled the request.
type deafDialer struct {
	from []byte
	deaf atomic.Bool
}

func (d *deafDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return &deafConn{Conn: conn, dialer: d}, err
}

type deafConn struct {
	net.Conn
	dialer *deafDialer
	deaf   atomic.Bool
}

func (c *deafConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, c.dialer.from) && !c.dialer.deaf.Swap(true) {
		c.deaf.Store(true)
	}
	return c.Conn.Write(p)
}

func (c *deafConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.deaf.Load() {
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

// Close returns once the server has read all that was written, so that nothing of this
// link arrives behind the next.
func (c *deafConn) Close() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok && c.deaf.Load() && tcp.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, tcp) // The server hangs up when it has reached the end.
	}
	return c.Conn.Close()
}

// interludeDialer runs a function just before the client first writes certain bytes.
type interludeDialer struct {
	before    []byte
	interlude func()
	once      sync.Once
}

func (d *interludeDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return &interludeConn{Conn: conn, dialer: d}, err
}

type interludeConn struct {
	net.Conn
	dialer *interludeDialer
}

func (c *interludeConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, c.dialer.before) {
		c.dialer.once.Do(c.dialer.interlude)
	}
	return c.Conn.Write(p)
}
