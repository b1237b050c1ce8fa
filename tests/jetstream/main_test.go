package jetstream_test

import (
	"encoding/json"
	"errors"
	"iter"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	// patience bounds a wait for something that must happen, on a busy machine too.
	patience = 30 * time.Second
	// tick is how often such a wait looks.
	tick = 5 * time.Millisecond
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testkit.ServerLeftovers()...) }

// fixture is a client, with shorthands that fail the test on an error.
type fixture struct {
	t *testing.T
	// server is nil in a fixture from connectTo.
	server *natstest.Server
	nc     *reprise.Conn
	js     *jetstream.Client
}

// start runs a server for this test alone, and connects to it. cfg may be nil.
func start(t *testing.T, cfg *natstest.Config) *fixture {
	t.Helper()
	server := natstest.Start(t, cfg)
	f := connectTo(t, server.URL(), nil, nil)
	f.server = server
	return f
}

// connectTo connects to a server, a cluster or a proxy until the test ends. Unless
// the configs say otherwise, it reconnects promptly and waits patiently.
func connectTo(t *testing.T, url string, connCfg *reprise.Config, jsCfg *jetstream.Config) *fixture {
	t.Helper()
	var conn reprise.Config
	if connCfg != nil {
		conn = *connCfg
	}
	if conn.ReconnectDelay == nil {
		conn.ReconnectDelay = func(int) time.Duration { return 20 * time.Millisecond }
	}
	if conn.Logger == nil {
		conn.Logger = slog.New(slog.DiscardHandler)
	}
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = patience
	}
	var client jetstream.Config
	if jsCfg != nil {
		client = *jsCfg
	}
	if client.Timeout == 0 {
		client.Timeout = patience
	}

	nc, err := reprise.Connect(t.Context(), url, &conn)
	require.NoError(t, err)
	t.Cleanup(func() { _ = nc.Close() })
	js, err := jetstream.New(nc, &client)
	require.NoError(t, err)
	return &fixture{t: t, nc: nc, js: js}
}

// stream creates a stream. Without a name it is "S", and takes the subjects "s.>".
func (f *fixture) stream(cfg jetstream.StreamConfig) *jetstream.Stream {
	f.t.Helper()
	if cfg.Name == "" {
		cfg.Name, cfg.Subjects = "S", []string{"s.>"}
	}
	s, err := f.js.CreateStream(f.t.Context(), cfg)
	require.NoError(f.t, err)
	return s
}

// consumer creates a consumer of the stream "S". Without a name it is the durable "C".
func (f *fixture) consumer(cfg jetstream.ConsumerConfig) *jetstream.Consumer {
	f.t.Helper()
	if cfg.Name == "" && cfg.Durable == "" {
		cfg.Durable = "C"
	}
	c, err := f.js.CreateConsumer(f.t.Context(), "S", cfg)
	require.NoError(f.t, err)
	return c
}

// store puts one message on each subject, in order. The bodies count from "1".
func (f *fixture) store(subjects ...string) {
	f.t.Helper()
	for i, subject := range subjects {
		f.storeMsg(&msg.Msg{Subject: subject, Data: []byte(strconv.Itoa(i + 1))})
	}
}

// storeN puts n messages on a subject. The bodies count from "1".
func (f *fixture) storeN(subject string, n int) {
	f.t.Helper()
	for i := range n {
		f.storeMsg(&msg.Msg{Subject: subject, Data: []byte(strconv.Itoa(i + 1))})
	}
}

// storeMsg returns once a stream has stored m.
func (f *fixture) storeMsg(m *msg.Msg) {
	f.t.Helper()
	f.rawRequest(m)
}

// rawRequest sends a request past the JetStream client, and returns its answer, which is no refusal.
func (f *fixture) rawRequest(m *msg.Msg) []byte {
	f.t.Helper()
	reply, err := f.nc.RequestMsg(f.t.Context(), m)
	// A cluster's servers hear of a new stream's subjects a moment after its creation.
	for began := time.Now(); errors.Is(err, reprise.ErrNoResponders) && time.Since(began) < patience; {
		time.Sleep(tick)
		reply, err = f.nc.RequestMsg(f.t.Context(), m)
	}
	require.NoError(f.t, err)
	var outcome struct{ Error *jetstream.APIError }
	require.NoError(f.t, json.Unmarshal(reply.Data, &outcome))
	require.Nil(f.t, outcome.Error)
	return reply.Data
}

// collect returns what a list yields before its end or its error.
func collect[T any](list iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for entry, err := range list {
		if err != nil {
			return all, err
		}
		all = append(all, entry)
	}
	return all, nil
}
