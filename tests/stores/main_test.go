// Package stores_test tests the key-value and object stores against real servers and nats.go.
package stores_test

import (
	"context"
	"iter"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	patience = testkit.Patience
	// tick lets a call begin to wait before a timer ends it. Either order must work.
	tick = 10 * time.Millisecond
)

func TestMain(m *testing.M) { testkit.Main(m) }

// storeEnv adds to the fixture the helpers for buckets and stores.
type storeEnv struct {
	*testkit.Fixture
	// ctx ends a test that hangs.
	ctx context.Context
}

func newEnv(f *testkit.Fixture) *storeEnv {
	ctx, cancel := context.WithTimeout(f.T.Context(), 2*patience)
	f.T.Cleanup(cancel)
	return &storeEnv{f, ctx}
}

func start(t *testing.T, cfg *natstest.Config) *storeEnv {
	t.Helper()
	return newEnv(testkit.Start(t, cfg))
}

func connect(t *testing.T, url string, cfg jetstream.Config) *storeEnv {
	t.Helper()
	return dial(t, url, nil, cfg)
}

func dial(t *testing.T, url string, dialer reprise.Dialer, cfg jetstream.Config) *storeEnv {
	t.Helper()
	return newEnv(testkit.Connect(t, url, &reprise.Config{Dialer: dialer}, &cfg))
}

// proxied returns a second client of the same server, and the proxy that it goes through.
func (f *storeEnv) proxied() (*storeEnv, *testkit.Proxy) {
	proxy := testkit.NewProxy(f.T, f.URL)
	return connect(f.T, proxy.URL(), jetstream.Config{}), proxy
}

// peer returns a nats.go client of the same server.
func (f *storeEnv) peer() natsjs.JetStream {
	nc := must(nats.Connect(f.URL, nats.Timeout(patience)))(f.T)
	f.T.Cleanup(nc.Close)
	return must(natsjs.New(nc, natsjs.WithDefaultTimeout(patience)))(f.T)
}

// bucket creates the bucket "B".
func (f *storeEnv) bucket(cfg *kv.Config) *kv.Bucket {
	f.T.Helper()
	return must(kv.Create(f.ctx, f.JS, "B", cfg))(f.T)
}

// put writes keys and values in turn.
func (f *storeEnv) put(b *kv.Bucket, pairs ...string) {
	f.T.Helper()
	for i := 0; i < len(pairs); i += 2 {
		must(b.Put(f.ctx, pairs[i], []byte(pairs[i+1])))(f.T)
	}
}

func (f *storeEnv) value(b *kv.Bucket, key string) string {
	f.T.Helper()
	return string(must(b.Get(f.ctx, key))(f.T).Value)
}

func (f *storeEnv) watch(b *kv.Bucket, o *kv.WatchOptions) *kv.Watcher {
	f.T.Helper()
	w := must(b.Watch(f.ctx, o))(f.T)
	f.T.Cleanup(w.Close)
	return w
}

// store creates the store "O".
func (f *storeEnv) store(cfg *object.Config) *object.Store {
	f.T.Helper()
	return must(object.Create(f.ctx, f.JS, "O", cfg))(f.T)
}

func (f *storeEnv) content(s *object.Store, name string) string {
	f.T.Helper()
	return string(must(s.GetBytes(f.ctx, name))(f.T))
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
