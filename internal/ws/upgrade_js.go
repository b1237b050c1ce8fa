package ws

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
)

// Upgrade fails, since a browser opens its WebSockets itself.
func Upgrade(context.Context, net.Conn, *url.URL, http.Header, bool) (*Conn, error) {
	return nil, fmt.Errorf("%w: in a browser, use a nats:// URL and a Dialer that opens the WebSocket", errors.ErrUnsupported)
}
