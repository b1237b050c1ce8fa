package ws

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// Conn is the bytes of a WebSocket's messages as one stream. One goroutine may read while
// another writes. Closing the connection under it ends both.
//
// It differs from [websocket.NetConn] in what a failed write reports, in that a write is one
// system call, and in that it keeps compressed messages within the server's limit.
type Conn struct {
	net.Conn

	socket   *websocket.Conn
	out      gatherer
	compress bool
	limit    atomic.Int64

	deadline time.Time // Only the writer uses it.
	message  io.Reader // Only the reader uses message and readErr.
	readErr  error
}

// SetMaxPayload tells c of the server's max_payload. A server hangs up on a compressed message
// that inflates to more than that, however small the NATS messages in it are.
func (c *Conn) SetMaxPayload(size int64) { c.limit.Store(size) }

// Read returns an error that matches [io.EOF] when the server has hung up. An error comes
// again with every later call.
func (c *Conn) Read(p []byte) (n int, err error) {
	for n == 0 && c.readErr == nil {
		if n, err = c.readMessage(p); err != nil {
			c.readErr = hangUpAsEOF(err)
		}
	}
	return n, c.readErr
}

func (c *Conn) readMessage(p []byte) (n int, err error) {
	if c.message == nil {
		if _, c.message, err = c.socket.Reader(context.Background()); err != nil {
			return 0, err
		}
	}
	if n, err = c.message.Read(p); err == io.EOF { //nolint:errorlint // A wrapped EOF is the end of the link, not of the message.
		c.message, err = nil, nil
	}
	return n, err
}

// hangUpAsEOF makes a close frame, or a message that breaks off, look like the end of any other stream.
func hangUpAsEOF(err error) error {
	if errors.As(err, new(websocket.CloseError)) || errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	return err
}

// SetWriteDeadline bounds the calls of Write, but not the answers to the server's WebSocket pings.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.deadline = t
	return nil
}

// Write sends p. A server starts to act on a WebSocket message before it has all of it. So after an
// error, the returned count includes every byte that may have arrived, and only the rest is safe to
// send again.
func (c *Conn) Write(p []byte) (int, error) {
	size := max(len(p), 1)
	if limit := c.limit.Load(); c.compress && limit > 0 {
		size = int(min(int64(size), limit))
	}
	c.out.gather()
	var err error
	for message := range slices.Chunk(p, size) {
		if err = c.socket.Write(context.Background(), websocket.MessageBinary, message); err != nil {
			break
		}
	}
	sent, flushErr := c.out.flush(c.deadline)
	switch err = errors.Join(err, flushErr); {
	case err == nil, c.compress && sent > 0:
		return len(p), err
	default:
		return min(sent, len(p)), err // Framing only adds bytes.
	}
}

// Close frees the WebSocket's buffers. It sends nothing, since the peer may be dead.
func (c *Conn) Close() error { return c.socket.CloseNow() }
