// Package stores_test tests the key-value and object stores against real servers and nats.go.
package stores_test

import (
	"context"
	"iter"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	// patience bounds a wait for something that must happen, on a busy machine too.
	patience = 30 * time.Second
	tick     = 10 * time.Millisecond
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testkit.ServerLeftovers()...) }

// fixture is a client, with shorthands that fail the test on an error.
type fixture struct {
	t      *testing.T
	ctx    context.Context
	url    string
	server *natstest.Server
	js     *jetstream.Client
}

func start(t *testing.T, cfg *natstest.Config) *fixture {
	t.Helper()
	server := natstest.Start(t, cfg)
	f := connect(t, server.URL(), jetstream.Config{})
	f.server = server
	return f
}

func connect(t *testing.T, url string, cfg jetstream.Config) *fixture {
	t.Helper()
	return dial(t, url, nil, cfg)
}

func dial(t *testing.T, url string, dialer reprise.Dialer, cfg jetstream.Config) *fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	nc, err := reprise.Connect(ctx, url, &reprise.Config{
		Dialer: dialer, ConnectTimeout: patience, Logger: slog.New(slog.DiscardHandler),
		ReconnectDelay: func(int) time.Duration { return 20 * time.Millisecond },
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = nc.Close() })
	if cfg.Timeout == 0 {
		cfg.Timeout = patience
	}
	return &fixture{t: t, ctx: ctx, url: url, js: must(jetstream.New(nc, &cfg))(t)}
}

// proxied returns a second client of the same server, and the proxy that it goes through.
func (f *fixture) proxied() (*fixture, *testkit.Proxy) {
	proxy := testkit.NewProxy(f.t, f.url)
	return connect(f.t, proxy.URL(), jetstream.Config{}), proxy
}

// peer returns a nats.go client of the same server.
func (f *fixture) peer() natsjs.JetStream {
	nc := must(nats.Connect(f.url, nats.Timeout(patience)))(f.t)
	f.t.Cleanup(nc.Close)
	return must(natsjs.New(nc, natsjs.WithDefaultTimeout(patience)))(f.t)
}

// restart returns when the client has a link to the restarted server.
func (f *fixture) restart() {
	f.t.Helper()
	require.NoError(f.t, f.server.Restart(f.ctx))
	f.eventually(func() bool { return errOf(f.js.AccountInfo(f.ctx)) == nil })
}

func (f *fixture) eventually(condition func() bool) {
	f.t.Helper()
	require.Eventually(f.t, condition, patience, tick)
}

// bucket creates the bucket "B".
func (f *fixture) bucket(cfg *kv.Config) *kv.Bucket {
	f.t.Helper()
	return must(kv.Create(f.ctx, f.js, "B", cfg))(f.t)
}

// put writes keys and values in turn.
func (f *fixture) put(b *kv.Bucket, pairs ...string) {
	f.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		must(b.Put(f.ctx, pairs[i], []byte(pairs[i+1])))(f.t)
	}
}

func (f *fixture) value(b *kv.Bucket, key string) string {
	f.t.Helper()
	return string(must(b.Get(f.ctx, key))(f.t).Value)
}

func (f *fixture) watch(b *kv.Bucket, o *kv.WatchOptions) *kv.Watcher {
	f.t.Helper()
	w := must(b.Watch(f.ctx, o))(f.t)
	f.t.Cleanup(w.Close)
	return w
}

// store creates the store "O".
func (f *fixture) store(cfg *object.Config) *object.Store {
	f.t.Helper()
	return must(object.Create(f.ctx, f.js, "O", cfg))(f.t)
}

func (f *fixture) content(s *object.Store, name string) string {
	f.t.Helper()
	return string(must(s.GetBytes(f.ctx, name))(f.t))
}

func (f *fixture) stream(name string) *jetstream.Stream {
	f.t.Helper()
	return must(f.js.Stream(f.ctx, name))(f.t)
}

func (f *fixture) state(stream string) jetstream.StreamState {
	f.t.Helper()
	return f.stream(stream).CachedInfo().State
}

func (f *fixture) messages(stream string) int {
	f.t.Helper()
	return int(f.state(stream).Msgs)
}

// must returns what gives a call's result, or fails the test with its error.
func must[T any](result T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return result
	}
}

func errOf[T any](_ T, err error) error { return err }

func collect[T any](t *testing.T, list iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range list {
		require.NoError(t, err)
		all = append(all, item)
	}
	return all
}

func each[T, U any](items []T, convert func(T) U) (converted []U) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func received[T any](channel <-chan T) (all []T) {
	for item := range channel {
		all = append(all, item)
	}
	return all
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}
