//go:build !js

package ws

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/coder/websocket"
)

// Upgrade asks the server at the other end of stream to switch to WebSocket. If TLS is used, stream
// provides it, so the scheme of target is always "ws". Errors do not show the target, whose query may
// hold a secret.
func Upgrade(ctx context.Context, stream net.Conn, target *url.URL, header http.Header, compress bool) (*Conn, error) {
	c := &Conn{Conn: stream, out: gatherer{Conn: stream}, compress: compress}
	unasked, ask := context.WithCancel(ctx)
	defer ask()
	link := askFirst{Conn: &c.out, asked: unasked.Done(), ask: ask}
	options := &websocket.DialOptions{
		HTTPHeader: header, Host: header.Get("Host"),
		HTTPClient: &http.Client{
			Transport: withoutRedirects{&http.Transport{
				DialContext:            func(context.Context, string, string) (net.Conn, error) { return link, nil },
				DisableKeepAlives:      true,
				DisableCompression:     true,
				MaxResponseHeaderBytes: maxAnswer,
			}},
		},
	}
	if compress {
		options.CompressionMode = websocket.CompressionNoContextTakeover // The only mode of nats-server.
	}
	socket, answer, err := websocket.Dial(ctx, target.String(), options) //nolint:bodyclose // Dial looks after the body.
	if answer != nil && answer.StatusCode != http.StatusSwitchingProtocols {
		return nil, &StatusError{Request: "the WebSocket upgrade", Code: answer.StatusCode}
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return nil, fmt.Errorf("WebSocket upgrade: %w", err)
	}
	socket.SetReadLimit(-1) // Messages are streamed, and the protocol's parser has its own limits.
	c.socket = socket
	return c, nil
}

// withoutRedirects removes the Location header from answers, so that no redirect is followed. Following
// one would send the credentials to a server that the user has not named. And if the location cannot be
// parsed, package http quotes it in an error, along with our query.
type withoutRedirects struct{ http.RoundTripper }

func (t withoutRedirects) RoundTrip(request *http.Request) (*http.Response, error) {
	answer, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		answer.Header.Del("Location")
	}
	return answer, err
}

// askFirst is a connection whose reads block until the first write. Package http starts to read before
// it has sent the request. If a server that does not speak HTTP greets first, package http would fail
// with an error that does not name the cause.
type askFirst struct {
	net.Conn

	asked <-chan struct{}
	ask   func()
}

func (a askFirst) Read(p []byte) (int, error) {
	<-a.asked
	return a.Conn.Read(p)
}

func (a askFirst) Write(p []byte) (int, error) {
	a.ask()
	return a.Conn.Write(p)
}
