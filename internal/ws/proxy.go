package ws

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

// Proxy is an HTTP proxy that opens tunnels.
type Proxy struct {
	// Address is the proxy's host and port.
	Address string

	url *url.URL
}

// ChooseProxy asks choose, which has the form of [http.Transport.Proxy], for the
// proxy to a server. It returns nil for none.
func ChooseProxy(choose func(*http.Request) (*url.URL, error), address string, secure bool) (*Proxy, error) {
	target := &url.URL{Scheme: "http", Host: address}
	if secure {
		target.Scheme = "https"
	}
	chosen, err := choose(&http.Request{Method: http.MethodGet, URL: target, Host: address, Header: http.Header{}})
	if err != nil || chosen == nil {
		return nil, err
	}
	defaultPort, known := map[string]string{"http": "80", "https": "443"}[chosen.Scheme]
	if !known || chosen.Hostname() == "" {
		return nil, errProxyURL
	}
	return &Proxy{Address: net.JoinHostPort(chosen.Hostname(), cmp.Or(chosen.Port(), defaultPort)), url: chosen}, nil
}

// errProxyURL does not quote the URL, or its scheme: in a URL without a scheme, the user name is parsed
// as the scheme.
var errProxyURL = errors.New("the proxy's URL must begin with http:// or https://; another kind of proxy needs a Dialer")

// Tunnel asks the proxy at the other end of socket for a tunnel to address, as RFC 6455
// has it for ws:// too. Closing the socket ends the wait.
func (p *Proxy) Tunnel(socket net.Conn, address string) (net.Conn, error) {
	if p.url.Scheme == "https" {
		socket = tls.Client(socket, &tls.Config{ServerName: p.url.Hostname(), MinVersion: tls.VersionTLS12})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(socket); err != nil {
		return nil, fmt.Errorf("proxy %s: %w", p.Address, err)
	}
	// The client speaks first in the tunnel, so the buffered reader cannot consume bytes that follow
	// the answer.
	answer, err := http.ReadResponse(bufio.NewReader(io.LimitReader(socket, maxAnswer)), request) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", p.Address, err)
	}
	if answer.StatusCode/100 != 2 {
		return nil, &StatusError{Request: "the CONNECT to proxy " + p.Address, Code: answer.StatusCode}
	}
	return socket, nil
}
