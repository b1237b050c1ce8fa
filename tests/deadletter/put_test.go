package deadletter_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// steering is a header of which each field would act on a stream that saw it.
var steering = header("Nats-Msg-Id", "one", "Nats-Expected-Stream", "S", "Nats-Expected-Last-Sequence", "99",
	"Nats-TTL", "1s", "Nats-Rollup", "all", "Nats-Schedule", "@every 1s", "Nats-Schedule-Target", "s.b", "Tag", "a", "Tag", "b")

func TestALetterKeepsTheMessageAndItsHistory(t *testing.T) {
	t.Parallel()
	for name, replicas := range map[string]int{"one replica": 1, "three replicas": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var url string
			if replicas == 1 {
				url = natstest.Start(t, nil).URL()
			} else {
				url = natstest.StartCluster(t, nil).URL()
			}
			f := setUp(t, url, jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy, Replicas: replicas}, nil)
			began := time.Now()
			original := &msg.Msg{Subject: "s.a", Header: header("Nats-Msg-Id", "1", "Nats-Expected-Stream", "S"), Data: []byte("a\r\n\x00")}
			failure := deadletter.Failure{Err: errors.New("503"), Attempts: 4, Replays: 2, FirstFailed: time.Unix(5, 6)}
			m := f.kill(original, failure)
			assert.False(t, m.Acked())

			var racers sync.WaitGroup
			for range 4 {
				racers.Go(func() { assert.NoError(t, f.q.Put(t.Context(), m, failure)) })
			}
			racers.Wait()
			require.NoError(t, m.TermConfirmed(t.Context(), ""))
			testkit.Await(t, "an empty source", func() bool { return f.Messages("S") == 0 })

			got := f.only()
			assert.WithinRange(t, got.LastFailed, began, time.Now())
			assert.WithinRange(t, got.Stored, began, time.Now())
			assert.Equal(t, &deadletter.Letter{
				ID: got.ID, Stored: got.Stored, Subject: "s.a", Header: m.Header(), Data: original.Data,
				Stream: "S", Consumer: "C", StreamSeq: 1, Published: m.Metadata().Timestamp,
				Attempts: 4, Replays: 2, FirstFailed: time.Unix(5, 6), LastFailed: got.LastFailed, Error: "503",
				History: []deadletter.Attempt{{N: 4, Failed: got.LastFailed, Error: "503"}},
			}, got)
			assert.Equal(t, "1", got.Header.Get("Nats-Msg-Id"))
			assert.Equal(t, replicas, f.StreamInfo(f.q.Name()).Config.Replicas)
		})
	}
}

func TestTheOriginalHeaderActsOnNoStreamOfOurs(t *testing.T) {
	t.Parallel()
	f := start(t)
	due := f.retryStream(retries)
	for range 2 {
		f.publish(&msg.Msg{Subject: "s.a"})
		m := f.next(f.c)
		require.NoError(t, f.q.Put(t.Context(), m.With(&msg.Msg{Subject: "s.a", Header: steering}, m.Metadata()), failed))
	}
	require.Equal(t, 2, f.replay(nil, unlimited))
	for range 2 {
		m, _ := f.nextDue(due)
		assert.Equal(t, steering, m.Header())
	}
}

func TestOneLetterForEachMessageAndConsumer(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), start(t)
	cfg := f.StreamInfo(f.q.Name()).Config
	cfg.Duplicates = 100 * time.Millisecond
	_, err := f.JS.UpdateStream(ctx, cfg)
	require.NoError(t, err)

	// The holder dies between the letter and the TERM, and the next comes long after.
	require.NoError(t, f.kill(&msg.Msg{Subject: "s.a"}, failed).Nak())
	time.Sleep(2 * cfg.Duplicates)
	require.NoError(t, f.q.Put(ctx, f.next(f.c), deadletter.Failure{}))
	assert.Equal(t, 2, f.only().Attempts, "the delivery count stands in for Attempts")

	require.NoError(t, f.q.Put(ctx, f.next(f.consumer("D")), failed))
	require.Len(t, f.list(nil), 2)

	require.NoError(t, f.JS.DeleteStream(ctx, "S"))
	again := setUp(t, f.Server.URL(), jetstream.StreamConfig{}, nil)
	require.EqualValues(t, 1, again.kill(&msg.Msg{Subject: "s.a"}, failed).Metadata().StreamSeq)
	assert.Len(t, f.list(nil), 3, "a new stream's first message is another message")
}

func TestPutFailsUnlessTheLetterIsStored(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), start(t)
	f.publish(&msg.Msg{Subject: "s.a"})
	m := f.next(f.c)

	assert.ErrorIs(t, f.q.Put(ctx, m.With(m.Clone(), msg.Metadata{Stream: "OTHER", Consumer: "C"}), failed), jetstream.ErrInvalidConfig)
	assert.ErrorIs(t, f.q.Put(ctx, new(jetstream.Msg), failed), jetstream.ErrInvalidConfig)

	mustExist, err := deadletter.Open(ctx, f.JS, "S", &deadletter.Config{MustExist: true})
	require.NoError(t, err)
	require.NoError(t, f.JS.DeleteStream(ctx, f.q.Name()))
	assert.ErrorIs(t, mustExist.Put(ctx, m, failed), jetstream.ErrNoStreamResponse)
	require.NoError(t, f.q.Put(ctx, m, failed), "any other queue makes its stream anew")

	f.Server.Stop()
	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	require.Error(t, f.q.Put(brief, m, failed))
	require.NoError(t, f.Server.Restart(ctx))
	testkit.Await(t, "the letter to be stored", func() bool { return f.q.Put(ctx, m, failed) == nil })
	assert.Equal(t, "it failed", f.only().Error)
}

func TestAFullQueueRefusesAndDropsNothing(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, &natstest.Config{Text: "max_payload: 4096"})
	f := setUp(t, server.URL(), jetstream.StreamConfig{}, &deadletter.Config{MaxBytes: smallLimit})
	f.killN(1)
	f.publish(ofSize(smallLimit))
	assert.ErrorContains(t, f.q.Put(t.Context(), f.next(f.c), failed), "maximum bytes")
	assert.Equal(t, []string{"1"}, bodies(f.list(nil)))
	assert.Equal(t, 1, f.Messages(f.q.Name()), "the part that did fit is taken back")
}

func TestAnErrorIsStoredAsBoundedText(t *testing.T) {
	t.Parallel()
	const lines = "bad\r\nNats-Rollup: all\r\n\r\nPUB s.x 0\r\n\r\n"
	f := start(t)
	for _, err := range []error{errors.New(lines), errors.New(strings.Repeat("x", 1<<20)), (*fs.PathError)(nil)} {
		f.kill(&msg.Msg{Subject: "s.a"}, deadletter.Failure{Err: err})
	}
	all := f.list(nil)
	require.Len(t, all, 3)
	assert.Equal(t, lines, all[0].Error)
	assert.Empty(t, all[0].Header.String())
	assert.Equal(t, strings.Repeat("x", 4096), all[1].Error)
	assert.Equal(t, "<nil>", all[2].Error)
	assert.Equal(t, 3, f.Messages("S"))

	tight := startLimited(t, 2048)
	tight.kill(&msg.Msg{Subject: "s.a"}, deadletter.Failure{Err: errors.New(strings.Repeat("\x00", 1<<20))})
	assert.NotEmpty(t, tight.only().Error, "the text shrinks to fit a small payload limit")
}
