package conn

import (
	"errors"
	"io"
	"net"
	"sync"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/internal/ws"
)

var errServerHungUp = errors.New("the server closed the connection")

// link is one socket to one server.
type link struct {
	server    *server
	url       string
	socket    net.Conn
	quiet     *quietSocket  // Wraps the socket.
	stream    net.Conn      // That, or the top layer of a tunnel, TLS and WebSocket over it.
	websocket *ws.Conn      // Nil without WebSocket.
	direct    *directWriter // Nil if the stream allows no direct write.
	secure    bool
	info      *wire.Info
	parser    wire.Parser
	upAt      clock.Instant

	records  *recordSource // Nil unless the stream is TLS.
	caughtUp bool          // The last read took all that had arrived.

	probe  chan struct{} // Asks the supervisor to test the link now.
	broken chan struct{}
	once   sync.Once
	cause  error // Set before broken is closed.
}

func newLink(s *server, socket net.Conn) *link {
	quiet := newQuietSocket(socket)
	return &link{server: s, socket: socket, quiet: quiet, stream: quiet, probe: make(chan struct{}, 1), broken: make(chan struct{})}
}

// fail ends the link. The first cause stands.
func (l *link) fail(cause error) {
	l.once.Do(func() {
		l.cause = cause
		close(l.broken)
	})
}

// fill reads once. Bytes that come with an error are parsed first, and the error
// comes again with the next read.
func (l *link) fill() error {
	space := l.parser.Space()
	n, err := l.stream.Read(space)
	switch {
	case n > 0:
		if l.records != nil {
			n = l.records.readArrived(l.stream, space, n)
		}
		l.parser.Filled(n)
		// A read of a WebSocket ends with a message, whatever has arrived behind it.
		l.caughtUp = n < len(space) && l.websocket == nil && (l.records == nil || !l.records.crowded())
		return nil
	case errors.Is(err, io.EOF):
		return errServerHungUp
	}
	return err
}

// heed applies to the link what a server says of itself.
func (l *link) heed(info *wire.Info) {
	if l.websocket != nil {
		l.websocket.SetMaxPayload(info.MaxPayload)
	}
}

// close frees a link that nobody reads or writes.
func (l *link) close() {
	_ = l.socket.Close()
	if l.websocket != nil {
		_ = l.websocket.Close()
	}
}
