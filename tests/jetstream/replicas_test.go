package jetstream_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// deployment is one server, or a cluster of three.
type deployment struct {
	*streamEnv
	replicas int
	// cluster is nil for one server.
	cluster *natstest.Cluster
}

// onOneAndThreeReplicas runs a test of a feature that servers have since a version.
func onOneAndThreeReplicas(t *testing.T, since string, test func(*testing.T, *deployment)) {
	t.Parallel()
	natstest.SkipBelow(t, since)
	t.Run("one replica", func(t *testing.T) {
		t.Parallel()
		f := start(t, nil)
		test(t, &deployment{streamEnv: f, replicas: 1})
	})
	t.Run("three replicas", func(t *testing.T) {
		t.Parallel()
		cluster := natstest.StartCluster(t, nil)
		test(t, &deployment{streamEnv: connectTo(t, cluster.URL(), nil, nil), replicas: 3, cluster: cluster})
	})
}

// CreateStream creates the stream on every server. It returns once each of them can reach the stream.
func (d *deployment) CreateStream(cfg jetstream.StreamConfig) *jetstream.Stream {
	d.T.Helper()
	cfg.Replicas = d.replicas
	s := d.streamEnv.CreateStream(cfg)
	if d.cluster != nil {
		require.NoError(d.T, errOf(d.cluster.StreamLeader(d.T.Context(), s.Name())))
	}
	return s
}

func (d *deployment) natsGo() natsjs.JetStream {
	d.T.Helper()
	nc, err := nats.Connect(d.URL, nats.Timeout(patience))
	require.NoError(d.T, err)
	d.T.Cleanup(nc.Close)
	js, err := natsjs.New(nc, natsjs.WithDefaultTimeout(patience))
	require.NoError(d.T, err)
	return js
}

// awaitReplicas returns once every replica has all that the leader has, since any may answer a direct get.
func (d *deployment) awaitReplicas(s *jetstream.Stream) {
	d.T.Helper()
	if d.cluster == nil {
		return
	}
	last := stateOf(d.T, s).LastSeq
	for _, server := range d.cluster.Servers() {
		local := connectTo(d.T, server.URL(), &reprise.Config{NoDiscovery: true}, nil).OpenStream(s.Name())
		testkit.Await(d.T, "a replica to catch up", func() bool { // A server answers its own clients, once it answers at all.
			batch, _ := local.GetBatch(d.T.Context(), 1, &jetstream.GetBatchOptions{From: last})
			return len(batch) == 1
		})
	}
}

func stateOf(t *testing.T, s *jetstream.Stream) jetstream.StreamState {
	t.Helper()
	info, err := s.Info(t.Context(), nil)
	require.NoError(t, err)
	return info.State
}

// tripwire is a dialer that calls act just before the client writes a marker.
type tripwire struct {
	marker string
	act    func(*trippedLink)
	// skip is how many writes of the marker pass first, and times how many trip, if more than one.
	skip, times int32

	seen atomic.Int32
}

// streamThrough opens the stream "S" on a connection of its own, with a tripwire.
func streamThrough(t *testing.T, url string, w *tripwire, cfg *jetstream.Config) *jetstream.Stream {
	t.Helper()
	return connectTo(t, url, &reprise.Config{Dialer: w}, cfg).OpenStream("S")
}

func (w *tripwire) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	link, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &trippedLink{Conn: link, wire: w}, nil
}

type trippedLink struct {
	net.Conn
	wire *tripwire
	deaf atomic.Bool
}

func (l *trippedLink) Write(p []byte) (int, error) {
	if w := l.wire; bytes.Contains(p, []byte(w.marker)) {
		if n := w.seen.Add(1) - w.skip; n > 0 && n <= max(w.times, 1) {
			w.act(l)
		}
	}
	return l.Conn.Write(p)
}

// loseAnswer breaks the link when the server next sends something.
func (l *trippedLink) loseAnswer() { l.deaf.Store(true) }

func (l *trippedLink) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if l.deaf.Load() {
		return 0, io.EOF
	}
	return n, err
}
