package testkit

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/coder/websocket"
)

// Transport is how clients reach a proxy or a peer.
type Transport bool

// The transports.
const (
	TCP       Transport = false
	WebSocket Transport = true
)

// Scheme returns what a URL for the transport begins with.
func (t Transport) Scheme() string {
	if t == WebSocket {
		return "ws://"
	}
	return "nats://"
}

func (t Transport) dial(ctx context.Context, address string) (net.Conn, error) {
	if t == WebSocket {
		return dialWebSocket(ctx, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// hijackable lets the library answer an upgrade on a connection that no HTTP server has.
type hijackable struct {
	*httptest.ResponseRecorder

	socket net.Conn
}

func (h hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	answer := &http.Response{StatusCode: h.Code, ProtoMajor: 1, ProtoMinor: 1, Header: h.Header()}
	return h.socket, bufio.NewReadWriter(bufio.NewReader(h.socket), bufio.NewWriter(h.socket)), answer.Write(h.socket)
}

// acceptWebSocket answers the upgrade that a client sends on socket.
func acceptWebSocket(socket net.Conn) (net.Conn, error) {
	request, err := http.ReadRequest(bufio.NewReader(socket))
	if err != nil {
		return nil, err
	}
	upgraded, err := websocket.Accept(hijackable{httptest.NewRecorder(), socket}, request, nil)
	if err != nil {
		return nil, err
	}
	return abrupt{websocket.NetConn(context.Background(), upgraded, websocket.MessageBinary), socket}, nil
}

// dialWebSocket opens a WebSocket to a server.
func dialWebSocket(ctx context.Context, address string) (net.Conn, error) {
	var socket atomic.Pointer[net.Conn]
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		opened, err := new(net.Dialer).DialContext(ctx, network, address)
		socket.Store(&opened)
		return opened, err
	}
	client := &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	upgraded, _, err := websocket.Dial(ctx, "ws://"+address, &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // Dial looks after the body.
	if err != nil {
		return nil, err
	}
	return abrupt{websocket.NetConn(context.Background(), upgraded, websocket.MessageBinary), *socket.Load()}, nil
}

// abrupt is a WebSocket that closes without a goodbye, as a broken link does.
type abrupt struct {
	net.Conn

	socket net.Conn
}

func (a abrupt) Close() error { return a.socket.Close() }

// tcpUnder returns the TCP connection that carries c.
func tcpUnder(c net.Conn) *net.TCPConn {
	if upgraded, ok := c.(abrupt); ok {
		c = upgraded.socket
	}
	tcp, _ := c.(*net.TCPConn)
	return tcp
}
