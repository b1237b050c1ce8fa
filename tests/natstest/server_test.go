package natstest_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func embedded() bool { return os.Getenv("NATSTEST_SERVER_BINARY") == "" }

func TestRestartKeepsPortAndStore(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, &natstest.Config{Text: "jetstream { domain: hub }"})
	url := s.URL()
	_, js := connect(t, url)
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S"})
	require.NoError(t, err)
	_, err = js.Publish(t.Context(), "S", nil)
	require.NoError(t, err)

	s.Stop()
	s.Stop()
	assert.False(t, s.Running())
	_, err = s.Stats(t.Context())
	require.ErrorIs(t, err, natstest.ErrStopped)
	_, err = nats.Connect(url)
	require.Error(t, err)

	require.NoError(t, s.Restart(t.Context()))
	_, js = connect(t, url)
	ack, err := js.Publish(t.Context(), "S", nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, ack.Sequence)
	assert.Equal(t, "hub", ack.Domain)
}

func TestCloseLeavesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a b; $c #d")
	require.NoError(t, os.Mkdir(dir, 0o700))
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	s, err := natstest.NewServer(t.Context(), nil)
	require.NoError(t, err)
	stores, err := filepath.Glob(filepath.Join(dir, "*", "store", "jetstream"))
	require.NoError(t, err)
	require.Len(t, stores, 1)

	require.NoError(t, s.Close())
	require.NoError(t, s.Close())
	require.ErrorContains(t, s.Restart(t.Context()), "closed")
	_, err = natstest.NewCluster(t.Context(), &natstest.Config{Text: "nonsense: 1"})
	require.Error(t, err)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestFailedStartNamesTheCause(t *testing.T) {
	t.Parallel()
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for cause, cfg := range map[string]*natstest.Config{
		`unknown field "nonsense"`: {Text: "nonsense: 1"},
		"server.conf:3:":           {Text: "\n\nnonsense: 1"},
		taken.Addr().String():      {Text: fmt.Sprintf("leafnodes { listen: %q }", taken.Addr())},
		"no-such-server":           {Binary: filepath.Join(t.TempDir(), "no-such-server")},
	} {
		_, err := natstest.NewServer(t.Context(), cfg)
		assert.ErrorContains(t, err, cause)
	}
}

func TestReload(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, &natstest.Config{Text: "authorization { token: old }"})
	require.NoError(t, s.Reload(t.Context(), "authorization { token: new }"))
	_, err := nats.Connect(s.URL(), nats.Token("old"))
	require.ErrorIs(t, err, nats.ErrAuthorization)

	require.ErrorContains(t, s.Reload(t.Context(), "nonsense: 1"), "nonsense")
	require.NoError(t, s.Restart(t.Context()))
	connect(t, s.URL(), nats.Token("new"))

	s.Stop()
	require.NoError(t, s.Reload(t.Context(), "max_payload: 1234"))
	require.NoError(t, s.Restart(t.Context()))
	nc, _ := connect(t, s.URL())
	assert.EqualValues(t, 1234, nc.MaxPayload())
}

func TestLameDuckWarnsAndExits(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, &natstest.Config{NoJetStream: true})
	warned := make(chan struct{}, 1)
	_, js := connect(t, s.URL(), nats.LameDuckModeHandler(func(*nats.Conn) { warned <- struct{}{} }))
	_, err := js.AccountInfo(t.Context())
	require.ErrorIs(t, err, jetstream.ErrJetStreamNotEnabled)

	require.NoError(t, s.LameDuck(t.Context()))
	assert.False(t, s.Running())
	testkit.Await(t, "the warning", func() bool { return len(warned) == 1 })
	require.NoError(t, s.Restart(t.Context()))
}

func TestKill(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, nil)
	if embedded() {
		require.ErrorIs(t, s.Kill(), errors.ErrUnsupported)
		assert.True(t, s.Running())
		return
	}
	require.NoError(t, s.Kill())
	assert.False(t, s.Running())
	assert.NotContains(t, s.Log(), "Initiating Shutdown")
	require.NoError(t, s.Restart(t.Context()))
}

func TestDialAndVersion(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t, nil)
	conn, err := s.DialContext(t.Context(), "", "")
	require.NoError(t, err)
	defer conn.Close()
	assert.Equal(t, embedded(), conn.RemoteAddr().Network() == "pipe")

	version, err := natstest.Version(t.Context(), nil)
	require.NoError(t, err)
	info := make([]byte, 4096)
	n, err := conn.Read(info)
	require.NoError(t, err)
	assert.Contains(t, string(info[:n]), `"version":"`+version+`"`)

	for minimum, want := range map[string]bool{version: true, "99": false} {
		ran := false
		t.Run(minimum, func(t *testing.T) {
			natstest.SkipBelow(t, minimum)
			ran = true
		})
		assert.Equal(t, want, ran, minimum)
	}
}

func TestStatsCountClientsSubscriptionsAndLeafNodes(t *testing.T) {
	t.Parallel()
	port := natstest.ReservePort(t)
	hub := natstest.Start(t, &natstest.Config{NoJetStream: true, Text: fmt.Sprintf(`leafnodes { listen: "127.0.0.1:%d" }`, port)})
	before, err := hub.Stats(t.Context())
	require.NoError(t, err)

	nc, _ := connect(t, hub.URL())
	_, err = nc.SubscribeSync("a")
	require.NoError(t, err)
	awaitStats(t, hub, "a client with a subscription", func(s natstest.Stats) bool {
		return s == natstest.Stats{Clients: 1, Subscriptions: before.Subscriptions + 1}
	})
	nc.Close()
	awaitStats(t, hub, "the client to be gone", func(s natstest.Stats) bool { return s == before })

	natstest.Start(t, &natstest.Config{NoJetStream: true, Text: fmt.Sprintf(`leafnodes { remotes: [{ url: "nats://127.0.0.1:%d" }] }`, port)})
	awaitStats(t, hub, "a leaf node", func(s natstest.Stats) bool { return s.LeafNodes == 1 })
}

// deafClient subscribes and then reads nothing.
func deafClient(t *testing.T, s *natstest.Server) {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "CONNECT {}\r\nSUB flood 1\r\n")
	require.NoError(t, err)
}

func TestStatsCountStaleConnections(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := natstest.Start(t, &natstest.Config{Text: `ping_interval: "50ms", ping_max: 1`})
	deafClient(t, s)
	awaitStats(t, s, "a stale client", func(s natstest.Stats) bool {
		return s.StaleConnections == 1 && s.StaleConnectionsByKind == natstest.ByKind{Clients: 1}
	})
}

func TestStatsCountSlowConsumersAndStalls(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	s := natstest.Start(t, &natstest.Config{Text: "max_pending: 1MB"})
	deafClient(t, s)
	nc, _ := connect(t, s.URL())
	payload := []byte(strings.Repeat("x", 64<<10))
	awaitStats(t, s, "a slow client", func(s natstest.Stats) bool {
		for range 16 {
			require.NoError(t, nc.Publish("flood", payload))
		}
		return s.SlowConsumers == 1 && s.SlowConsumersByKind == natstest.ByKind{Clients: 1} && s.StalledClients > 0
	})
}
