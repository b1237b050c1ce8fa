package core_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

var errValve = errors.New("the valve broke the link")

// valve is a dialer that can hold one write, and then pass it or break it off.
// Unlike a proxy it has no socket buffers before it, so a test knows to the byte
// what was written.
type valve struct {
	armed   atomic.Bool
	holding chan struct{}
	verdict chan int // How many bytes to pass before the link breaks, or -1 for all.
}

func newValve() *valve { return &valve{holding: make(chan struct{}, 1), verdict: make(chan int)} }

// hold publishes a message to "a", and returns when the writer is stuck with it.
func (v *valve) hold(c *client, data string) {
	c.t.Helper()
	v.armed.Store(true)
	c.queue("a", data)
	testkit.Receive(c.t, v.holding)
}

func (v *valve) release()         { v.verdict <- -1 }
func (v *valve) breakAfter(n int) { v.verdict <- n }

func (v *valve) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c := &valveConn{Conn: socket, valve: v}
	c.open, c.shut = context.WithCancel(context.Background())
	return c, nil
}

type valveConn struct {
	net.Conn

	valve *valve
	open  context.Context
	shut  context.CancelFunc
}

func (c *valveConn) Write(b []byte) (int, error) {
	if !c.valve.armed.Swap(false) {
		return c.Conn.Write(b)
	}
	c.valve.holding <- struct{}{}
	select {
	case <-c.open.Done():
		return 0, net.ErrClosed
	case n := <-c.valve.verdict:
		if n < 0 {
			return c.Conn.Write(b)
		}
		n, _ = c.Conn.Write(b[:n])
		return n, errValve
	}
}

func (c *valveConn) Close() error {
	c.shut()
	return c.Conn.Close()
}

type dialerFunc func(ctx context.Context, network, address string) (net.Conn, error)

func (f dialerFunc) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return f(ctx, network, address)
}
