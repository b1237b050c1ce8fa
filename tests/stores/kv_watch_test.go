package stores_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
)

// next returns the watcher's next n entries.
func (f *storeEnv) next(w *kv.Watcher, n int) (entries []string) {
	f.T.Helper()
	for e, err := range w.Updates(f.ctx) {
		require.NoError(f.T, err)
		if entries = append(entries, brief(e)); len(entries) == n {
			break
		}
	}
	return entries
}

func TestWatchOptions(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 5})
	f.put(b, "a.x", "1", "a.x", "2", "b", "3", "c", "4")
	require.NoError(t, b.Delete(f.ctx, "c", nil))

	both := []string{"6 DEL b=", "7 PUT a.y=7"}
	cases := map[string]struct {
		options          *kv.WatchOptions
		initial, updates []string
	}{
		"default":        {nil, []string{"2 PUT a.x=2", "3 PUT b=3", "5 DEL c="}, both},
		"history":        {&kv.WatchOptions{IncludeHistory: true, Keys: []string{"a.*"}}, []string{"1 PUT a.x=1", "2 PUT a.x=2"}, both[1:]},
		"filters":        {&kv.WatchOptions{Keys: []string{"*.y", "b"}}, []string{"3 PUT b=3"}, both},
		"nothing yet":    {&kv.WatchOptions{Keys: []string{"a.y"}}, nil, both[1:]},
		"updates only":   {&kv.WatchOptions{UpdatesOnly: true}, nil, both},
		"ignore deletes": {&kv.WatchOptions{IgnoreDeletes: true}, []string{"2 PUT a.x=2", "3 PUT b=3"}, both[1:]},
		"meta only":      {&kv.WatchOptions{MetaOnly: true, Keys: []string{"a.>"}}, []string{"2 PUT a.x="}, []string{"7 PUT a.y="}},
		"resume":         {&kv.WatchOptions{FromRevision: 4}, []string{"4 PUT c=4", "5 DEL c="}, both},
		"resume at end":  {&kv.WatchOptions{FromRevision: 6}, nil, both},
	}
	watchers := make(map[string]*kv.Watcher)
	for name, c := range cases {
		watchers[name] = f.watch(b, c.options)
		assert.Equal(t, c.initial, each(collect(t, watchers[name].Initial(f.ctx)), brief), name)
	}
	require.NoError(t, b.Delete(f.ctx, "b", nil))
	f.put(b, "a.y", "7")
	for name, c := range cases {
		assert.Empty(t, collect(t, watchers[name].Initial(f.ctx)), name)
		assert.Equal(t, c.updates, f.next(watchers[name], len(c.updates)), name)
	}
	assert.ErrorIs(t, errOf(b.Watch(f.ctx, &kv.WatchOptions{UpdatesOnly: true, IncludeHistory: true})), jetstream.ErrInvalidConfig)
}

func TestAWatchThatIsNotReadDuringARestart(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 5})
	f.put(b, "k", "1", "k", "2")
	read, unread, updates := f.watch(b, nil), f.watch(b, nil), f.watch(b, &kv.WatchOptions{UpdatesOnly: true})
	assert.Len(t, collect(t, read.Initial(f.ctx)), 1)

	f.RestartServer()
	f.put(b, "k", "3", "k", "4")
	assert.Equal(t, []string{"3 PUT k=3", "4 PUT k=4"}, f.next(read, 2))
	assert.Equal(t, []string{"3 PUT k=3", "4 PUT k=4"}, f.next(updates, 2))
	seen := f.next(unread, 2)
	if seen[0] == "2 PUT k=2" { // It was superseded, so it comes only if it was buffered.
		seen = append(seen[1:], f.next(unread, 1)...)
	}
	assert.Equal(t, []string{"3 PUT k=3", "4 PUT k=4"}, seen)

	f.put(b, "last", "5")
	for _, w := range []*kv.Watcher{read, unread, updates} {
		assert.Equal(t, []string{"5 PUT last=5"}, f.next(w, 1), "nothing comes twice")
	}
}

func TestARestartAmidTheInitialValues(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 2})
	const keys = 1500 // More than a watcher buffers.
	var want []string
	for i := range keys {
		key := strconv.Itoa(i)
		must(f.JS.PublishAsync(f.ctx, "$KV.B."+key, []byte("old"), nil))(t)
		must(f.JS.PublishAsync(f.ctx, "$KV.B."+key, []byte("new"), nil))(t)
		want = append(want, strconv.Itoa(2*i+2)+" PUT "+key+"=new")
	}
	require.NoError(t, f.JS.WaitPublished(f.ctx))

	w := f.watch(b, nil)
	got := f.next(w, 10)
	f.RestartServer()
	assert.Equal(t, want, append(got, each(collect(t, w.Initial(f.ctx)), brief)...))
}

func TestAWatchMissesNothingDuringAnOutage(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 5})
	far, proxy := f.proxied()
	w := far.watch(must(kv.Open(f.ctx, far.JS, "B"))(t), nil)

	proxy.Refuse()
	proxy.Cut()
	f.put(b, "k", "1", "k", "2")
	require.NoError(t, b.Delete(f.ctx, "k", nil))
	proxy.Resume()
	assert.Equal(t, []string{"1 PUT k=1", "2 PUT k=2", "3 DEL k="}, f.next(w, 3))
}

func TestHowAWatchEnds(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(nil)
	f.put(b, "k", "1")
	w := f.watch(b, nil)

	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	assert.Empty(t, collect(t, w.Updates(ended)))
	var errs []error
	for _, err := range w.Initial(ended) {
		errs = append(errs, err)
	}
	assert.Equal(t, []error{context.Canceled}, errs, "a part of the initial state must not pass for the whole")
	assert.Equal(t, []string{"1 PUT k=1"}, f.next(w, 1), "the watch outlives a context")

	time.AfterFunc(tick, w.Close)
	assert.Empty(t, collect(t, w.Updates(f.ctx)))
	assert.ErrorIs(t, errOf(w.Next(f.ctx)), kv.ErrWatcherClosed)
	w.Close()
	assert.Zero(t, f.StreamInfo("KV_B").State.Consumers)

	w = f.watch(b, &kv.WatchOptions{UpdatesOnly: true})
	require.NoError(t, kv.Delete(f.ctx, f.JS, "B"))
	assert.ErrorIs(t, errOf(w.Next(f.ctx)), kv.ErrBucketNotFound)
}
