package core_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func webSocketTest(t *testing.T) {
	t.Helper()
	onlyOver(t, testkit.WebSocket)
	t.Parallel()
}

// serveWebSocket starts a server with more settings in its websocket block, and returns that block's address.
func serveWebSocket(t *testing.T, text, block string) string {
	t.Helper()
	address := "127.0.0.1:" + strconv.Itoa(natstest.ReservePort(t))
	natstest.Start(t, &natstest.Config{NoJetStream: true, Text: fmt.Sprintf("%s\nwebsocket { listen: %q\n%s }", text, address, block)})
	return address
}

func serveHTTP(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func gatewayTo(s server) *httputil.ReverseProxy {
	gateway := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Addr()})
	gateway.Transport = &http.Transport{DisableKeepAlives: true}
	return gateway
}

func TestAGatewayGetsThePathAndTheHeadersOfEachLink(t *testing.T) {
	webSocketTest(t)
	gateway, seen := gatewayTo(serve(t, "")), make(chan string, 2)
	address := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		seen <- fmt.Sprint(r.Host, " ", r.RequestURI, " ", r.Header["X-Tenant"], r.Header["Authorization"])
		gateway.ServeHTTP(w, r)
	})
	var links atomic.Int32
	c := connectWith(t, "ws://"+address+"/a%2Fb/nats?key=1", reprise.Config{WebSocket: reprise.WebSocket{
		Header: http.Header{"host": {"nats.test"}, "X-Tenant": {"a", "b"}, "authorization": {"replaced"}},
		HeaderFunc: func(context.Context) (http.Header, error) {
			return http.Header{"Authorization": {fmt.Sprint("Bearer ", links.Add(1))}}, nil
		},
	}})
	require.NoError(t, c.Reconnect(patient(t)))
	c.requireAlive()
	assert.Equal(t, "nats.test /a%2Fb/nats?key=1 [a b] [Bearer 1]", testkit.Receive(t, seen))
	assert.Equal(t, "nats.test /a%2Fb/nats?key=1 [a b] [Bearer 2]", testkit.Receive(t, seen))
	assert.Equal(t, "ws://"+address+"/a%2Fb/nats", c.ServerInfo().URL)
}

func TestALoginByCookie(t *testing.T) {
	webSocketTest(t)
	natstest.SkipBelow(t, "2.11")
	address := serveWebSocket(t, "authorization { token: right }", "no_tls: true, token_cookie: token")
	withCookie := func(token string) reprise.Config {
		return reprise.Config{WebSocket: reprise.WebSocket{Header: http.Header{"Cookie": {"token=" + token}}}}
	}
	connectWith(t, "ws://"+address, withCookie("right")).requireAlive()
	_, err := dial(t, "ws://"+address, withCookie("wrong"))
	assert.ErrorIs(t, err, reprise.ErrAuthorization)
}

func TestWebSocketOverTLS(t *testing.T) {
	webSocketTest(t)
	ca, otherCA := newCertificate(t, nil), newCertificate(t, nil)
	cert, own := newCertificate(t, ca, "127.0.0.1"), newCertificate(t, ca)
	secure := serveWebSocket(t, "", cert.serverConfig(""))
	mutual := serveWebSocket(t, "", cert.serverConfig(fmt.Sprintf("verify: true, ca_file: %q", ca.certFile)))
	trusting := &reprise.TLS{CAFile: ca.certFile}

	// A balancer ends TLS before a server that has none, and would speak HTTP/2 if it were offered.
	balancer := httptest.NewUnstartedServer(gatewayTo(serve(t, "")))
	balancer.EnableHTTP2 = true
	balancer.StartTLS()
	t.Cleanup(balancer.Close)
	shared := balancer.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	shared.NextProtos = []string{"h2", "http/1.1"}

	for name, row := range map[string]struct {
		url     string
		tls     *reprise.TLS
		refusal string
	}{
		"CA file":           {"wss://" + secure, trusting, ""},
		"asked for by TLS":  {"ws://" + secure, trusting, ""},
		"balancer":          {"wss://" + balancer.Listener.Addr().String(), &reprise.TLS{Config: shared}, ""},
		"mutual":            {"wss://" + mutual, &reprise.TLS{CAFile: ca.certFile, CertFile: own.certFile, KeyFile: own.keyFile}, ""},
		"other CA":          {"wss://" + secure, &reprise.TLS{CAFile: otherCA.certFile}, "failed to verify"},
		"system roots":      {"wss://" + secure, nil, "failed to verify"},
		"server without it": {"wss://" + serve(t, "").Addr(), &reprise.TLS{Config: &tls.Config{InsecureSkipVerify: true}}, "TLS handshake"},
		"client without it": {"ws://" + secure, nil, "may need wss://"},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := dial(t, row.url, reprise.Config{TLS: row.tls})
			if row.refusal != "" {
				assert.ErrorContains(t, err, row.refusal)
				return
			}
			require.NoError(t, err)
			require.NoError(t, c.Reconnect(patient(t)))
			assert.Regexp(t, "^wss://127.0.0.1:", c.ServerInfo().URL)
			c.requireAlive()
		})
	}
}

// tunnels starts a proxy that wants a password, and that takes every tunnel to target.
func tunnels(t *testing.T, target string) (address string, asked <-chan string) {
	t.Helper()
	requests := make(chan string, 10)
	return serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic bWU6aHVudGVyMg==" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		requests <- r.Method + " " + r.RequestURI
		client, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer client.Close()
		server, err := net.Dial("tcp", target)
		if !assert.NoError(t, err) {
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}), requests
}

func through(t *testing.T, proxy string) reprise.WebSocket {
	t.Helper()
	parsed, err := url.Parse(proxy)
	require.NoError(t, err)
	return reprise.WebSocket{Proxy: http.ProxyURL(parsed)}
}

func TestAnHTTPProxy(t *testing.T) {
	webSocketTest(t)
	ca := newCertificate(t, nil)
	secure := serveWebSocket(t, "", newCertificate(t, ca, "nats.test").serverConfig(""))
	for _, row := range []struct {
		url, target, want string
		tls               *reprise.TLS
	}{
		{"ws://nats.test", serve(t, "").Addr(), "CONNECT nats.test:80", nil},
		{"wss://nats.test/path", secure, "CONNECT nats.test:443", &reprise.TLS{CAFile: ca.certFile}},
	} {
		proxy, asked := tunnels(t, row.target)
		c := connectWith(t, row.url, reprise.Config{TLS: row.tls, WebSocket: through(t, "http://me:hunter2@"+proxy)})
		require.NoError(t, c.Reconnect(patient(t)))
		c.requireAlive()
		assert.Equal(t, []string{row.want, row.want}, []string{testkit.Receive(t, asked), testkit.Receive(t, asked)})
	}
}

func TestWebSocketErrorsNameTheCauseAndNoSecret(t *testing.T) {
	webSocketTest(t)
	s := serve(t, "")
	proxy, _ := tunnels(t, s.Addr())
	answering := func(status int) string {
		return "ws://" + serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/%zz"+r.RequestURI)
			http.Error(w, r.RequestURI, status)
		})
	}
	var shown bytes.Buffer
	logger := slog.New(slog.NewJSONHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))

	for _, row := range []struct {
		url       string
		websocket reprise.WebSocket
		cause     string
	}{
		{url: answering(http.StatusForbidden), cause: "upgrade was answered with HTTP status 403 Forbidden"},
		{url: answering(http.StatusTemporaryRedirect), cause: "HTTP status 307"},
		{url: "ws://" + s.Server.Addr(), cause: "the server's port for nats://"},
		{url: "ws://" + testkit.NewPeer(t, hangUp).Addr(), cause: "WebSocket upgrade"},
		{s.URL(), reprise.WebSocket{HeaderFunc: func(context.Context) (http.Header, error) {
			return http.Header{"Key": {"hunter2\r\nX: y"}}, nil
		}}, `invalid header field value for "Key"`},
		{s.URL(), through(t, "http://other:hunter2@"+proxy), "proxy " + proxy + " was answered with HTTP status 407"},
		{s.URL(), through(t, "https://me:hunter2@"+proxy), "does not look like a TLS handshake"},
		{s.URL(), through(t, "hunter2:p@"+proxy), "must begin with http:// or https://"},
	} {
		_, err := dial(t, row.url+"/?token=hunter2", reprise.Config{WebSocket: row.websocket, Logger: logger})
		assert.ErrorIs(t, err, reprise.ErrNoServers)
		assert.ErrorContains(t, err, row.cause)
		fmt.Fprintln(&shown, err)
	}
	cfg := reprise.Config{Logger: logger, WebSocket: reprise.WebSocket{Header: http.Header{"Key": {"hunter2"}}}}
	c := connectWith(t, s.URL()+"?token=hunter2", cfg)
	require.NoError(t, c.Reconnect(patient(t)))
	about := fmt.Sprint(c.Servers(), c.ServerInfo())
	require.NoError(t, c.Close())
	encoded, err := json.Marshal(cfg.WebSocket)
	require.NoError(t, err)
	fmt.Fprintf(&shown, "%s %v %v %+v %#v %s", about, c.events, cfg, cfg, cfg, encoded)
	assert.NotContains(t, shown.String(), "hunter2")

	_, err = dial(t, s.Addr(), reprise.Config{ConnectTimeout: 4 * moment})
	assert.ErrorContains(t, err, "use ws:// or wss://")
}

func TestAPoolIsOfOneKind(t *testing.T) {
	webSocketTest(t)
	s := serve(t, "")
	mixed := s.URL() + "," + s.Server.URL()
	_, err := dial(t, mixed, reprise.Config{})
	assert.ErrorIs(t, err, reprise.ErrInvalidURL)
	assert.ErrorContains(t, err, "cannot be mixed")

	c := connect(t, s.URL())
	assert.ErrorIs(t, c.SetServers(mixed), reprise.ErrInvalidURL)
	require.NoError(t, c.SetServers(s.Server.URL()))
	require.NoError(t, c.Reconnect(patient(t)))
	assert.Equal(t, s.Server.URL(), c.ServerInfo().URL)
}

// meter is a dialer that counts the bytes on its links.
type meter struct{ read, written atomic.Int64 }

func (m *meter) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	return metered{socket, m}, err
}

type metered struct {
	net.Conn

	meter *meter
}

func (c metered) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.meter.read.Add(int64(n))
	return n, err
}

func (c metered) Write(p []byte) (int, error) {
	c.meter.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func TestCompression(t *testing.T) {
	webSocketTest(t)
	const size = 500_000
	s := serve(t, "")
	for _, row := range []struct {
		url              string
		offer, compacted bool
	}{{s.URL(), true, true}, {s.URL(), false, false}, {"ws://" + serveWebSocket(t, "", "no_tls: true"), true, false}} {
		var m meter
		c := connectWith(t, row.url, reprise.Config{Dialer: &m, WebSocket: reprise.WebSocket{Compression: row.offer}})
		sub := c.subscribe(c.NewInbox(), nil)
		sent := []string{strings.Repeat("x", size), "small", rand.Text()}
		c.publish(sub.Subject(), sent...)
		assert.Equal(t, sent, waiting(sub))
		assert.Equal(t, []bool{row.compacted, row.compacted}, []bool{m.written.Load() < size, m.read.Load() < size})
	}
}

// The server applies max_payload to each compressed WebSocket message as a whole.
func TestACompressedBurstMayExceedMaxPayload(t *testing.T) {
	webSocketTest(t)
	for _, config := range []string{
		"max_payload: 1024",
		`no_auth_user: a, accounts { A { users: [{user: a, password: p}], limits: {max_payload: 1024} } }`,
	} {

		c := connectWith(t, serve(t, config).URL(), reprise.Config{WebSocket: reprise.WebSocket{Compression: true}})
		sub := c.subscribe("a", nil)
		sent := append(numbers(5000), strings.Repeat("x", 1024))
		c.publish("a", sent...)
		assert.Equal(t, sent, waiting(sub))
		assert.Zero(t, c.Stats().Reconnects)
	}
}

func TestABrokenCompressedWriteIsNotSentAgain(t *testing.T) {
	webSocketTest(t)
	large := strings.Repeat("x", 2000)
	for written, want := range map[int][]string{0: {large, "second"}, 12: {"second"}} {
		valve := newValve()
		c := connectWith(t, serve(t, "").URL(), reprise.Config{Dialer: valve, WebSocket: reprise.WebSocket{Compression: true}})
		sub := c.subscribe("a", nil)
		valve.hold(c, large)
		c.queue("a", "second")
		valve.breakAfter(written)
		c.event(reprise.EventDisconnected, 1)
		c.flush()
		assert.Equal(t, want, waiting(sub), "after %d bytes", written)
	}
}

// A gateway may turn messages into text and split them anywhere, and it pings an idle link.
func TestAGatewaysOwnFrames(t *testing.T) {
	webSocketTest(t)
	const writeTimeout = 4 * moment
	pinged := make(chan error, 1)
	address := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, nil)
		if !assert.NoError(t, err) {
			return
		}
		defer socket.CloseNow() //nolint:errcheck // The link has served its purpose.
		ctx := t.Context()
		for _, piece := range []string{testkit.Info[:7], "", testkit.Info[7:]} {
			_ = socket.Write(ctx, websocket.MessageText, []byte(piece))
		}
		_, _, _ = socket.Read(ctx)
		_ = socket.Write(ctx, websocket.MessageText, []byte("PONG\r\n"))
		_, _, _ = socket.Read(ctx)
		socket.CloseRead(ctx)
		time.Sleep(2 * writeTimeout) // The deadline of the client's last write passes.
		pinged <- socket.Ping(ctx)
		_ = socket.Close(websocket.StatusServiceRestart, "")
	})
	c := connectWith(t, "ws://"+address, reprise.Config{WriteTimeout: writeTimeout, PingInterval: -1, MaxReconnects: -1})
	c.queue("a", "1")
	assert.NoError(t, testkit.Receive(t, pinged))
	assert.ErrorContains(t, c.event(reprise.EventDisconnected, 1).Err, "the server closed the connection")
}

// A plain NATS port greets at once, which an HTTP client may read before it has sent its request.
func TestAGreetingBeforeTheUpgradeIsNamed(t *testing.T) {
	webSocketTest(t)
	greeted := dialerFunc(func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		return greeting{ours, strings.NewReader(testkit.Info)}, nil
	})
	for range 2000 {
		_, err := dial(t, "ws://nats.test", reprise.Config{Dialer: greeted})
		require.ErrorContains(t, err, "the server's port for nats://")
	}
}

// greeting is a link on which a text has arrived, and nothing follows.
type greeting struct {
	net.Conn

	text io.Reader
}

func (g greeting) Read(p []byte) (int, error) { return g.text.Read(p) }
