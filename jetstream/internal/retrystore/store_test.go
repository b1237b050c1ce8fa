package retrystore

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/natstest"
)

const (
	patience, tick = 30 * time.Second, 10 * time.Millisecond
	// smallLimit is a payload limit at which parts are cheap to test.
	smallLimit = 4096
)

var names = envelope.Retries{Stream: "S", Consumer: "C"}

type fixture struct {
	*Store
	t      *testing.T
	server *natstest.Server
	js     *jetstream.Client
	due    *jetstream.Consumer
}

func start(t *testing.T, maxBytes int64) *fixture {
	t.Helper()
	return startOn(t, fmt.Sprint("max_payload: ", smallLimit), maxBytes)
}

func startOn(t *testing.T, serverConfig string, maxBytes int64) *fixture {
	t.Helper()
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	server := natstest.Start(t, &natstest.Config{Text: serverConfig})
	nc, err := reprise.Connect(t.Context(), server.URL(), &reprise.Config{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = nc.Close() })
	f := &fixture{t: t, server: server}
	f.js, err = jetstream.New(nc, &jetstream.Config{Timeout: patience})
	require.NoError(t, err)
	_, err = f.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Storage: jetstream.MemoryStorage})
	require.NoError(t, err)
	f.Store, err = Open(t.Context(), f.js, names, Options{Create: true, Park: true, Keys: true, MaxBytes: maxBytes})
	require.NoError(t, err)
	f.due, err = f.OpenDue(t.Context(), new(jetstream.ConsumerConfig))
	require.NoError(t, err)
	return f
}

func record(sequence, size int) *envelope.Record {
	return &envelope.Record{Subject: "s.a", Data: make([]byte, size), Origin: envelope.Origin{Stream: "S", Consumer: "C", Sequence: uint64(sequence)}}
}

func (f *fixture) park(r *envelope.Record, delay time.Duration) {
	f.t.Helper()
	require.NoError(f.t, f.Park(f.t.Context(), r, time.Now(), delay))
}

func (f *fixture) held() int {
	f.t.Helper()
	info, err := f.Refresh(f.t.Context())
	require.NoError(f.t, err)
	return int(info.State.Msgs)
}

func (f *fixture) update(change func(*jetstream.StreamConfig)) {
	f.t.Helper()
	cfg := f.Info().Config
	change(&cfg)
	_, err := f.js.UpdateStream(f.t.Context(), cfg)
	require.NoError(f.t, err)
	f.held()
}

func (f *fixture) nextDue() *jetstream.Msg {
	f.t.Helper()
	batch, err := f.due.Fetch(f.t.Context(), 1, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(f.t, err)
	require.Len(f.t, batch, 1)
	return batch[0]
}

func TestEverySizeIsParkedAndReplacesTheEarlierRetry(t *testing.T) {
	f := start(t, 0)
	var sizes int
	for size := smallLimit; size > smallLimit/3; size -= 97 {
		f.park(record(size, size), time.Hour)
		f.park(record(size, size), 0)
		sizes++
	}
	for range sizes {
		got, err := f.Load(t.Context(), f.nextDue().Data())
		require.NoError(t, err)
		assert.Len(t, got.Data, int(got.Origin.Sequence))
	}
	assert.Eventually(t, func() bool {
		count, err := f.Count(t.Context())
		return err == nil && count == uint64(sizes)
	}, patience, tick, "neither parts nor the earlier retries count")
}

func TestPartsStayWhileARecordMayNeedThem(t *testing.T) {
	f := start(t, 0)
	ctx := t.Context()
	removeOrphans := func(age time.Duration) int {
		require.NoError(t, f.RemoveOrphans(ctx, age))
		return f.held()
	}
	f.park(record(1, smallLimit), time.Hour)
	f.park(record(1, smallLimit), time.Hour)
	assert.Equal(t, 5, removeOrphans(time.Hour), "the first set is too young to be sure")
	assert.Equal(t, 3, removeOrphans(0), "the second set is that of the retry that waits")

	f.park(record(1, smallLimit), 0)
	m := f.nextDue()
	assert.Equal(t, 5, removeOrphans(0), "either set may be that of the due message")
	require.NoError(t, m.AckConfirmed(ctx))
	assert.Eventually(t, func() bool { return removeOrphans(0) == 0 }, patience, tick)

	began := time.Now()
	require.NoError(t, f.Enqueue(ctx, record(2, smallLimit), "", nil))
	age := time.Since(began)
	time.Sleep(2 * age)
	assert.Equal(t, 3, removeOrphans(age), "they are old, but their due message waits")
	require.NoError(t, f.nextDue().AckConfirmed(ctx))
	assert.Eventually(t, func() bool { return removeOrphans(age) == 0 }, patience, tick)
}

func TestPartsStayIfTheirRecordMayHaveBeenStored(t *testing.T) {
	f := start(t, 0)
	r := record(1, smallLimit)
	unanswered, err := f.js.Conn().Subscribe("void", nil)
	require.NoError(t, err)
	require.NoError(t, f.server.Reload(t.Context(), fmt.Sprintf("max_payload: %d, mappings {%q: void}", smallLimit, names.Schedule(r.Origin))))
	ctx, giveUp := context.WithCancel(t.Context())
	go func() {
		defer giveUp()
		_, _ = unanswered.Next(ctx)
	}()
	require.ErrorIs(t, f.Park(ctx, r, time.Now(), time.Hour), context.Canceled)
	assert.Equal(t, 2, f.held())
}

func TestAnotherStreamOnTheSubjectsTakesNoRetry(t *testing.T) {
	f := start(t, 0)
	require.NoError(t, f.js.DeleteStream(t.Context(), f.Name()))
	_, err := f.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "AUDIT", Subjects: []string{names.Subjects()}})
	require.NoError(t, err)
	assert.ErrorIs(t, f.Enqueue(t.Context(), record(1, 10), "", nil), jetstream.ErrWrongStream)
}

func TestOnlyOneWorkerHasTheTurn(t *testing.T) {
	f := start(t, 0)
	claim := func(id string) bool {
		won, err := f.ClaimTurn(t.Context(), id)
		require.NoError(t, err)
		return won
	}
	assert.Equal(t, []bool{true, false, true}, []bool{claim("a"), claim("b"), claim("a")})
	assert.Equal(t, 1, f.held())
	require.NoError(t, f.EndTurn(t.Context()))
	assert.Equal(t, []bool{true, false}, []bool{claim("b"), claim("a")})

	f.clock.upper.Store(&clockBound{server: time.Now().Add(2 * TurnLength), local: time.Now()})
	assert.True(t, claim("a"), "a turn that has run out")
}

func TestOneOfManyClaimsAtOnceWins(t *testing.T) {
	f := start(t, 0)
	var winners atomic.Int64
	var all sync.WaitGroup
	for i := range 32 {
		all.Go(func() {
			if won, err := f.ClaimTurn(t.Context(), strconv.Itoa(i)); assert.NoError(t, err) && won {
				winners.Add(1)
			}
		})
	}
	all.Wait()
	assert.EqualValues(t, 1, winners.Load())
}

func TestOnlyALaterRetryIsASuccessor(t *testing.T) {
	f := start(t, 0)
	waiting, earlier := record(1, 10), record(1, 10)
	waiting.Attempts = 2
	f.park(waiting, time.Hour)
	for earlier.Attempts = range 4 {
		found, err := f.HasSuccessor(t.Context(), waiting.Origin, earlier, 10)
		require.NoError(t, err)
		assert.Equal(t, earlier.Attempts < waiting.Attempts, found, "after %d attempts", earlier.Attempts)
	}
}
