package jetstream_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

func TestStreamLifecycle(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	cfg := jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}, Description: `"<é>"`}

	_, err := f.JS.Stream(ctx, "S")
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)
	_, err = f.JS.UpdateStream(ctx, cfg)
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)

	got := f.CreateStream(cfg).CachedInfo().Config
	assert.Equal(t, cfg.Description, got.Description)
	assert.Equal(t, jetstream.LimitsPolicy, got.Retention)
	assert.Equal(t, jetstream.FileStorage, got.Storage)
	assert.Equal(t, jetstream.DiscardOld, got.Discard)
	assert.EqualValues(t, -1, got.MaxMsgs)
	assert.Equal(t, 1, got.Replicas)
	f.CreateStream(cfg) // The same config again is no conflict.

	cfg.MaxMsgs, cfg.Description = 2, ""
	_, err = f.JS.CreateStream(ctx, cfg)
	require.ErrorIs(t, err, jetstream.ErrStreamExists)
	var refusal *jetstream.APIError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, 10058, refusal.ErrCode)
	_, err = f.JS.CreateStream(ctx, jetstream.StreamConfig{Name: "T", Subjects: []string{"s.a"}})
	require.ErrorIs(t, err, jetstream.ErrSubjectsOverlap)

	s, err := f.JS.UpdateStream(ctx, cfg)
	require.NoError(t, err)
	assert.Empty(t, s.CachedInfo().Config.Description)
	f.storeN("s.a", 3)
	assert.Zero(t, s.CachedInfo().State.Msgs)
	info, err := s.Info(ctx, nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, info.State.Msgs)
	assert.Equal(t, info, s.CachedInfo())

	cfg = info.Config
	cfg.Sealed = true
	_, err = f.JS.UpdateStream(ctx, cfg)
	require.NoError(t, err)
	_, err = s.Purge(ctx, nil)
	require.ErrorIs(t, err, jetstream.ErrStreamSealed)

	require.NoError(t, f.JS.DeleteStream(ctx, "S"))
	require.ErrorIs(t, f.JS.DeleteStream(ctx, "S"), jetstream.ErrStreamNotFound)
	_, err = s.Info(ctx, nil)
	require.ErrorIs(t, err, jetstream.ErrStreamNotFound)
}

func TestCreateOrUpdateFromManyProgramsAtOnce(t *testing.T) {
	t.Parallel()
	f := start(t, nil)

	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			description := fmt.Sprint("version ", i)
			// The server's file store has a data race between a stream's update and a new consumer.
			_, err := f.JS.CreateOrUpdateStream(t.Context(), jetstream.StreamConfig{Name: "S", Description: description, Storage: jetstream.MemoryStorage})
			assert.NoError(t, err)
			_, err = f.JS.CreateOrUpdateConsumer(t.Context(), "S", jetstream.ConsumerConfig{Durable: "C", Description: description})
			assert.NoError(t, err)
		})
	}
	wg.Wait()

	account, err := f.JS.AccountInfo(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, account.Streams)
	assert.Equal(t, 1, account.Consumers)
}

func TestStreamInfoDetails(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	s := f.CreateStream(jetstream.StreamConfig{})
	f.store("s.a.x", "s.a.y", "s.a.x", "s.a.x", "s.b")
	require.NoError(t, s.DeleteMsg(t.Context(), 3))

	info, err := s.Info(t.Context(), &jetstream.StreamInfoOptions{Subjects: "s.a.*", Deleted: true})
	require.NoError(t, err)
	assert.Equal(t, map[string]uint64{"s.a.x": 2, "s.a.y": 1}, info.State.Subjects)
	assert.Equal(t, []uint64{3}, info.State.Deleted)
	assert.Nil(t, s.CachedInfo().State.Subjects)
}

func TestPurge(t *testing.T) {
	t.Parallel()
	for _, storage := range []jetstream.StorageType{jetstream.FileStorage, jetstream.MemoryStorage} {
		t.Run(storage.String(), func(t *testing.T) {
			t.Parallel()
			for _, row := range []struct {
				options *jetstream.PurgeOptions
				left    []uint64
			}{
				{nil, nil},
				{&jetstream.PurgeOptions{Subject: "s.a"}, []uint64{2, 4}},
				{&jetstream.PurgeOptions{Before: 4}, []uint64{4, 5}},
				{&jetstream.PurgeOptions{Keep: 1}, []uint64{5}},
				{&jetstream.PurgeOptions{Subject: "s.a", Keep: 1}, []uint64{2, 4, 5}},
				{&jetstream.PurgeOptions{Subject: "s.*", Before: 1}, []uint64{1, 2, 3, 4, 5}},
			} {
				f := start(t, nil)
				s := f.CreateStream(jetstream.StreamConfig{Storage: storage})
				f.store("s.a", "s.b", "s.a", "s.b", "s.a")
				purged, err := s.Purge(t.Context(), row.options)
				require.NoError(t, err)
				assert.EqualValues(t, 5-len(row.left), purged, "%+v", row.options)
				assert.Equal(t, row.left, storedSequences(t, s), "%+v", row.options)
			}
		})
	}
}

func storedSequences(t *testing.T, s *jetstream.Stream) (all []uint64) {
	t.Helper()
	for seq := uint64(1); ; {
		m, err := s.GetNextMsg(t.Context(), ">", seq, nil)
		if err != nil {
			require.ErrorIs(t, err, jetstream.ErrMsgNotFound)
			return all
		}
		all, seq = append(all, m.Sequence), m.Sequence+1
	}
}

func TestDeleteAndEraseMessages(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	for _, storage := range []jetstream.StorageType{jetstream.MemoryStorage, jetstream.FileStorage} {
		s := f.CreateStream(jetstream.StreamConfig{Storage: storage})
		f.storeN("s.a", 4)
		require.NoError(t, s.DeleteMsg(ctx, 2))
		require.NoError(t, s.EraseMsg(ctx, 3))
		assert.Equal(t, []uint64{1, 4}, storedSequences(t, s))
		for _, seq := range []uint64{0, 2, 3, 99} {
			assert.ErrorIs(t, s.DeleteMsg(ctx, seq), jetstream.ErrMsgNotFound, "%v, sequence %d", storage, seq)
			assert.ErrorIs(t, s.EraseMsg(ctx, seq), jetstream.ErrMsgNotFound, "%v, sequence %d", storage, seq)
		}
		require.NoError(t, f.JS.DeleteStream(ctx, "S"))
	}

	s := f.CreateStream(jetstream.StreamConfig{DenyDelete: true})
	f.store("s.a")
	err := s.DeleteMsg(ctx, 1)
	require.ErrorContains(t, err, "not permitted")
	assert.NotErrorIs(t, err, jetstream.ErrMsgNotFound)
}

func TestBadManagementInputSendsNothing(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	s, c := f.CreateStream(jetstream.StreamConfig{}), f.CreateConsumer(jetstream.ConsumerConfig{})
	before, err := f.JS.AccountInfo(ctx)
	require.NoError(t, err)

	for _, name := range []string{"", "a.b", "a b", "*", ">", "a/b", "a\r\nPING"} {
		for i, err := range []error{
			errOf(f.JS.CreateStream(ctx, jetstream.StreamConfig{Name: name})),
			errOf(f.JS.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: name})),
			errOf(f.JS.Stream(ctx, name)),
			f.JS.DeleteStream(ctx, name),
			errOf(f.JS.CreateConsumer(ctx, name, jetstream.ConsumerConfig{})),
			errOf(f.JS.UpdateConsumer(ctx, "S", jetstream.ConsumerConfig{Durable: name})),
			errOf(f.JS.Consumer(ctx, "S", name)),
			f.JS.DeleteConsumer(ctx, name, "C"),
			errOf(collect(f.JS.Consumers(ctx, name))),
			errOf(collect(f.JS.ConsumerNames(ctx, name))),
		} {
			assert.ErrorIs(t, err, reprise.ErrInvalidName, "call %d with %q", i, name)
		}
	}
	for _, filter := range []string{"a..b", "a b", ">.a", "s.\xff"} {
		for i, err := range []error{
			errOf(f.JS.CreateStream(ctx, jetstream.StreamConfig{Name: "T", Subjects: []string{filter}})),
			errOf(f.JS.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{FilterSubject: filter})),
			errOf(f.JS.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{FilterSubjects: []string{"s.a", filter}})),
			errOf(f.JS.StreamNameBySubject(ctx, filter)),
			errOf(collect(f.JS.Streams(ctx, &jetstream.ListOptions{Subject: filter}))),
			errOf(s.Info(ctx, &jetstream.StreamInfoOptions{Subjects: filter})),
			errOf(s.Purge(ctx, &jetstream.PurgeOptions{Subject: filter})),
			errOf(s.GetLastMsg(ctx, filter, nil)),
			errOf(s.GetNextMsg(ctx, filter, 1, nil)),
		} {
			assert.ErrorIs(t, err, reprise.ErrInvalidSubject, "call %d with %q", i, filter)
		}
	}
	for i, err := range []error{
		errOf(s.Purge(ctx, &jetstream.PurgeOptions{Before: 2, Keep: 1})),
		errOf(f.JS.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{Name: "A", Durable: "B"})),
		errOf(f.JS.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{FilterSubject: "s.a", FilterSubjects: []string{"s.b"}})),
		c.Pause(ctx, time.Time{}),
		errOf(jetstream.New(f.Conn, &jetstream.Config{Domain: "a", APIPrefix: "b"})),
		errOf(jetstream.New(f.Conn, &jetstream.Config{Timeout: -1})),
	} {
		assert.ErrorIs(t, err, jetstream.ErrInvalidConfig, "call %d", i)
	}

	after, err := f.JS.AccountInfo(ctx)
	require.NoError(t, err)
	assert.LessOrEqual(t, after.API.Total, before.API.Total+2, "only the account's info was asked for")
}

func errOf[T any](_ T, err error) error { return err }

func TestAccountInfo(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, &natstest.Config{Text: `accounts {
		A { users = [{user: a, password: a}], jetstream { max_streams: 1, max_consumers: 1, max_mem: 1MB } }
		B { users = [{user: b, password: b}] }
	}`})
	f, ctx := connectTo(t, "a:a@"+server.Addr(), nil, nil), t.Context()
	_, err := f.JS.CreateStream(ctx, jetstream.StreamConfig{Name: "T", Storage: jetstream.MemoryStorage, MaxBytes: 2 << 20})
	assert.ErrorIs(t, err, jetstream.ErrInsufficientResources)
	f.CreateStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	f.CreateConsumer(jetstream.ConsumerConfig{})
	f.store("s.a")

	account, err := f.JS.AccountInfo(ctx)
	require.NoError(t, err)
	assert.Equal(t, 1, account.Streams)
	assert.Equal(t, 1, account.Consumers)
	assert.Positive(t, account.Memory)
	assert.Zero(t, account.Storage)
	assert.EqualValues(t, 1<<20, account.Limits.MaxMemory)
	assert.ErrorIs(t, errOf(f.JS.CreateStream(ctx, jetstream.StreamConfig{Name: "T"})), jetstream.ErrMaxStreams)
	assert.ErrorIs(t, errOf(f.JS.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{})), jetstream.ErrMaxConsumers)

	without := connectTo(t, "b:b@"+server.Addr(), nil, nil)
	assert.ErrorIs(t, errOf(without.JS.AccountInfo(ctx)), jetstream.ErrNotEnabled)
}

func TestServerWithoutJetStream(t *testing.T) {
	t.Parallel()
	f := start(t, &natstest.Config{NoJetStream: true})
	_, err := f.JS.Stream(t.Context(), "S")
	assert.ErrorIs(t, err, jetstream.ErrNotEnabled)
	assert.ErrorIs(t, err, reprise.ErrNoResponders)
	assert.ErrorContains(t, err, "cannot be reached at $JS.API")
}

func TestTimeoutBoundsOnlyCallsWithoutDeadline(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	_, err := f.Conn.Subscribe("silent.>", nil)
	require.NoError(t, err)
	js, err := jetstream.New(f.Conn, &jetstream.Config{APIPrefix: "silent", Timeout: 10 * time.Millisecond})
	require.NoError(t, err)

	_, err = js.Stream(t.Context(), "S")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "silent.STREAM.INFO.S")

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = js.Stream(ctx, "S")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Error(t, ctx.Err(), "the call gave up before its own deadline")
}
