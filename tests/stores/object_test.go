package stores_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func names(infos []*object.Info) []string {
	return each(infos, func(i *object.Info) string { return i.Name })
}

// putChunks stores the object "o" in chunks of a size.
func (f *storeEnv) putChunks(s *object.Store, data []byte, size int) *object.Info {
	f.T.Helper()
	return must(s.Put(f.ctx, "o", bytes.NewReader(data), &object.PutOptions{ChunkSize: size}))(f.T)
}

func TestTheLifeOfAnObject(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	assert.Empty(t, must(s.List(f.ctx))(t))
	assert.ErrorIs(t, s.Delete(f.ctx, "o"), object.ErrObjectNotFound)

	var sent, got []uint64
	put := must(s.Put(f.ctx, "o", iotest.DataErrReader(iotest.OneByteReader(bytes.NewReader(noise(30)))), &object.PutOptions{
		ChunkSize: 8, Progress: func(done uint64) { sent = append(sent, done) },
	}))(t)
	assert.Equal(t, 5, f.Messages("OBJ_O"))
	r := must(s.Get(f.ctx, "o", &object.GetOptions{Progress: func(done uint64) { got = append(got, done) }}))(t)
	require.NoError(t, iotest.TestReader(r, noise(30)))
	assert.Zero(t, f.StreamInfo("OBJ_O").State.Consumers, "a reader at its end holds nothing")
	require.NoError(t, r.Close())
	assert.Equal(t, []uint64{8, 16, 24, 30}, sent)
	assert.Equal(t, sent, got)
	put.Modified = r.Info().Modified
	assert.Equal(t, put, r.Info())

	r = must(s.Get(f.ctx, "o", nil))(t)
	must(r.Read(make([]byte, 1)))(t)
	require.NoError(t, r.Close())
	assert.ErrorIs(t, errOf(r.Read(make([]byte, 1))), fs.ErrClosed)
	assert.Zero(t, f.StreamInfo("OBJ_O").State.Consumers)

	must(s.PutBytes(f.ctx, "o", []byte("new")))(t)
	assert.Equal(t, 2, f.Messages("OBJ_O"))
	for range 2 {
		require.NoError(t, s.Delete(f.ctx, "o"))
		assert.Equal(t, 1, f.Messages("OBJ_O"))
	}
	for _, err := range []error{
		errOf(s.Info(f.ctx, "o")), errOf(s.Get(f.ctx, "o", nil)),
		errOf(s.UpdateMeta(f.ctx, "o", object.Meta{})), errOf(s.Rename(f.ctx, "o", "p")),
	} {
		assert.ErrorIs(t, err, object.ErrObjectNotFound)
	}
}

func TestBadPutsAreRefused(t *testing.T) {
	t.Parallel()
	f := start(t, &natstest.Config{Text: "max_payload: 8192"})
	s := f.store(nil)
	put := func(name string, o object.PutOptions) error {
		return errOf(s.Put(f.ctx, name, strings.NewReader("x"), &o))
	}
	assert.ErrorIs(t, put("", object.PutOptions{}), object.ErrInvalidName)
	assert.ErrorIs(t, put("\xff", object.PutOptions{}), object.ErrInvalidName)
	assert.ErrorIs(t, put("o", object.PutOptions{Meta: object.Meta{Metadata: map[string]string{"k": "\xff"}}}), jetstream.ErrInvalidConfig)
	assert.ErrorIs(t, put("o", object.PutOptions{ChunkSize: -1}), jetstream.ErrInvalidConfig)
	assert.ErrorIs(t, put("o", object.PutOptions{ChunkSize: 8193}), reprise.ErrMaxPayload)
	assert.ErrorIs(t, put("o", object.PutOptions{Meta: object.Meta{Description: strings.Repeat("d", 9000)}}), reprise.ErrMaxPayload)
	assert.Error(t, put(strings.Repeat("n", 4000), object.PutOptions{}))
	assert.ErrorIs(t, errOf(s.Put(f.ctx, "o", nil, nil)), jetstream.ErrInvalidConfig)
	assert.Zero(t, f.Messages("OBJ_O"))

	assert.Equal(t, 3, must(s.PutBytes(f.ctx, "o", noise(20_000)))(t).Chunks, "the default chunk fits the server")
	assert.Equal(t, string(noise(20_000)), f.content(s, "o"))
}

func TestConcurrentPutsLeaveOneObject(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	shared := f.store(nil)
	handles := []func() *object.Store{func() *object.Store { return shared }}
	if f.Conn.ServerInfo().AtLeast(2, 12) {
		handles = append(handles, func() *object.Store { return must(object.Open(f.ctx, f.JS, "O"))(t) })
	}
	for _, handle := range handles {
		var wg sync.WaitGroup
		for i := range 16 {
			s := handle()
			wg.Go(func() {
				assert.NoError(t, errOf(s.Put(f.ctx, "o", bytes.NewReader(noise(21+i%10)), &object.PutOptions{ChunkSize: 10})))
			})
		}
		wg.Wait()
		content := f.content(shared, "o")
		assert.Equal(t, string(noise(len(content))), content)
		assert.Equal(t, 4, f.Messages("OBJ_O"))
	}
}

func TestAMirrorCopiesAnObjectThatWasReplaced(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	for _, content := range []string{"old", "new"} {
		must(s.PutBytes(f.ctx, "o", []byte(content)))(t)
	}
	must(f.JS.CreateStream(f.ctx, jetstream.StreamConfig{Name: "BACKUP", Mirror: &jetstream.StreamSource{Name: "OBJ_O"}, AllowRollup: true}))(t)
	testkit.Await(f.T, "the backup", func() bool { return f.Messages("BACKUP") == 2 })
}

func TestLinksAndRenames(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s, other := f.store(nil), must(object.Create(f.ctx, f.JS, "other", nil))(t)
	must(s.PutBytes(f.ctx, "o", []byte("here")))(t)
	f.putChunks(other, []byte("there"), 2)
	link := func(name string, target object.Link) error { return errOf(s.AddLink(f.ctx, name, target)) }

	require.NoError(t, link("l", object.Link{Store: "other", Name: "o"}))
	assert.Equal(t, "there", f.content(s, "l"))
	assert.ErrorIs(t, link("o", object.Link{Store: "other", Name: "o"}), object.ErrObjectExists)
	assert.ErrorIs(t, link("m", object.Link{Name: "l"}), object.ErrInvalidLink)
	assert.ErrorIs(t, link("m", object.Link{}), object.ErrInvalidLink)
	assert.ErrorIs(t, link("m", object.Link{Name: "none"}), object.ErrObjectNotFound)
	assert.ErrorIs(t, link("m", object.Link{Store: "none"}), object.ErrStoreNotFound)
	assert.ErrorIs(t, errOf(s.Rename(f.ctx, "o", "l")), object.ErrObjectExists)
	assert.ErrorIs(t, errOf(s.Rename(f.ctx, "o", "")), object.ErrInvalidName)

	require.NoError(t, link("l", object.Link{Name: "o"}))
	must(s.PutBytes(f.ctx, "o", []byte("later")))(t)
	assert.Equal(t, "later", f.content(s, "l"))
	must(s.Rename(f.ctx, "o", "p"))(t)
	assert.ErrorIs(t, errOf(s.GetBytes(f.ctx, "l")), object.ErrObjectNotFound)
	must(s.Rename(f.ctx, "l", "o"))(t)
	assert.ErrorIs(t, errOf(s.GetBytes(f.ctx, "o")), object.ErrInvalidLink, "it leads to itself")

	require.NoError(t, link("o", object.Link{Name: "p"}))
	require.NoError(t, s.Delete(f.ctx, "o"))
	assert.Equal(t, "later", f.content(s, "p"))
	assert.Equal(t, []string{"p"}, names(must(s.List(f.ctx))(t)))
}

func TestWatchingObjectsThroughARestart(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	for _, name := range []string{"a", "b", "c"} {
		must(s.PutBytes(f.ctx, name, nil))(t)
	}
	require.NoError(t, s.Delete(f.ctx, "c"))
	describe := func(i *object.Info) string { return fmt.Sprint(i.Revision, " ", i.Name, " ", i.Deleted) }

	var watchers []*object.Watcher
	for options, want := range map[*object.WatchOptions][]string{
		{}:                    {"1 a false", "2 b false", "4 c true"},
		{IgnoreDeletes: true}: {"1 a false", "2 b false"},
		{FromRevision: 2}:     {"2 b false", "4 c true"},
		{UpdatesOnly: true}:   nil,
	} {
		w := must(s.Watch(f.ctx, options))(t)
		t.Cleanup(w.Close)
		assert.Equal(t, want, each(collect(t, w.Initial(f.ctx)), describe))
		watchers = append(watchers, w)
	}
	f.RestartServer()
	must(s.PutBytes(f.ctx, "d", nil))(t)
	for _, w := range watchers {
		for info, err := range w.Updates(f.ctx) {
			assert.Equal(t, "5 d false", describe(must(info, err)(t)))
			w.Close()
		}
		assert.ErrorIs(t, errOf(w.Next(f.ctx)), object.ErrWatcherClosed)
	}
}

func TestAGetGoesOnThroughARestart(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	data := noise(30_000)
	f.putChunks(s, data, 10)
	r := must(s.Get(f.ctx, "o", nil))(t)
	defer r.Close()
	head := must(io.ReadAll(io.LimitReader(r, 15)))(t)
	f.RestartServer()
	assert.Equal(t, data, append(head, must(io.ReadAll(r))(t)...))
}
