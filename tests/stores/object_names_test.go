package stores_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream/object"
)

// putAs stores an object in the store "O" as a client does that spells its name so in the subject.
func (f *storeEnv) putAs(spelling, name, content string) {
	f.T.Helper()
	id, sum := reprise.NewID(), sha256.Sum256([]byte(content))
	info := fmt.Sprintf(`{"name":%q,"bucket":"O","nuid":%q,"size":%d,"chunks":1,"digest":"SHA-256=%s"}`,
		name, id, len(content), base64.RawURLEncoding.EncodeToString(sum[:]))
	must(f.JS.Publish(f.ctx, "$O.O.C."+id, []byte(content), nil))(f.T)
	must(f.JS.Publish(f.ctx, "$O.O.M."+spelling, []byte(info), nil))(f.T)
}

func TestAnOldNATSZigPutsAnObjectAfterUs(t *testing.T) {
	t.Parallel()
	const name = "dir/a.txt"
	for what, c := range map[string]struct {
		change   func(*storeEnv, *object.Store) error
		name     string // What the store holds afterwards.
		messages int
	}{
		"read":    {func(*storeEnv, *object.Store) error { return nil }, name, 4},
		"updated": {func(f *storeEnv, s *object.Store) error { return errOf(s.UpdateMeta(f.ctx, name, object.Meta{})) }, name, 2},
		"renamed": {func(f *storeEnv, s *object.Store) error { return errOf(s.Rename(f.ctx, name, "b")) }, "b", 3},
		"deleted": {func(f *storeEnv, s *object.Store) error { return s.Delete(f.ctx, name) }, "", 1},
		"replaced": {func(f *storeEnv, s *object.Store) error {
			return errOf(s.PutBytes(f.ctx, name, []byte("hello")))
		}, name, 2},
		"deleted by nats.zig": {func(f *storeEnv, _ *object.Store) error { f.replay("old_obj_delete"); return nil }, "", 5},
		"deleted by both": {func(f *storeEnv, s *object.Store) error {
			f.replay("old_obj_delete")
			return s.Delete(f.ctx, name)
		}, "", 1},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			f.replay("old_obj_create_store")
			s := must(object.Open(f.ctx, f.JS, "L"))(t)
			must(s.PutBytes(f.ctx, name, []byte("ours")))(t)
			f.replay("old_obj_put")

			require.NoError(t, c.change(f, s))
			assert.Equal(t, c.messages, f.Messages("OBJ_L"))
			if list := names(must(s.List(f.ctx))(t)); c.name == "" {
				assert.Empty(t, list)
			} else {
				assert.Equal(t, []string{c.name}, list)
				assert.Equal(t, "hello", f.content(s, c.name))
			}
			if c.name != name {
				assert.ErrorIs(t, errOf(s.GetBytes(f.ctx, name)), object.ErrObjectNotFound)
			}
		})
	}
}

func TestAnObjectWhoseNameIsInBase64WithoutPadding(t *testing.T) {
	t.Parallel()
	// The two alphabets spell this name differently, and it needs padding.
	const name = "a?>b??c"
	for what, encoding := range map[string]*base64.Encoding{
		"for URLs": base64.RawURLEncoding, "standard": base64.RawStdEncoding, "standard, with padding": base64.StdEncoding,
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			s, spelling := f.store(nil), encoding.EncodeToString([]byte(name))
			theirs := must(f.peer().ObjectStore(f.ctx, "O"))(t)
			require.NotEqual(t, base64.URLEncoding.EncodeToString([]byte(name)), spelling)

			f.putAs(spelling, name, "1")
			assert.Equal(t, "1", f.content(s, name))
			require.NoError(t, s.Delete(f.ctx, name))
			assert.Empty(t, must(s.List(f.ctx))(t))
			assert.Equal(t, 1, f.Messages("OBJ_O"))

			// The latest write wins, whoever makes it.
			f.putAs(spelling, name, "2")
			assert.Equal(t, "2", f.content(s, name))
			must(theirs.PutString(f.ctx, name, "3"))(t)
			assert.Equal(t, "3", f.content(s, name))
			f.putAs(spelling, name, "4")
			must(s.UpdateMeta(f.ctx, name, object.Meta{}))(t)
			assert.Equal(t, "4", must(theirs.GetString(f.ctx, name))(t))
			require.NoError(t, s.Delete(f.ctx, name))
			assert.ErrorIs(t, errOf(theirs.GetString(f.ctx, name)), natsjs.ErrObjectNotFound)
		})
	}
}
