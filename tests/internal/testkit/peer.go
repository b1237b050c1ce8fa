package testkit

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// Info is the INFO frame of an ordinary server.
const Info = `INFO {"server_id":"PEER","server_name":"peer","version":"2.15.3","proto":1,"headers":true,"jetstream":true,"max_payload":1048576}` + "\r\n"

// Peer plays a server, for faults that a real one cannot be made to show.
type Peer struct{ listener }

// NewPeer runs script for each connection, in a goroutine of its own, and closes the
// connection when the script returns. A script that waits ends with the test.
func NewPeer(tb testing.TB, script func(*Link)) *Peer {
	tb.Helper()
	return NewPeerOver(tb, TCP, script)
}

// NewPeerOver is NewPeer for either transport. A script begins after the WebSocket upgrade.
func NewPeerOver(tb testing.TB, transport Transport, script func(*Link)) *Peer {
	tb.Helper()
	return &Peer{listen(tb, transport, func(ctx context.Context, conn net.Conn, number int) {
		script(&Link{Number: number, Conn: conn, in: bufio.NewReader(conn), ended: ctx.Done()})
	})}
}

// Link is the peer's end of a connection. Its methods report false once that is broken.
type Link struct {
	// Number counts the peer's connections from 1.
	Number int
	Conn   net.Conn

	in    *bufio.Reader
	ended <-chan struct{}
}

// Handshake sends [Info], reads up to the client's first PING and answers it.
func (l *Link) Handshake() bool {
	if !l.Send(Info) {
		return false
	}
	_, ok := l.Await("PING")
	return ok && l.Send("PONG\r\n")
}

// Send writes raw bytes.
func (l *Link) Send(raw string) bool {
	_, err := io.WriteString(l.Conn, raw)
	return err == nil
}

// Deliver sends a message. The reply may be empty, and so may the header, which is
// a whole block such as "NATS/1.0 503\r\n\r\n".
func (l *Link) Deliver(subject, sid, reply, header, data string) bool {
	address := strings.TrimSpace(subject + " " + sid + " " + reply)
	if header == "" {
		return l.Send(fmt.Sprintf("MSG %s %d\r\n%s\r\n", address, len(data), data))
	}
	return l.Send(fmt.Sprintf("HMSG %s %d %d\r\n%s%s\r\n", address, len(header), len(header)+len(data), header, data))
}

// Next reads the client's next frame, and answers nothing.
func (l *Link) Next() (Frame, bool) {
	f, err := readFrame(l.in, l.Number)
	return f, err == nil
}

// Await reads up to the next frame of one operation, and answers PINGs on the way.
func (l *Link) Await(op string) (Frame, bool) {
	for {
		f, ok := l.Next()
		if !ok || f.Op == op {
			return f, ok
		}
		if f.Op == "PING" {
			l.Send("PONG\r\n")
		}
	}
}

// Idle answers PINGs and nothing else, until the client leaves.
func (l *Link) Idle() { l.Await("") }

// Hang neither reads nor writes until the test ends.
func (l *Link) Hang() { <-l.ended }

// Reset ends the link as a load balancer without a backend does, with a TCP reset.
func (l *Link) Reset() {
	_ = tcpUnder(l.Conn).SetLinger(0)
	_ = l.Conn.Close()
}
