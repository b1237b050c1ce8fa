package jetstream_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func (f *streamEnv) publishAsync(body string, o *jetstream.PublishOptions) *jetstream.PubFuture {
	f.T.Helper()
	future, err := f.JS.PublishAsync(f.T.Context(), "s.a", []byte(body), o)
	require.NoError(f.T, err)
	return future
}

func TestEachAsyncPublishHasItsOwnResult(t *testing.T) {
	t.Parallel()
	const goroutines, each = 4, 200
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	client := connectTo(t, f.Server.URL(), nil, &jetstream.Config{MaxAsyncPending: 16})
	var futures [goroutines][each]*jetstream.PubFuture
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			var reused []byte
			for i := range each {
				var o jetstream.PublishOptions
				if i%50 == 0 {
					o.ExpectStream = "OTHER"
				}
				reused = fmt.Appendf(reused[:0], "%d-%d", g, i)
				var err error
				futures[g][i], err = client.JS.PublishAsync(t.Context(), "s.a", reused, &o)
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	err := client.JS.WaitPublished(t.Context())
	assert.ErrorIs(t, err, jetstream.ErrWrongStream)
	assert.ErrorContains(t, err, "16 in all")
	assert.NoError(t, client.JS.WaitPublished(t.Context()), "failures are told once")

	stored := payloads(testkit.Fetch(t, f.c, goroutines*each-16))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for g := range goroutines {
		var last uint64
		for i, future := range futures[g] {
			<-future.Done()
			got, err := future.Wait(ended)
			if i%50 == 0 {
				require.ErrorIs(t, err, jetstream.ErrWrongStream)
				continue
			}
			require.NoError(t, err)
			require.Equal(t, fmt.Sprintf("%d-%d", g, i), stored[got.Sequence-1])
			require.Greater(t, got.Sequence, last)
			last = got.Sequence
		}
	}
}

func TestAsyncPublishWaitsForRoomInItsWindow(t *testing.T) {
	t.Parallel()
	for _, window := range []int{1, 5} {
		f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
		client := connectTo(t, f.proxy.URL(), nil, &jetstream.Config{MaxAsyncPending: window})
		f.proxy.Stall()
		var last *jetstream.PubFuture
		for _, body := range numbered(window) {
			last = client.publishAsync(body, nil)
		}
		brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		assert.ErrorIs(t, errOf(client.JS.PublishAsync(brief, "s.a", []byte("refused"), nil)), context.DeadlineExceeded)
		assert.ErrorIs(t, client.JS.WaitPublished(brief), context.DeadlineExceeded)
		assert.ErrorIs(t, errOf(last.Wait(brief)), context.DeadlineExceeded)
		cancel()

		waiting := meanwhile(t, func() error {
			return errOf(client.JS.PublishAsync(t.Context(), "s.a", []byte(strconv.Itoa(window+1)), nil))
		})
		f.proxy.Resume()
		require.NoError(t, waiting())
		require.NoError(t, client.JS.WaitPublished(t.Context()))
		assert.Equal(t, numbered(window+1), payloads(testkit.Fetch(t, f.c, window+1)))
	}
}

func TestAsyncWindowHoldsSixteenMebibytes(t *testing.T) {
	t.Parallel()
	const size, fit = 512 << 10, 32
	f := start(t, nil)
	stream := f.CreateStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	relay := testkit.NewRelay(t, f.Server.URL())
	client := connectTo(t, relay.URL(), &reprise.Config{WriteBuffer: 4 * fit * size, WriteTimeout: patience}, nil)
	body := make([]byte, size)
	relay.Stall()
	for range fit {
		require.NoError(t, errOf(client.JS.PublishAsync(t.Context(), "s.a", body, nil)))
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := errOf(client.JS.PublishAsync(brief, "s.a", nil, nil))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "32 async publishes await their ack")

	waiting := meanwhile(t, func() error { return errOf(client.JS.PublishAsync(t.Context(), "s.a", body, nil)) })
	relay.Resume()
	require.NoError(t, waiting())
	require.NoError(t, client.JS.WaitPublished(t.Context()))
	info, err := stream.Info(t.Context(), nil)
	require.NoError(t, err)
	assert.EqualValues(t, fit+1, info.State.Msgs)
}

func TestAsyncPublishesAcrossAReconnect(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	f.proxy.Stall()
	open := f.publishAsync("1", &jetstream.PublishOptions{ID: "1"})
	f.proxy.Refuse()
	f.proxy.Cut()
	assert.ErrorIs(t, errOf(open.Wait(t.Context())), reprise.ErrDisconnected)

	f.publishAsync("1", &jetstream.PublishOptions{ID: "1"})
	offline := f.publishAsync("2", nil)
	f.proxy.Resume()
	stored, err := offline.Wait(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 2, stored.Sequence)
	assert.ErrorContains(t, f.JS.WaitPublished(t.Context()), "1 in all")
	assert.Equal(t, numbered(2), payloads(testkit.Fetch(t, f.c, 2)))
}

func TestCloseEndsEveryFuture(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	client := connectTo(t, f.Server.URL(), nil, &jetstream.Config{MaxAsyncPending: 2, RetryAsync: true, PublishRetries: 1 << 20, PublishRetryWait: tick})
	require.NoError(t, errOf(client.Conn.Subscribe("mute", nil)))
	unanswered, err := client.JS.PublishAsync(t.Context(), "mute", nil, nil)
	require.NoError(t, err)
	retried := client.publishAsync("no stream", nil)
	waiting := meanwhile(t, func() error { return errOf(client.JS.PublishAsync(t.Context(), "mute", nil, nil)) })
	require.NoError(t, client.Conn.Close())
	assert.ErrorIs(t, errOf(unanswered.Wait(t.Context())), reprise.ErrClosed)
	assert.ErrorIs(t, errOf(retried.Wait(t.Context())), reprise.ErrClosed)
	assert.ErrorIs(t, waiting(), reprise.ErrClosed)
}
