package stores_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/object"
)

// hook is an empty reader that acts when it is reached.
type hook func()

func (h hook) Read([]byte) (int, error) {
	h()
	return 0, io.EOF
}

func TestAPutThatFailsHalfWay(t *testing.T) {
	t.Parallel()
	errSource := errors.New("the source failed")
	// The server gets the chunk that holds this, and its ack is lost with the link.
	const breaker = "break the link"
	for name, c := range map[string]struct {
		fault func(cancel func()) io.Reader
		want  error
	}{
		"the reader fails":        {func(func()) io.Reader { return iotest.ErrReader(errSource) }, errSource},
		"the reader is cut short": {func(func()) io.Reader { return iotest.ErrReader(io.ErrUnexpectedEOF) }, io.ErrUnexpectedEOF},
		"the context ends":        {func(cancel func()) io.Reader { return hook(cancel) }, context.Canceled},
		"the store is full":       {func(func()) io.Reader { return bytes.NewReader(noise(100_000)) }, &jetstream.APIError{ErrCode: 10077}},
		"the link breaks":         {func(func()) io.Reader { return strings.NewReader(breaker) }, reprise.ErrDisconnected},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, nil)
			s := f.store(&object.Config{MaxBytes: 50_000})
			must(s.PutBytes(f.ctx, "o", []byte("old")))(t)
			far := dial(t, f.URL, &deafDialer{from: []byte(breaker)}, jetstream.Config{})
			ctx, cancel := context.WithCancel(f.ctx)
			defer cancel()

			content := io.MultiReader(bytes.NewReader(noise(10_000)), c.fault(cancel), bytes.NewReader(noise(3000)))
			_, err := must(object.Open(ctx, far.JS, "O"))(t).Put(ctx, "o", content, &object.PutOptions{ChunkSize: 1000})
			assert.ErrorIs(t, err, c.want)
			assert.Equal(t, "old", f.content(s, "o"))
			assert.Equal(t, 2, f.Messages("OBJ_O"))
			assert.NoError(t, far.JS.WaitPublished(f.ctx), "the caller's own async publishes are apart")
		})
	}
}

func TestAFullStoreCanBeEmptied(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	must(s.PutBytes(f.ctx, "o", noise(10_000)))(t)
	must(object.Update(f.ctx, f.JS, "O", &object.Config{MaxBytes: int64(f.StreamInfo("OBJ_O").State.Bytes) + 1}))(t)
	require.Error(t, errOf(s.PutBytes(f.ctx, "p", noise(5000))))
	require.NoError(t, s.Delete(f.ctx, "o"))
	must(s.PutBytes(f.ctx, "p", noise(5000)))(t)
}

func TestChunksThatAreGone(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	for _, c := range []struct{ chunks, kept int }{{1, 0}, {3, 0}, {3, 2}} {
		info := f.putChunks(s, noise(10*c.chunks), 10)
		must(f.OpenStream("OBJ_O").Purge(f.ctx, &jetstream.PurgeOptions{Subject: "$O.O.C." + info.ID, Keep: uint64(c.kept)}))(t)
		assert.ErrorIs(t, errOf(s.Get(f.ctx, "o", nil)), object.ErrChunksMissing)
	}

	f.putChunks(s, noise(30_000), 10)
	r := must(s.Get(f.ctx, "o", nil))(t)
	require.NoError(t, s.Delete(f.ctx, "o"))
	assert.ErrorIs(t, errOf(io.ReadAll(r)), object.ErrChunksMissing)
	assert.Zero(t, f.StreamInfo("OBJ_O").State.Consumers)
}

// tamper rewrites a part of the stored info of the object "o".
func (f *storeEnv) tamper(old, replacement string) {
	f.T.Helper()
	const subject = "$O.O.M.bw=="
	text := string(must(f.OpenStream("OBJ_O").GetLastMsg(f.ctx, subject, nil))(f.T).Data)
	require.Contains(f.T, text, old)
	must(f.JS.Publish(f.ctx, subject, []byte(strings.Replace(text, old, replacement, 1)), nil))(f.T)
}

func TestWrongContentIsNeverReadToItsEnd(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	for _, chunkSize := range []int{2, 5} {
		for _, change := range [][2]string{{"LPJN", "AAAA"}, {helloDigest, ""}, {"SHA-256", "MD5"}, {`"size":5`, `"size":4`}, {`"size":5`, `"size":9999999999999`}} {
			f.putChunks(s, []byte("hello"), chunkSize)
			f.tamper(change[0], change[1])
			assert.ErrorIs(t, errOf(s.GetBytes(f.ctx, "o")), object.ErrDigestMismatch, change)
			r := must(s.Get(f.ctx, "o", nil))(t)
			assert.ErrorIs(t, errOf(io.ReadFull(r, make([]byte, min(r.Info().Size, 5)))), object.ErrDigestMismatch, change)
		}
	}
	f.tamper(`"size":9999999999999`, `"size":5`)
	f.tamper(helloDigest, "sha-256"+helloDigest[7:len(helloDigest)-1])
	assert.Equal(t, "hello", f.content(s, "o"), "another spelling of the right digest")
}

func TestADamagedInfoHarmsNoOtherObject(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	must(s.PutBytes(f.ctx, "good", []byte("kept")))(t)
	f.tamper(must(s.PutBytes(f.ctx, "o", []byte("x")))(t).ID, ">")
	assert.ErrorIs(t, errOf(s.GetBytes(f.ctx, "o")), object.ErrInvalidInfo)
	assert.Equal(t, []string{"good"}, names(must(s.List(f.ctx))(t)))
	require.NoError(t, s.Delete(f.ctx, "o"))

	f.tamper("{", "not JSON")
	must(s.PutBytes(f.ctx, "o", []byte("mended")))(t)
	assert.Equal(t, "mended", f.content(s, "o"))
	assert.Equal(t, "kept", f.content(s, "good"))
}

func TestAPutWhoseLastAckIsLost(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.store(nil)
	must(s.PutBytes(f.ctx, "o", []byte("old")))(t)
	dialer := &deafDialer{from: []byte("HPUB $O.O.M.")}
	far := must(object.Open(f.ctx, dial(t, f.URL, dialer, jetstream.Config{}).JS, "O"))(t)

	assert.EqualValues(t, 4, must(far.PutBytes(f.ctx, "o", []byte("new")))(t).Revision)
	assert.True(t, dialer.deaf.Load())
	assert.Equal(t, "new", f.content(s, "o"))
	assert.Equal(t, 2, f.Messages("OBJ_O"))
}

func TestAGetEndsWithItsContext(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.putChunks(f.store(nil), noise(30_000), 10)
	far, proxy := f.proxied()
	ctx, cancel := context.WithCancel(f.ctx)
	r := must(must(object.Open(ctx, far.JS, "O"))(t).Get(ctx, "o", nil))(t)
	proxy.Refuse()
	proxy.Cut()
	time.AfterFunc(tick, cancel)
	assert.ErrorIs(t, errOf(io.ReadAll(r)), context.Canceled)
	require.NoError(t, r.Close())
}
