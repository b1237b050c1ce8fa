package deadletter_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestOpenCreatesOnlyWhenAllowed(t *testing.T) {
	t.Parallel()
	ctx, js := t.Context(), testkit.Start(t, nil).JS

	_, err := deadletter.Open(ctx, js, "S", nil)
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
	_, err = deadletter.Open(ctx, js, "s.>", nil)
	assert.ErrorIs(t, err, reprise.ErrInvalidName)
	_, err = deadletter.Open(ctx, js, "S", &deadletter.Config{MaxAge: -1})
	assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)

	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Storage: jetstream.MemoryStorage, MaxAge: time.Minute})
	require.NoError(t, err)
	_, err = deadletter.Open(ctx, js, "S", &deadletter.Config{MustExist: true})
	assert.ErrorIs(t, err, deadletter.ErrQueueNotFound)
	_, err = js.Stream(ctx, letterStream)
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)

	var racers sync.WaitGroup
	for i := range 4 {
		racers.Go(func() {
			_, err := deadletter.Open(ctx, js, "S", &deadletter.Config{MaxBytes: int64(i+1) << 20})
			assert.NoError(t, err)
		})
	}
	racers.Wait()

	require.NoError(t, js.DeleteStream(ctx, "S"))
	q, err := deadletter.Open(ctx, js, "S", &deadletter.Config{MustExist: true, MaxAge: time.Second})
	require.NoError(t, err)
	s, err := js.Stream(ctx, q.Name())
	require.NoError(t, err)
	assert.Equal(t, jetstream.MemoryStorage, s.CachedInfo().Config.Storage)
	assert.Zero(t, s.CachedInfo().Config.MaxAge, "neither the source's MaxAge nor that of a later Open applies")
}

func TestConfigShapesANewQueue(t *testing.T) {
	t.Parallel()
	f := setUp(t, natstest.Start(t, nil).URL(), jetstream.StreamConfig{Storage: jetstream.MemoryStorage},
		&deadletter.Config{MaxAge: time.Minute, MaxBytes: 1 << 20, Storage: new(jetstream.FileStorage)})
	got := f.StreamInfo(f.q.Name()).Config
	assert.Equal(t, time.Minute, got.MaxAge)
	assert.EqualValues(t, 1<<20, got.MaxBytes)
	assert.Equal(t, jetstream.FileStorage, got.Storage)

	got.MaxMsgsPerSubject = 5
	_, err := f.JS.UpdateStream(t.Context(), got)
	require.NoError(t, err)
	_, err = deadletter.Open(t.Context(), f.JS, "S", nil)
	assert.ErrorIs(t, err, jetstream.ErrInvalidConfig, "such a stream would keep several letters of one message")
}

func TestTheLongestNamesWork(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := &queueEnv{Fixture: connect(t, natstest.Start(t, nil).URL())}
	names := testkit.Retries{Stream: strings.Repeat("語", 85), Consumer: strings.Repeat("c", 255)}
	_, err := f.JS.CreateStream(ctx, jetstream.StreamConfig{Name: names.Stream, Subjects: []string{"s.>"}})
	require.NoError(t, err)
	f.c, err = f.JS.CreateConsumer(ctx, names.Stream, jetstream.ConsumerConfig{Durable: names.Consumer})
	require.NoError(t, err)
	f.q, err = deadletter.Open(ctx, f.JS, names.Stream, nil)
	require.NoError(t, err)
	f.retryStream(names)

	f.kill(&msg.Msg{Subject: "s.a"}, failed)
	assert.Equal(t, 1, f.replay(&deadletter.Filter{Consumer: names.Consumer}, nil))
	assert.Equal(t, 1, f.Messages(names.Name()))
}

// The lists are those of docs/dead-letters.md.
func TestTheDocumentedPermissionsSuffice(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, &natstest.Config{Text: `
		max_payload: 4096
		authorization { users: [
			{user: admin, password: a}
			{user: service, password: s, permissions: {subscribe: "_INBOX.>", publish: [
				"$JS.API.STREAM.INFO.REPRISE_DEAD_S", "$JS.API.STREAM.INFO.S", "$JS.API.STREAM.CREATE.REPRISE_DEAD_S",
				"$REPRISE.DEAD.S.>", "$JS.API.STREAM.MSG.GET.REPRISE_DEAD_S", "$JS.API.STREAM.PURGE.REPRISE_DEAD_S"]}}
			{user: operator, password: o, permissions: {subscribe: "_INBOX.>", publish: [
				"$JS.API.STREAM.INFO.REPRISE_DEAD_S", "$JS.API.STREAM.MSG.GET.REPRISE_DEAD_S",
				"$JS.API.STREAM.MSG.DELETE.REPRISE_DEAD_S", "$JS.API.STREAM.PURGE.REPRISE_DEAD_S", "$REPRISE.RETRY.S.>",
				"$JS.API.STREAM.INFO.` + retries.Name() + `", "$JS.API.STREAM.PURGE.` + retries.Name() + `"]}}
		]}`})
	ctx := t.Context()
	f := setUp(t, "admin:a@"+server.Addr(), jetstream.StreamConfig{}, nil)
	f.retryStream(retries)
	require.NoError(t, f.JS.DeleteStream(ctx, f.q.Name()))

	var err error
	f.q, err = deadletter.Open(ctx, connect(t, "service:s@"+server.Addr()).JS, "S", nil)
	require.NoError(t, err)
	require.NoError(t, f.q.Put(ctx, f.kill(ofSize(smallLimit), failed), failed))

	f.q, err = deadletter.Open(ctx, connect(t, "operator:o@"+server.Addr()).JS, "S", &deadletter.Config{MustExist: true})
	require.NoError(t, err)
	assert.Equal(t, 1, f.replay(nil, nil))
	assert.Zero(t, f.Messages(f.q.Name()))
}
