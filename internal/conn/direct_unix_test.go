//go:build unix

package conn

import (
	"bytes"
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/wire"
)

const (
	patience = 30 * time.Second
	// socketRoom is far less than the large frame, so that no socket takes that whole.
	socketRoom = 64 << 10
)

var (
	written = &wire.Pub{Subject: "written", Data: []byte("1")}
	large   = &wire.Pub{Subject: "large", Data: bytes.Repeat([]byte("0123456"), 300_000)}
	behind  = &wire.Pub{Subject: "behind", Data: []byte("3")}
	pull    = &wire.Pub{Subject: "pull", Data: []byte("4")}
	later   = &wire.Pub{Subject: "later", Data: []byte("5")}
)

// attachLoopback gives c a link that nothing serves yet, and returns its far end too.
func attachLoopback(t *testing.T, c *Conn) (*link, net.Conn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	near, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	require.NoError(t, err)
	t.Cleanup(func() { _ = near.Close() })
	far, err := listener.AcceptTCP()
	require.NoError(t, err)
	t.Cleanup(func() { _ = far.Close() })
	require.NoError(t, near.SetWriteBuffer(socketRoom))
	require.NoError(t, far.SetReadBuffer(socketRoom))
	require.NoError(t, far.SetReadDeadline(time.Now().Add(patience)))

	l := newLink(nil, near)
	l.info, l.direct = new(wire.Info), newDirectWriter(near)
	c.holder = emptyHolder{}
	c.attach(l)
	return l, far
}

// tornWrite returns a connection whose direct write has stopped inside the large frame.
func tornWrite(t *testing.T) (*Conn, *link, net.Conn) {
	t.Helper()
	c := &Conn{cfg: Config{WriteTimeout: patience, NoDiscovery: true, RetryAuthErrors: true}}
	c.writable.L = &c.mu
	c.events.deliver = func(Event) {}
	l, far := attachLoopback(t, c)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeDue = false // As a writer with nothing to do leaves it.
	c.enqueue(written)
	c.enqueue(large)
	c.enqueue(behind)
	require.NoError(t, c.reserve(Perishable))
	c.enqueue(pull)
	c.writeNow()
	require.Greater(t, c.out.partial.written, len(encode(written)))
	require.Less(t, c.out.partial.written, len(encode(written, large)))

	c.enqueue(later)
	c.writeNow()
	return c, l, far
}

// serveInBackground returns a function that waits for the end of the link.
func serveInBackground(t *testing.T, c *Conn, l *link) (awaitEnd func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = c.serve(ctx, l)
	}()
	t.Cleanup(func() { cancel(); <-ended })
	return func() { <-ended }
}

func encode(pubs ...*wire.Pub) (frames []byte) {
	for _, p := range pubs {
		frames = wire.AppendPub(frames, p)
	}
	return frames
}

func requireToRead(t *testing.T, far net.Conn, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(far, got)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "other bytes arrived, which begin with %.60q", got)
}

func TestTheWriterFinishesADirectWriteBeforeAnythingElse(t *testing.T) {
	c, l, far := tornWrite(t)
	serveInBackground(t, c, l)
	requireToRead(t, far, encode(written, large, behind, pull, later))
}

func TestTheNextLinkGetsTheWholeFramesBehindATornDirectWrite(t *testing.T) {
	for name, breakLink := range map[string]func(*testing.T, *Conn, *link, net.Conn){
		"before the writer takes over": func(_ *testing.T, c *Conn, l *link, _ net.Conn) {
			c.link = nil
			unsent := c.writeLoop(l)
			c.detach(&unsent)
		},
		"after the writer takes over": func(t *testing.T, c *Conn, l *link, far net.Conn) {
			beyondDirect := c.out.partial.written + 1
			awaitEnd := serveInBackground(t, c, l)
			requireToRead(t, far, encode(written, large)[:beyondDirect])
			require.NoError(t, far.Close())
			awaitEnd()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, l, far := tornWrite(t)
			breakLink(t, c, l, far)
			l, far = attachLoopback(t, c)
			serveInBackground(t, c, l)
			requireToRead(t, far, encode(behind, later))
		})
	}
}

// emptyHolder is as much of a Holder as attach needs.
type emptyHolder struct{ Holder }

func (emptyHolder) LinkUp() {}
