package stores_test

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func fromPeerEntry(e natsjs.KeyValueEntry) *kv.Entry {
	operations := map[natsjs.KeyValueOp]kv.Operation{natsjs.KeyValuePut: kv.OpPut, natsjs.KeyValueDelete: kv.OpDelete, natsjs.KeyValuePurge: kv.OpPurge}
	return &kv.Entry{
		Bucket: e.Bucket(), Key: e.Key(), Value: append([]byte(nil), e.Value()...), Revision: e.Revision(),
		Created: e.Created().UTC(), Delta: e.Delta(), Operation: operations[e.Operation()],
	}
}

func TestKeysBothWaysWithNATSGo(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(&kv.Config{History: 20})
	peer := must(f.peer().KeyValue(f.ctx, "B"))(t)
	w, peerWatch := f.watch(b, nil), must(peer.WatchAll(f.ctx))(t)
	require.Nil(t, <-peerWatch.Updates())

	// agree checks that after a write, both clients read the same in every way.
	var revision uint64
	agree := func(want string, err error) {
		t.Helper()
		require.NoError(t, err)
		revision++
		e := must(w.Next(f.ctx))(t)
		assert.Equal(t, fmt.Sprint(revision, " ", want), brief(e))
		assert.Equal(t, fromPeerEntry(<-peerWatch.Updates()), e)
		assert.Equal(t, each(must(peer.History(f.ctx, e.Key))(t), fromPeerEntry), must(b.History(f.ctx, e.Key))(t))
		assert.ElementsMatch(t, received(must(peer.ListKeys(f.ctx))(t).Keys()), must(b.Keys(f.ctx))(t))
		assert.ElementsMatch(t, received(must(peer.ListKeysFiltered(f.ctx, "a.*"))(t).Keys()), must(b.Keys(f.ctx, "a.*"))(t))
		if e.Operation != kv.OpPut {
			assert.ErrorIs(t, errOf(peer.Get(f.ctx, e.Key)), natsjs.ErrKeyNotFound)
			assert.ErrorIs(t, errOf(b.Get(f.ctx, e.Key)), kv.ErrKeyNotFound)
			return
		}
		assert.Equal(t, fromPeerEntry(must(peer.Get(f.ctx, e.Key))(t)), must(b.Get(f.ctx, e.Key))(t))
		assert.Equal(t, fromPeerEntry(must(peer.GetRevision(f.ctx, e.Key, revision))(t)), must(b.GetRevision(f.ctx, e.Key, revision))(t))
		assert.ErrorIs(t, errOf(peer.Create(f.ctx, e.Key, nil)), natsjs.ErrKeyExists)
		assert.ErrorIs(t, errOf(b.Create(f.ctx, e.Key, nil, nil)), kv.ErrKeyExists)
	}
	v := []byte("\x00\r\n\xff")
	put := "PUT a.k=" + string(v)
	agree("PUT _kv1="+string(v), errOf(peer.Put(f.ctx, "_kv1", v)))
	agree(put, errOf(b.Put(f.ctx, "a.k", v)))
	agree(put, errOf(peer.Update(f.ctx, "a.k", v, revision)))
	agree(put, errOf(b.Update(f.ctx, "a.k", v, revision)))
	agree("DEL a.k=", peer.Delete(f.ctx, "a.k"))
	agree(put, errOf(b.Create(f.ctx, "a.k", v, nil)))
	agree("DEL a.k=", b.Delete(f.ctx, "a.k", nil))
	agree(put, errOf(peer.Create(f.ctx, "a.k", v)))
	agree("PURGE a.k=", b.Purge(f.ctx, "a.k", nil))
	agree(put, errOf(peer.Create(f.ctx, "a.k", v)))
	agree("PURGE a.k=", peer.Purge(f.ctx, "a.k"))
	agree(put, errOf(b.Create(f.ctx, "a.k", v, nil)))
	agree("DEL gone=", b.Delete(f.ctx, "gone", nil))
	require.NoError(t, peerWatch.Stop())

	for _, c := range []struct {
		ours   kv.WatchOptions
		theirs natsjs.WatchOpt
	}{
		{kv.WatchOptions{}, nil},
		{kv.WatchOptions{IncludeHistory: true}, natsjs.IncludeHistory()},
		{kv.WatchOptions{IgnoreDeletes: true}, natsjs.IgnoreDeletes()},
		{kv.WatchOptions{MetaOnly: true}, natsjs.MetaOnly()},
		{kv.WatchOptions{FromRevision: 11}, natsjs.ResumeFromRevision(11)},
	} {
		c.ours.Keys = []string{"a.>", "*"}
		peerWatch := must(peer.WatchFiltered(f.ctx, []string{"a.>", "*"}, c.theirs))(t)
		var want []*kv.Entry
		for e := <-peerWatch.Updates(); e != nil; e = <-peerWatch.Updates() {
			want = append(want, fromPeerEntry(e))
		}
		require.NoError(t, peerWatch.Stop())
		assert.NotEmpty(t, want)
		assert.Equal(t, want, collect(t, f.watch(b, &c.ours).Initial(f.ctx)))
	}

	require.NoError(t, b.Compact(f.ctx, 0))
	assert.ErrorIs(t, errOf(peer.History(f.ctx, "gone")), natsjs.ErrKeyNotFound)
	require.NoError(t, b.Delete(f.ctx, "a.k", nil))
	require.NoError(t, peer.PurgeDeletes(f.ctx, natsjs.DeleteMarkersOlderThan(-1)))
	assert.ErrorIs(t, errOf(b.History(f.ctx, "a.k")), kv.ErrKeyNotFound)
}

func TestTTLsBothWaysWithNATSGo(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, nil)
	b := f.bucket(&kv.Config{LimitMarkerTTL: time.Minute})
	peer := must(f.peer().KeyValue(f.ctx, "B"))(t)
	must(b.Create(f.ctx, "ours", nil, &kv.CreateOptions{TTL: time.Second}))(t)
	must(peer.Create(f.ctx, "theirs", nil, natsjs.KeyTTL(time.Second)))(t)
	testkit.Await(f.T, "both keys to expire", func() bool { return errOf(peer.Get(f.ctx, "ours")) != nil && errOf(b.Get(f.ctx, "theirs")) != nil })
	for _, key := range []string{"ours", "theirs"} {
		marker := must(b.History(f.ctx, key))(t)
		assert.Equal(t, kv.OpPurge, marker[0].Operation)
		assert.Equal(t, each(must(peer.History(f.ctx, key))(t), fromPeerEntry), marker)
	}
	must(peer.Create(f.ctx, "ours", nil))(t)
	must(b.Create(f.ctx, "theirs", nil, nil))(t)

	require.NoError(t, b.Purge(f.ctx, "ours", &kv.PurgeOptions{TTL: 5 * time.Second}))
	require.NoError(t, peer.Purge(f.ctx, "theirs", natsjs.PurgeTTL(5*time.Second)))
	assert.Equal(t, f.lastHeader("KV_B", "$KV.B.theirs"), f.lastHeader("KV_B", "$KV.B.ours"))
}

func fromPeerInfo(i *natsjs.ObjectInfo) *object.Info {
	info := &object.Info{
		Store: i.Bucket, Name: i.Name, Meta: object.Meta{Description: i.Description, Headers: i.Headers, Metadata: i.Metadata},
		ID: i.NUID, Size: i.Size, Chunks: int(i.Chunks), Digest: i.Digest, Modified: i.ModTime.UTC(), Deleted: i.Deleted,
	}
	if i.Opts != nil {
		info.ChunkSize = int(i.Opts.ChunkSize)
		if link := i.Opts.Link; link != nil {
			info.Link = &object.Link{Store: link.Bucket, Name: link.Name}
		}
	}
	return info
}

// withoutRevision leaves out what nats.go does not report.
func withoutRevision(info *object.Info) *object.Info {
	rest := *info
	rest.Revision = 0
	return &rest
}

func TestObjectsBothWaysWithNATSGo(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	peer := must(f.peer().ObjectStore(f.ctx, "O"))(t)
	w, peerWatch := must(s.Watch(f.ctx, nil))(t), must(peer.Watch(f.ctx))(t)
	defer w.Close()
	require.Nil(t, <-peerWatch.Updates())

	// agree checks that after a write, both clients read the same in every way. It returns the info.
	agree := func(name string, content []byte, err error) *object.Info {
		t.Helper()
		require.NoError(t, err)
		info := must(w.Next(f.ctx))(t)
		assert.Equal(t, name, info.Name)
		assert.Equal(t, fromPeerInfo(<-peerWatch.Updates()), withoutRevision(info))
		listed, _ := peer.List(f.ctx) // An empty list is an error there.
		assert.ElementsMatch(t, each(listed, fromPeerInfo), each(must(s.List(f.ctx))(t), withoutRevision))
		if info.Deleted {
			assert.ErrorIs(t, errOf(peer.GetBytes(f.ctx, name)), natsjs.ErrObjectNotFound)
			assert.ErrorIs(t, errOf(s.GetBytes(f.ctx, name)), object.ErrObjectNotFound)
			return info
		}
		assert.Equal(t, fromPeerInfo(must(peer.GetInfo(f.ctx, name))(t)), withoutRevision(must(s.Info(f.ctx, name))(t)))
		if content != nil {
			assert.True(t, bytes.Equal(content, must(peer.GetBytes(f.ctx, name))(t)))
			assert.True(t, bytes.Equal(content, must(io.ReadAll(must(s.Get(f.ctx, name, nil))(t)))(t)))
		}
		return info
	}

	const name = "dir/ü <*>?.\n\"bin\""
	for _, size := range []int{0, 1, 128 << 10, 300_000} {
		chunks := (size + 128<<10 - 1) / (128 << 10)
		ours := agree(name, noise(size), errOf(s.PutBytes(f.ctx, name, noise(size))))
		assert.Equal(t, chunks+1, f.Messages("OBJ_O"))
		theirs := agree(name, noise(size), errOf(peer.PutBytes(f.ctx, name, noise(size))))
		assert.Equal(t, chunks+1, f.Messages("OBJ_O"))
		assert.Equal(t, theirs.Digest, ours.Digest)
	}
	assert.True(t, agree(name, nil, s.Delete(f.ctx, name)).Deleted)

	data := noise(100)
	meta := object.Meta{Description: "d", Headers: map[string][]string{"K": {"1", "2"}}, Metadata: map[string]string{"k": "v"}}
	peerMeta := natsjs.ObjectMeta{Name: "b", Description: "d", Headers: nats.Header{"K": {"1", "2"}}, Metadata: map[string]string{"k": "v"}}
	assert.Equal(t, meta, agree("a", data, errOf(s.Put(f.ctx, "a", bytes.NewReader(data), &object.PutOptions{Meta: meta, ChunkSize: 7}))).Meta)
	assert.Equal(t, meta, agree("b", data, errOf(peer.Put(f.ctx, peerMeta, bytes.NewReader(data)))).Meta)
	assert.Equal(t, object.Meta{Description: "ours"}, agree("b", data, errOf(s.UpdateMeta(f.ctx, "b", object.Meta{Description: "ours"}))).Meta)
	assert.Equal(t, "theirs", agree("a2", data, peer.UpdateMeta(f.ctx, "a", natsjs.ObjectMeta{Name: "a2", Description: "theirs"})).Description)
	agree("b2", data, errOf(s.Rename(f.ctx, "b", "b2")))
	assert.True(t, agree("b", nil, nil).Deleted)
	agree("b", nil, peer.Delete(f.ctx, "b"))
	assert.Equal(t, string(data), f.content(s, "b2"), "a delete of the old name spares the chunks")

	agree("ours", data, errOf(s.AddLink(f.ctx, "ours", object.Link{Name: "a2"})))
	agree("theirs", data, errOf(peer.AddLink(f.ctx, "theirs", must(peer.GetInfo(f.ctx, "b2"))(t))))
	whole := &object.Link{Store: "O"}
	assert.Equal(t, whole, agree("ours", nil, errOf(s.AddLink(f.ctx, "ours", *whole))).Link)
	assert.Equal(t, whole, agree("theirs", nil, errOf(peer.AddBucketLink(f.ctx, "theirs", peer))).Link)
	assert.ErrorIs(t, errOf(peer.Get(f.ctx, "ours")), natsjs.ErrCantGetBucket)
	assert.ErrorIs(t, errOf(s.Get(f.ctx, "theirs", nil)), object.ErrInvalidLink)
	assert.True(t, agree("b2", nil, peer.Delete(f.ctx, "b2")).Deleted)
	require.NoError(t, peerWatch.Stop())
}

func TestSealsBothWaysWithNATSGo(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	js := f.peer()
	for _, name := range []string{"ours", "theirs"} {
		s, peer := must(object.Create(f.ctx, f.JS, name, nil))(t), must(js.ObjectStore(f.ctx, name))(t)
		must(s.PutBytes(f.ctx, "o", noise(200_000)))(t)
		seal := map[string]func() error{"ours": func() error { return s.Seal(f.ctx) }, "theirs": func() error { return peer.Seal(f.ctx) }}
		require.NoError(t, seal[name]())
		require.NoError(t, s.Seal(f.ctx))

		assert.True(t, must(peer.Status(f.ctx))(t).Sealed())
		assert.True(t, must(s.Status(f.ctx))(t).Sealed)
		for _, err := range []error{errOf(s.PutBytes(f.ctx, "o", noise(9))), s.Delete(f.ctx, "o"), errOf(s.Rename(f.ctx, "o", "p"))} {
			assert.ErrorIs(t, err, jetstream.ErrStreamSealed)
		}
		assert.Equal(t, string(noise(200_000)), f.content(s, "o"))
	}
}
