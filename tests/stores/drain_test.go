package stores_test

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// drain fails the test if the drain waits for its own caller.
func (f *storeEnv) drain() {
	ctx, cancel := context.WithTimeout(f.ctx, patience/3)
	defer cancel()
	assert.NoError(f.T, f.Conn.Drain(ctx))
}

func (f *storeEnv) awaitClosed() {
	f.T.Helper()
	select {
	case <-f.Conn.Done():
	case <-f.ctx.Done():
		require.Fail(f.T, "the drain does not end")
	}
}

type writerFunc func([]byte)

func (w writerFunc) Write(p []byte) (int, error) {
	w(p)
	return len(p), nil
}

func TestADrainFromTheBodyOfALoop(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*storeEnv, *kv.Bucket, *object.Store){
		"a watch's Initial": func(f *storeEnv, b *kv.Bucket, _ *object.Store) {
			w := f.watch(b, nil)
			defer w.Close()
			for _, err := range w.Initial(f.ctx) {
				require.NoError(f.T, err)
				f.drain()
			}
		},
		"a watch's Updates": func(f *storeEnv, b *kv.Bucket, _ *object.Store) {
			for _, err := range f.watch(b, nil).Updates(f.ctx) {
				require.NoError(f.T, err)
				f.drain()
			}
		},
		"an object watch's Updates": func(f *storeEnv, _ *kv.Bucket, s *object.Store) {
			for _, err := range must(s.Watch(f.ctx, nil))(f.T).Updates(f.ctx) {
				require.NoError(f.T, err)
				f.drain()
			}
		},
		"an ordered consumer": func(f *storeEnv, _ *kv.Bucket, _ *object.Store) {
			reader := must(f.JS.OrderedConsumer(f.ctx, "KV_B", nil))(f.T)
			assert.NoError(f.T, reader.Consume(f.ctx, func(*jetstream.Msg) { f.drain() }))
		},
		"a get's Progress": func(f *storeEnv, _ *kv.Bucket, s *object.Store) {
			r := must(s.Get(f.ctx, "o", &object.GetOptions{Progress: func(done uint64) {
				if done == 30 {
					f.drain()
				}
			}}))(f.T)
			assert.Equal(f.T, noise(30), must(io.ReadAll(r))(f.T))
		},
		"a get's writer": func(f *storeEnv, _ *kv.Bucket, s *object.Store) {
			_, err := must(s.Get(f.ctx, "o", nil))(f.T).WriteTo(writerFunc(func([]byte) { f.drain() }))
			if err != nil { // Not all chunks had arrived.
				assert.ErrorIs(f.T, err, reprise.ErrDraining)
			}
		},
		"a put's Progress": func(f *storeEnv, _ *kv.Bucket, s *object.Store) {
			must(s.Put(f.ctx, "p", bytes.NewReader(noise(100)), &object.PutOptions{ChunkSize: 10, Progress: func(uint64) { f.drain() }}))(f.T)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			b, s := f.bucket(nil), f.store(nil)
			f.put(b, "k", "v")
			f.putChunks(s, noise(30), 10)
			run(f, b, s)
			f.awaitClosed()
		})
	}
}

func TestADrainWaitsForAPut(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	content := io.MultiReader(bytes.NewReader(noise(30)), hook(func() {
		go f.drain()
		testkit.Await(f.T, "the drain to begin", func() bool { return f.Conn.Status() == reprise.Draining })
	}), bytes.NewReader(noise(300)))
	must(s.Put(f.ctx, "o", content, &object.PutOptions{ChunkSize: 10}))(t)
	f.awaitClosed()

	other := connect(t, f.URL, jetstream.Config{})
	assert.Len(t, other.content(must(object.Open(f.ctx, other.JS, "O"))(t), "o"), 330)
}

func TestADrainEndsAWatchThatHasYetToResume(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	w := f.watch(f.bucket(nil), nil)
	require.NoError(t, f.Conn.Reconnect(f.ctx))
	go f.drain()
	testkit.Await(f.T, "the drain to begin", func() bool { return f.Conn.Status() == reprise.Draining })

	assert.Empty(t, collect(t, w.Updates(f.ctx)))
	assert.ErrorIs(t, errOf(w.Next(f.ctx)), kv.ErrWatcherClosed)
	f.awaitClosed()
}
