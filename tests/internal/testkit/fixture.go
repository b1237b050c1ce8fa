package testkit

import (
	"cmp"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

// Silent is a logger that discards everything.
var Silent = slog.New(slog.DiscardHandler)

// Fixture is a connection and its JetStream client, for the length of one test. Its methods
// fail the test on an error. Unless a test needs several, its stream is "S" and its consumer "C".
type Fixture struct {
	T *testing.T
	// Server is nil in a fixture from [Connect].
	Server *natstest.Server
	URL    string
	Conn   *reprise.Conn
	JS     *jetstream.Client
}

// Start runs a server for this test alone, and connects to it. cfg may be nil.
func Start(t *testing.T, cfg *natstest.Config) *Fixture {
	t.Helper()
	server := natstest.Start(t, cfg)
	f := Connect(t, server.URL(), nil, nil)
	f.Server = server
	return f
}

// Connect connects to a server, a cluster or a proxy until the test ends. The configs may be nil.
// Unless they say otherwise, the client logs nothing, reconnects promptly and waits with [Patience].
func Connect(t *testing.T, url string, connCfg *reprise.Config, jsCfg *jetstream.Config) *Fixture {
	t.Helper()
	cfg := *cmp.Or(connCfg, new(reprise.Config))
	cfg.Logger, cfg.ConnectTimeout = cmp.Or(cfg.Logger, Silent), cmp.Or(cfg.ConnectTimeout, Patience)
	if cfg.ReconnectDelay == nil {
		cfg.ReconnectDelay = func(int) time.Duration { return 20 * time.Millisecond }
	}
	nc, err := reprise.Connect(t.Context(), url, &cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = nc.Close() })
	return (&Fixture{T: t, URL: url, Conn: nc}).Via(*cmp.Or(jsCfg, new(jetstream.Config)))
}

// StartClusterToBreak starts a cluster whose servers the test will stop, restart or make step down.
// With -short it skips the test. That is for old servers, whose clusters have faults of their own.
func StartClusterToBreak(t *testing.T, cfg *natstest.Config) *natstest.Cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that break a cluster")
	}
	return natstest.StartCluster(t, cfg)
}

// Via returns a fixture with the same connection and other JetStream settings.
func (f *Fixture) Via(cfg jetstream.Config) *Fixture {
	f.T.Helper()
	cfg.Timeout = cmp.Or(cfg.Timeout, Patience)
	other := *f
	var err error
	other.JS, err = jetstream.New(f.Conn, &cfg)
	require.NoError(f.T, err)
	return &other
}

// CreateStream creates a stream. Without a name it is "S", and takes the subjects "s.>".
func (f *Fixture) CreateStream(cfg jetstream.StreamConfig) *jetstream.Stream {
	f.T.Helper()
	if cfg.Name == "" {
		cfg.Name, cfg.Subjects = "S", []string{"s.>"}
	}
	s, err := f.JS.CreateStream(f.T.Context(), cfg)
	require.NoError(f.T, err)
	return s
}

// CreateConsumer creates a consumer of the stream "S". Without a name it is the durable "C".
func (f *Fixture) CreateConsumer(cfg jetstream.ConsumerConfig) *jetstream.Consumer {
	f.T.Helper()
	if cfg.Name == "" && cfg.Durable == "" {
		cfg.Durable = "C"
	}
	c, err := f.JS.CreateConsumer(f.T.Context(), "S", cfg)
	require.NoError(f.T, err)
	return c
}

// OpenStream returns a new handle on a stream, whose cached info is therefore fresh.
func (f *Fixture) OpenStream(name string) *jetstream.Stream {
	f.T.Helper()
	s, err := f.JS.Stream(f.T.Context(), name)
	require.NoError(f.T, err)
	return s
}

// OpenConsumer returns a new handle on the consumer "C" of the stream "S".
func (f *Fixture) OpenConsumer() *jetstream.Consumer {
	f.T.Helper()
	c, err := f.JS.Consumer(f.T.Context(), "S", "C")
	require.NoError(f.T, err)
	return c
}

// StreamInfo reads the info of a stream.
func (f *Fixture) StreamInfo(name string) *jetstream.StreamInfo {
	f.T.Helper()
	return f.OpenStream(name).CachedInfo()
}

// Messages counts the messages that a stream holds.
func (f *Fixture) Messages(stream string) int {
	f.T.Helper()
	return int(f.StreamInfo(stream).State.Msgs)
}

// UpdateStream applies a change to the config of a stream.
func (f *Fixture) UpdateStream(name string, change func(*jetstream.StreamConfig)) {
	f.T.Helper()
	cfg := f.StreamInfo(name).Config
	change(&cfg)
	_, err := f.JS.UpdateStream(f.T.Context(), cfg)
	require.NoError(f.T, err)
}

// Publish stores a message for each body, in order, without a round trip for each.
func (f *Fixture) Publish(subject string, bodies ...string) {
	f.T.Helper()
	for _, body := range bodies {
		_, err := f.JS.PublishAsync(f.T.Context(), subject, []byte(body), nil)
		require.NoError(f.T, err)
	}
	require.NoError(f.T, f.JS.WaitPublished(f.T.Context()))
}

// RestartServer returns once JetStream answers again.
func (f *Fixture) RestartServer() {
	f.T.Helper()
	require.NoError(f.T, f.Server.Restart(f.T.Context()))
	f.AwaitJetStream()
}

// AwaitJetStream waits until JetStream answers this client.
func (f *Fixture) AwaitJetStream() {
	f.T.Helper()
	Await(f.T, "JetStream to answer", func() error {
		_, err := f.JS.AccountInfo(f.T.Context())
		return err
	})
}

// AwaitOutage waits until the connection is no longer connected.
func (f *Fixture) AwaitOutage() {
	f.T.Helper()
	Await(f.T, "the outage", func() bool { return f.Conn.Status() != reprise.Connected })
}

// CatchUp returns once the server has read all that the connection has written, and the
// connection has read all that the consumers of the stream "S" have delivered to it so far.
//
// A flush alone does not do that, since deliveries wait in a queue of the stream. So this sends
// a publish that the stream refuses. The refusal goes through the same queue, behind them.
func (f *Fixture) CatchUp() {
	f.T.Helper()
	subject := strings.Replace(f.StreamInfo("S").Config.Subjects[0], ">", "refused", 1)
	_, err := f.JS.Publish(f.T.Context(), subject, nil, &jetstream.PublishOptions{ExpectStream: "ANOTHER"})
	require.ErrorIs(f.T, err, jetstream.ErrWrongStream)
	// The reader hands deliveries on at the end of a read, so it must begin one more.
	_, err = f.Conn.RTT(f.T.Context())
	require.NoError(f.T, err)
}

// Fetch returns exactly n messages of a consumer.
func Fetch(t *testing.T, c *jetstream.Consumer, n int) []*jetstream.Msg {
	t.Helper()
	batch, err := c.Fetch(t.Context(), n, &jetstream.FetchOptions{MaxWait: Patience})
	require.NoError(t, err)
	require.Len(t, batch, n)
	return batch
}
