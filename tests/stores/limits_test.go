package stores_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
)

func TestThe1001stWatcherOfABucket(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.15")
	f := start(t, nil)
	b := f.bucket(&kv.Config{Storage: jetstream.MemoryStorage})
	for range 1000 {
		must(b.Watch(f.ctx, nil))(t) // They end with the connection.
	}
	for _, err := range []error{errOf(b.Watch(f.ctx, nil)), errOf(b.Keys(f.ctx))} {
		assert.ErrorIs(t, err, jetstream.ErrMaxConsumers)
		assert.ErrorContains(t, err, "it has 1000. Config.MaxConsumers raises")
	}

	must(kv.Update(f.ctx, f.JS, "B", &kv.Config{Storage: jetstream.MemoryStorage, MaxConsumers: 1001}))(t)
	w := f.watch(b, nil)
	f.put(b, "k", "v")
	assert.Equal(t, []string{"1 PUT k=v"}, f.next(w, 1))
	assert.ErrorContains(t, errOf(b.Watch(f.ctx, nil)), "Config.MaxConsumers is 1001")

	must(kv.Update(f.ctx, f.JS, "B", &kv.Config{Storage: jetstream.MemoryStorage, MaxConsumers: -1}))(t)
	assert.Zero(t, must(b.Status(f.ctx))(t).Config.MaxConsumers)
}

func TestMaxConsumersOfAStore(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(&object.Config{MaxConsumers: 1})
	f.putChunks(s, noise(20), 10)
	must(object.Update(f.ctx, f.JS, "O", &object.Config{Description: "the limit is kept"}))(t)
	assert.Equal(t, 1, must(s.Status(f.ctx))(t).Config.MaxConsumers)

	w := must(s.Watch(f.ctx, nil))(t)
	for _, err := range []error{errOf(s.Watch(f.ctx, nil)), errOf(s.List(f.ctx)), errOf(s.GetBytes(f.ctx, "o"))} {
		assert.ErrorIs(t, err, jetstream.ErrMaxConsumers)
		assert.ErrorContains(t, err, "Config.MaxConsumers is 1")
	}
	w.Close()
	assert.Equal(t, noise(20), must(s.GetBytes(f.ctx, "o"))(t))

	require.ErrorIs(t, errOf(object.Create(f.ctx, f.JS, "P", &object.Config{MaxConsumers: -2})), jetstream.ErrInvalidConfig)
	require.ErrorIs(t, errOf(kv.Create(f.ctx, f.JS, "B", &kv.Config{MaxConsumers: -2})), jetstream.ErrInvalidConfig)
}
