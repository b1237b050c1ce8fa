package core_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// refusing returns a proxy that hangs up on everyone until it resumes.
func refusing(t *testing.T, s server) *testkit.Proxy {
	t.Helper()
	proxy := testkit.NewProxy(t, s.URL())
	proxy.Refuse()
	return proxy
}

func TestTheContextBoundsTheDialOnly(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	nc, err := reprise.Connect(ctx, s.URL(), nil)
	require.NoError(t, err)
	cancel()
	require.NoError(t, nc.Reconnect(patient(t)))
	require.NoError(t, nc.Close())

	_, err = reprise.Connect(ctx, s.URL(), &reprise.Config{RetryFirstConnect: true})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestStatusInfoAndCounters(t *testing.T) {
	t.Parallel()
	s := serve(t, "max_payload: 4096, jetstream { domain: hub }")
	c := connect(t, s.URL())
	assert.Equal(t, reprise.Connected, c.Status())
	require.NoError(t, c.Err())

	info := c.ServerInfo()
	assert.Equal(t, reprise.ServerInfo{
		URL: s.URL(), Name: "n1", Domain: "hub", MaxPayload: 4096, JetStream: true, ClientIP: "127.0.0.1",
		ID: info.ID, Version: info.Version, APILevel: info.APILevel, ClientID: info.ClientID,
	}, info)
	assert.NotEmpty(t, info.ID)
	assert.NotZero(t, info.ClientID)
	assert.True(t, info.AtLeast(2, 10))
	assert.False(t, info.AtLeast(3, 0))

	rtt, err := c.RTT(patient(t))
	require.NoError(t, err)
	assert.Positive(t, rtt)

	c.subscribe("in", nil)
	h := header("K", "v")
	require.NoError(t, c.PublishMsg(t.Context(), &msg.Msg{Subject: "in", Header: h, Data: []byte("123")}))
	c.publish("out", "12345")
	size := uint64(len(h.String()) + 3)
	assert.Equal(t, reprise.Stats{InMsgs: 1, InBytes: size, OutMsgs: 2, OutBytes: size + 5}, c.Stats())
}

func TestURLsAsPeopleTypeThem(t *testing.T) {
	onlyOver(t, testkit.TCP)
	t.Parallel()
	s := serve(t, `authorization { user: "me", password: "p@ss/w:rd, 1" }`)
	const login = "me:p%40ss%2Fw%3Ard%2C%201@"
	for typed, want := range map[string]string{
		login + "nats.test":                         "nats.test:4222",
		"NATS://" + login + "nats.test:5222/":       "nats.test:5222",
		"nats://" + login + "[::1]":                 "[::1]:4222",
		"nats://" + login + "[::1]:5222":            "[::1]:5222",
		" nats://" + login + "a.test , b.test ,":    "a.test:4222",
		"a.test, nats://" + login + "b.test":        "a.test:4222",
		"nats://me:p@ss/w:rd%2C 1@nats.test:5222\n": "nats.test:5222",
	} {
		var dialled string
		redirect := dialerFunc(func(ctx context.Context, network, address string) (net.Conn, error) {
			dialled = address
			return s.DialContext(ctx, network, address)
		})
		c := connectWith(t, typed, reprise.Config{Dialer: redirect, KeepOrder: true})
		assert.Equal(t, want, dialled)
		assert.Equal(t, "nats://"+want, c.ServerInfo().URL)
	}
}

func TestConnectByName(t *testing.T) {
	t.Parallel()
	connect(t, strings.Replace(serve(t, "").URL(), "127.0.0.1", "localhost", 1)).requireAlive()
}

func TestSecretsReachNoErrorOrLog(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	s := serve(t, `authorization { user: me, password: hunter2 }`)
	var shown bytes.Buffer
	logger := slog.New(slog.NewJSONHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))

	for typed, want := range map[string]error{
		s.urlAs("other:hunter2"):                                reprise.ErrAuthorization,
		transport.Scheme() + "hunter2@" + refusing(t, s).Addr(): reprise.ErrNoServers,
		"http://me:hunter2@" + s.Addr():                         reprise.ErrInvalidURL,
		"nats://me:hunter2":                                     reprise.ErrInvalidURL,
		"nats://me:hunter2@" + s.Addr() + "9999":                reprise.ErrInvalidURL,
		"nats://hunter2,x@" + s.Addr():                          reprise.ErrInvalidURL,
	} {
		_, err := dial(t, typed, reprise.Config{Logger: logger})
		assert.ErrorIs(t, err, want)
		fmt.Fprintln(&shown, err)
	}
	cfg := reprise.Config{Logger: logger, Auth: reprise.Auth{User: "me", Password: secret}}
	c := connectWith(t, s.urlAs("me:hunter2"), cfg)
	require.NoError(t, c.Reconnect(patient(t)))
	about := fmt.Sprint(c.Servers(), c.ServerInfo())
	require.NoError(t, c.Close())
	auth, err := json.Marshal(cfg.Auth)
	require.NoError(t, err)
	fmt.Fprintf(&shown, "%s %v %v %+v %#v %s", about, c.events, cfg, cfg, cfg, auth)

	assert.Contains(t, shown.String(), `"level":"WARN","msg":"reprise: disconnected","server":"`+s.URL())
	assert.Contains(t, shown.String(), `"level":"INFO","msg":"reprise: reconnected"`)
	assert.NotContains(t, shown.String(), secret)
}

func TestBadConfigFailsBeforeTheDial(t *testing.T) {
	t.Parallel()
	user, junk := newUser(t), writeFile(t, "junk")
	missing := junk + ".missing"
	for cause, cfg := range map[string]reprise.Config{
		"ConnectTimeout is negative":      {ConnectTimeout: -1},
		"WriteBuffer is negative":         {WriteBuffer: -1},
		"InboxPrefix":                     {InboxPrefix: "a.*"},
		`Header "Key" holds a line break`: {WebSocket: reprise.WebSocket{Header: http.Header{"Key": {user.seed + "\n"}}}},
		"needs Auth.User":                 {Auth: reprise.Auth{Password: "p"}},
		"Auth.Seed holds no valid":        {Auth: reprise.Auth{Seed: user.seed[:57]}},
		"Auth.Creds holds no valid":       {Auth: reprise.Auth{Creds: user.public}},
		"need Auth.Seed or Auth.Sign":     {Auth: reprise.Auth{NKey: user.public}},
		"a whole bearer token":            {Auth: reprise.Auth{JWT: user.seed}},
		"Auth.Sign needs":                 {Auth: reprise.Auth{Sign: user.sign}},
		"Auth.CredsFile: open":            {Auth: reprise.Auth{CredsFile: missing}},
		"path of a file, not its":         {Auth: reprise.Auth{CredsFile: user.seed}},
		"TLS.CAFile: open":                {TLS: &reprise.TLS{CAFile: missing}},
		"holds no PEM certificate":        {TLS: &reprise.TLS{CAFile: junk}},
		"TLS.KeyFile must be set":         {TLS: &reprise.TLS{CertFile: junk}},
		"failed to find any PEM data i":   {TLS: &reprise.TLS{CertFile: junk, KeyFile: junk}},
	} {
		cfg.Dialer = dialerFunc(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed })
		_, err := dial(t, "nats.test", cfg)
		assert.ErrorIs(t, err, reprise.ErrInvalidConfig)
		assert.ErrorContains(t, err, cause)
		assert.NotContains(t, fmt.Sprint(err), user.seed[:57])
	}
}

func TestConnectTriesEachServerOnce(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	a, b := refusing(t, s), refusing(t, s)
	_, err := dial(t, a.URL()+","+b.URL(), reprise.Config{})
	assert.ErrorIs(t, err, reprise.ErrNoServers)
	assert.ErrorContains(t, err, a.Addr()+": the server closed the connection")
	assert.ErrorContains(t, err, b.Addr())
	assert.Equal(t, []int{1, 1}, []int{a.Attempts(), b.Attempts()})

	c := connectWith(t, a.URL()+","+s.URL()+","+b.URL(), reprise.Config{KeepOrder: true})
	assert.Equal(t, s.URL(), c.ServerInfo().URL)
	assert.Equal(t, []int{2, 1}, []int{a.Attempts(), b.Attempts()})
}

func TestThePoolIsShuffled(t *testing.T) {
	onlyOver(t, testkit.TCP)
	t.Parallel()
	s := serve(t, "")
	reached := map[string]bool{}
	for i := 0; i < 100 && len(reached) < 2; i++ {
		reached[connectWith(t, "a.test,b.test", reprise.Config{Dialer: s}).ServerInfo().URL] = true
	}
	assert.Len(t, reached, 2)
}

func TestRetryFirstConnect(t *testing.T) {
	t.Parallel()
	proxy := refusing(t, serve(t, ""))
	c := connectWith(t, proxy.URL(), reprise.Config{RetryFirstConnect: true})
	assert.Equal(t, reprise.Connecting, c.Status())
	assert.ErrorIs(t, c.event(reprise.EventError, 1).Err, reprise.ErrNoServers)
	sub, err := c.Subscribe("a", nil)
	require.NoError(t, err)
	c.queue("a", "early")

	proxy.Resume()
	assert.Equal(t, "early", string(next(t, sub).Data))
	c.event(reprise.EventConnected, 1)
	assert.Zero(t, c.Stats().Reconnects)
}

func TestInProcessDialer(t *testing.T) {
	onlyOver(t, testkit.TCP)
	t.Parallel()
	s := serve(t, "")
	var dials atomic.Int32
	c := connectWith(t, "in-process", reprise.Config{
		Dialer: dialerFunc(func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.Add(1)
			return s.DialContext(ctx, network, address)
		}),
	})
	c.echo("echo")
	require.NoError(t, c.Reconnect(patient(t)))
	reply, err := c.Request(patient(t), "echo", make([]byte, 500_000))
	require.NoError(t, err)
	assert.Len(t, reply.Data, 500_000)
	assert.EqualValues(t, 2, dials.Load())
	assert.NoError(t, c.Drain(patient(t)))
}

func TestServerLimitsHaveNamedErrors(t *testing.T) {
	t.Parallel()
	s := serve(t, "max_connections: 1, max_subscriptions: 1")
	c := connect(t, s.URL())
	_, err := dial(t, s.URL(), reprise.Config{})
	assert.ErrorIs(t, err, reprise.ErrMaxConnections)

	sub := c.subscribe("first", nil)
	c.subscribe("second", nil)
	err = c.event(reprise.EventError, 1).Err
	assert.ErrorIs(t, err, reprise.ErrMaxSubscriptions)
	var said *reprise.ServerError
	require.ErrorAs(t, err, &said)
	assert.Equal(t, "maximum subscriptions exceeded", said.Text)
	c.publish("first", "still")
	assert.Equal(t, []string{"still"}, waiting(sub))
}
