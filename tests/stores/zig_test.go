package stores_test

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream/kv"
	"github.com/reprise-go/reprise/jetstream/object"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

const recordedID = "0123456789ABCDEFGHIJKL"

type frame struct{ Subject, Headers, Payload string }

// recorded returns what nats.zig published for an operation, with id for each object's id.
func recorded(t *testing.T, operation, id string) []frame {
	t.Helper()
	type vector struct {
		ID   string
		Sent []frame
	}
	var file struct {
		KV      []vector
		Objects []vector `json:"object_store"`
		Legacy  []vector `json:"object_store_legacy"`
	}
	text := strings.ReplaceAll(string(must(os.ReadFile("testdata/wire.json"))(t)), "<nuid>", id)
	require.NoError(t, json.Unmarshal([]byte(text), &file))
	all := slices.Concat(file.KV, file.Objects, file.Legacy)
	i := slices.IndexFunc(all, func(v vector) bool { return v.ID == operation })
	require.GreaterOrEqual(t, i, 0, operation)
	return slices.DeleteFunc(all[i].Sent, func(f frame) bool { return f.Subject == "" })
}

func (f *storeEnv) replay(operations ...string) {
	f.T.Helper()
	for _, operation := range operations {
		id := recordedID
		if operation == "obj_put_empty" {
			id = strings.ToLower(id)
		}
		for _, sent := range recorded(f.T, operation, id) {
			m := &msg.Msg{Subject: sent.Subject, Header: msg.ParseHeader(sent.Headers), Data: []byte(sent.Payload)}
			reply := must(f.Conn.RequestMsg(f.ctx, m))(f.T)
			// A create first tries the revision 0, and is refused.
			if !strings.Contains(sent.Headers, "Sequence: 0") {
				require.NotContains(f.T, string(reply.Data), `"error"`, operation)
			}
		}
	}
}

func fields(h msg.Header) map[string]string { return maps.Collect(h.All()) }

func (f *storeEnv) lastHeader(stream, subject string) map[string]string {
	f.T.Helper()
	return fields(must(f.OpenStream(stream).GetLastMsg(f.ctx, subject, nil))(f.T).Header)
}

// assertStoredAsRecorded compares the last message on each subject that an operation wrote to.
func (f *storeEnv) assertStoredAsRecorded(stream, operation, id string) {
	t := f.T
	t.Helper()
	last := make(map[string]frame)
	for _, sent := range recorded(t, operation, id) {
		if !strings.HasPrefix(sent.Subject, "$JS.") {
			last[sent.Subject] = sent
		}
	}
	require.NotEmpty(t, last)
	for subject, sent := range last {
		m := must(f.OpenStream(stream).GetLastMsg(f.ctx, subject, nil))(t)
		assert.Equal(t, fields(msg.ParseHeader(sent.Headers)), fields(m.Header), operation)
		assert.Equal(t, sent.Payload, string(m.Data), operation)
	}
}

func TestReadingTheKeysOfNATSZig(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.replay("kv_create_bucket")
	b := f.bucket(nil)
	w := f.watch(b, nil)
	for _, step := range [][2]string{
		{"kv_put", "1 PUT k=v1"},
		{"kv_update", "2 PUT k=v2"},
		{"kv_delete", "3 DEL k="},
		{"kv_create_after_delete", "4 PUT k=v3"},
		{"kv_purge", "5 PURGE k="},
	} {
		f.replay(step[0], "kv_get")
		assert.Equal(t, step[1:], f.next(w, 1))
		if e, err := b.Get(f.ctx, "k"); strings.Contains(step[1], "PUT") {
			assert.Equal(t, step[1], brief(must(e, err)(t)))
			assert.WithinDuration(t, time.Now(), e.Created, time.Minute)
		} else {
			assert.ErrorIs(t, err, kv.ErrKeyNotFound)
		}
	}
}

func TestStoringKeysAsNATSZigDoes(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	b := f.bucket(nil)
	check := func(operation string, err error) {
		t.Helper()
		require.NoError(t, err)
		f.assertStoredAsRecorded("KV_B", operation, "")
	}
	check("kv_put", errOf(b.Put(f.ctx, "k", []byte("v1"))))
	check("kv_update", errOf(b.Update(f.ctx, "k", []byte("v2"), 1)))
	check("kv_delete", b.Delete(f.ctx, "k", nil))
	check("kv_create_after_delete", errOf(b.Create(f.ctx, "k", []byte("v3"), nil)))
	check("kv_purge", b.Purge(f.ctx, "k", nil))
}

func TestTheTTLsOfNATSZig(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	f := start(t, nil)
	f.replay("kv_create_bucket_options", "kv_put_ttl")
	b := must(kv.Create(f.ctx, f.JS, "B2", &kv.Config{History: 5, TTL: time.Hour, LimitMarkerTTL: 2 * time.Second, Storage: "memory"}))(t)
	assert.Equal(t, []string{"1 PUT k=v"}, each(must(b.History(f.ctx, "k"))(t), brief))

	must(b.Create(f.ctx, "ours", nil, &kv.CreateOptions{TTL: 5 * time.Second}))(t)
	ttl := func(key string) time.Duration {
		return must(time.ParseDuration(f.lastHeader("KV_B2", "$KV.B2."+key)["Nats-TTL"]))(t)
	}
	assert.Equal(t, ttl("k"), ttl("ours"))
}

const helloDigest = "SHA-256=LPJNul-wow4m6DsqxbninhsWHlwfp0JecwQzYpOLmCQ="

func TestReadingTheObjectsOfNATSZig(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.replay("obj_create_store", "obj_put", "obj_put_empty")
	s := f.store(nil)
	assert.Equal(t, "hello", f.content(s, "dir/a b.txt"))
	assert.Empty(t, f.content(s, "e"))

	list := must(s.List(f.ctx))(t)
	require.Len(t, list, 2)
	assert.WithinDuration(t, time.Now(), list[0].Modified, time.Minute)
	assert.Equal(t, &object.Info{
		Store: "O", Name: "dir/a b.txt", ID: recordedID, Size: 5, Chunks: 1, ChunkSize: 128 << 10,
		Digest: helloDigest, Modified: list[0].Modified, Revision: 2,
	}, list[0])

	f.replay("obj_delete")
	assert.ErrorIs(t, errOf(s.Get(f.ctx, "dir/a b.txt", nil)), object.ErrObjectNotFound)
	assert.Equal(t, list[1:], must(s.List(f.ctx))(t))
}

func TestStoringObjectsAsNATSZigDoes(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	id := must(s.PutBytes(f.ctx, "dir/a b.txt", []byte("hello")))(t).ID
	f.assertStoredAsRecorded("OBJ_O", "obj_put", id)
	require.NoError(t, s.Delete(f.ctx, "dir/a b.txt"))
	f.assertStoredAsRecorded("OBJ_O", "obj_delete", id)
	f.assertStoredAsRecorded("OBJ_O", "obj_put_empty", must(s.PutBytes(f.ctx, "e", nil))(t).ID)
	assert.Equal(t, 2, f.Messages("OBJ_O"))
}

func TestLegacyObjects(t *testing.T) {
	t.Parallel()
	const name = "dir/a.txt"
	for what, c := range map[string]struct {
		change        func(*storeEnv, *object.Store) error
		name, content string // What the store holds afterwards.
		messages      int
	}{
		"read":     {func(*storeEnv, *object.Store) error { return nil }, name, "hello", 2},
		"replaced": {func(f *storeEnv, s *object.Store) error { return errOf(s.PutBytes(f.ctx, name, []byte("new"))) }, name, "new", 2},
		"updated":  {func(f *storeEnv, s *object.Store) error { return errOf(s.UpdateMeta(f.ctx, name, object.Meta{})) }, name, "hello", 2},
		"renamed":  {func(f *storeEnv, s *object.Store) error { return errOf(s.Rename(f.ctx, name, "b")) }, "b", "hello", 3},
		"deleted":  {func(f *storeEnv, s *object.Store) error { return s.Delete(f.ctx, name) }, "", "", 1},

		"deleted by nats.zig": {func(f *storeEnv, _ *object.Store) error { f.replay("old_obj_delete"); return nil }, "", "", 3},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			f.replay("old_obj_create_store", "old_obj_put")
			s := must(object.Open(f.ctx, f.JS, "L"))(t)
			info := must(s.Info(f.ctx, name))(t)
			assert.Equal(t, helloDigest, info.Digest)
			assert.Equal(t, 128<<10, info.ChunkSize)

			require.NoError(t, c.change(f, s))
			assert.Equal(t, c.name, strings.Join(names(must(s.List(f.ctx))(t)), " "))
			assert.Equal(t, c.messages, f.Messages("OBJ_L"))
			if c.name != "" {
				assert.Equal(t, c.content, f.content(s, c.name))
			}
			if c.name != name {
				assert.ErrorIs(t, errOf(s.GetBytes(f.ctx, name)), object.ErrObjectNotFound)
			}
		})
	}
}

func TestANameThatIsTheEncodingOfAnother(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	must(s.PutBytes(f.ctx, "e", []byte("1")))(t)
	assert.ErrorIs(t, errOf(s.Info(f.ctx, "ZQ==")), object.ErrObjectNotFound)
	must(s.PutBytes(f.ctx, "ZQ==", []byte("2")))(t)
	assert.Equal(t, "1", f.content(s, "e"))
}
