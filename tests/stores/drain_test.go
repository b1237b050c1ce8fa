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
)

// drain fails the test if the drain waits for its own caller.
func (f *fixture) drain() {
	ctx, cancel := context.WithTimeout(f.ctx, patience/3)
	defer cancel()
	assert.NoError(f.t, f.js.Conn().Drain(ctx))
}

func (f *fixture) awaitClosed() {
	f.t.Helper()
	select {
	case <-f.js.Conn().Done():
	case <-f.ctx.Done():
		require.Fail(f.t, "the drain does not end")
	}
}

type writerFunc func([]byte)

func (w writerFunc) Write(p []byte) (int, error) {
	w(p)
	return len(p), nil
}

func TestADrainFromTheBodyOfALoop(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(*fixture, *kv.Bucket, *object.Store){
		"a watch's Initial": func(f *fixture, b *kv.Bucket, _ *object.Store) {
			w := f.watch(b, nil)
			defer w.Close()
			for _, err := range w.Initial(f.ctx) {
				require.NoError(f.t, err)
				f.drain()
			}
		},
		"a watch's Updates": func(f *fixture, b *kv.Bucket, _ *object.Store) {
			for _, err := range f.watch(b, nil).Updates(f.ctx) {
				require.NoError(f.t, err)
				f.drain()
			}
		},
		"an object watch's Updates": func(f *fixture, _ *kv.Bucket, s *object.Store) {
			for _, err := range must(s.Watch(f.ctx, nil))(f.t).Updates(f.ctx) {
				require.NoError(f.t, err)
				f.drain()
			}
		},
		"an ordered consumer": func(f *fixture, _ *kv.Bucket, _ *object.Store) {
			reader := must(f.js.OrderedConsumer(f.ctx, "KV_B", nil))(f.t)
			assert.NoError(f.t, reader.Consume(f.ctx, func(*jetstream.Msg) { f.drain() }))
		},
		"a get's Progress": func(f *fixture, _ *kv.Bucket, s *object.Store) {
			r := must(s.Get(f.ctx, "o", &object.GetOptions{Progress: func(done uint64) {
				if done == 30 {
					f.drain()
				}
			}}))(f.t)
			assert.Equal(f.t, noise(30), must(io.ReadAll(r))(f.t))
		},
		"a get's writer": func(f *fixture, _ *kv.Bucket, s *object.Store) {
			_, err := must(s.Get(f.ctx, "o", nil))(f.t).WriteTo(writerFunc(func([]byte) { f.drain() }))
			if err != nil { // Not all chunks had arrived.
				assert.ErrorIs(f.t, err, reprise.ErrDraining)
			}
		},
		"a put's Progress": func(f *fixture, _ *kv.Bucket, s *object.Store) {
			must(s.Put(f.ctx, "p", bytes.NewReader(noise(100)), &object.PutOptions{ChunkSize: 10, Progress: func(uint64) { f.drain() }}))(f.t)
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
		f.eventually(func() bool { return f.js.Conn().Status() == reprise.Draining })
	}), bytes.NewReader(noise(300)))
	must(s.Put(f.ctx, "o", content, &object.PutOptions{ChunkSize: 10}))(t)
	f.awaitClosed()

	other := connect(t, f.url, jetstream.Config{})
	assert.Len(t, other.content(must(object.Open(f.ctx, other.js, "O"))(t), "o"), 330)
}

func TestADrainEndsAWatchThatHasYetToResume(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	w := f.watch(f.bucket(nil), nil)
	require.NoError(t, f.js.Conn().Reconnect(f.ctx))
	go f.drain()
	f.eventually(func() bool { return f.js.Conn().Status() == reprise.Draining })

	assert.Empty(t, collect(t, w.Updates(f.ctx)))
	assert.ErrorIs(t, errOf(w.Next(f.ctx)), kv.ErrWatcherClosed)
	f.awaitClosed()
}
