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
	stream    net.Conn      // What is read and written: quiet, or the tunnel, TLS or WebSocket on top of it.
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

// fail marks the link as broken. Only the first call's cause is kept.
func (l *link) fail(cause error) {
	l.once.Do(func() {
		l.cause = cause
		close(l.broken)
	})
}

// fill reads from the link once, into the parser. If the read returns both bytes and an error, fill
// keeps the bytes and returns nil. The next read returns the error again.
func (l *link) fill() error {
	space := l.parser.Space()
	n, err := l.stream.Read(space)
	switch {
	case n > 0:
		if l.records != nil {
			n = l.records.readArrived(l.stream, space, n)
		}
		l.parser.Filled(n)
		// A WebSocket read stops at the end of a message even if more has arrived, so a short read
		// proves nothing there.
		l.caughtUp = n < len(space) && l.websocket == nil && (l.records == nil || !l.records.filledBuffer())
		return nil
	case errors.Is(err, io.EOF):
		return errServerHungUp
	}
	return err
}

// applyInfo applies the server's max_payload to a WebSocket link.
func (l *link) applyInfo(info *wire.Info) {
	if l.websocket != nil {
		l.websocket.SetMaxPayload(info.MaxPayload)
	}
}

// close frees a link whose reader and writer have ended, or never started.
func (l *link) close() {
	_ = l.socket.Close()
	if l.websocket != nil {
		_ = l.websocket.Close()
	}
}
