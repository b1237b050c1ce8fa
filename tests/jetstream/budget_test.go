package jetstream_test

import (
	"context"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// storeLarge puts n messages of 900 kB on subjects of their own.
func (f *streamEnv) storeLarge(n int) {
	f.T.Helper()
	body := make([]byte, 900_000)
	for i := range n {
		require.NoError(f.T, errOf(f.JS.Publish(f.T.Context(), fmt.Sprint("s.", i), body, nil)))
	}
}

// take receives n messages in some way, and returns how many it got.
type take func(ctx context.Context, c *jetstream.Consumer, n int) (int, error)

func takeByLoop(o *jetstream.PullOptions) take {
	return func(ctx context.Context, c *jetstream.Consumer, n int) (got int, err error) {
		for _, err := range c.Messages(ctx, o) {
			if got++; err != nil || got == n {
				return got, err
			}
		}
		return got, ctx.Err()
	}
}

func takeByFetch(o jetstream.FetchOptions) take {
	return func(ctx context.Context, c *jetstream.Consumer, n int) (int, error) {
		o := o
		o.MaxWait = patience
		batch, err := c.Fetch(ctx, n, &o)
		return len(batch), err
	}
}

// These tests move much data, so they do not run beside the others.
func TestPullsNeverAskForMoreThanTheServerBuffers(t *testing.T) {
	server := natstest.Start(t, nil)
	admin := connectTo(t, server.URL(), nil, nil)
	admin.CreateStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	admin.storeLarge(90)
	ordered := func(ctx context.Context, c *jetstream.Consumer, n int) (got int, err error) {
		reader, err := c.Client().OrderedConsumer(ctx, "S", nil)
		if err != nil {
			return 0, err
		}
		defer reader.Close()
		for ; got < n && err == nil; got++ {
			_, err = reader.Next(ctx)
		}
		return got, err
	}
	for name, row := range map[string]struct {
		consumers, each int
		take            take
	}{
		"one Fetch":              {1, 90, takeByFetch(jetstream.FetchOptions{})},
		"a Fetch with MaxBytes":  {1, 90, takeByFetch(jetstream.FetchOptions{MaxBytes: math.MaxInt})},
		"many small Fetches":     {90, 1, takeByFetch(jetstream.FetchOptions{})},
		"loops with MaxMessages": {9, 10, takeByLoop(&jetstream.PullOptions{MaxMessages: 10})},
		"a loop with MaxBytes":   {1, 90, takeByLoop(&jetstream.PullOptions{MaxMessages: 100, MaxBytes: math.MaxInt})},
		"ordered consumers":      {6, 15, ordered},
	} {
		t.Run(name, func(t *testing.T) {
			relay := testkit.NewRelay(t, server.URL())
			f := connectTo(t, relay.URL(), nil, nil)
			var consumers []*jetstream.Consumer
			for i := range row.consumers {
				consumers = append(consumers, f.CreateConsumer(jetstream.ConsumerConfig{Name: fmt.Sprint(reprise.NewID(), i), AckWait: time.Hour, MemoryStorage: true}))
			}
			relay.Slow(20 * time.Millisecond) // The server's buffer fills with all that is asked for.
			time.AfterFunc(time.Second, relay.Resume)
			ctx, _ := bounded(t)
			var wg sync.WaitGroup
			for _, c := range consumers {
				wg.Go(func() {
					got, err := row.take(ctx, c, row.each)
					assert.NoError(t, err)
					assert.Equal(t, row.each, got)
				})
			}
			wg.Wait()
			assert.Equal(t, 1, relay.Attempts(), "the server has dropped the link")
		})
	}
}

func TestIdlePullsHoldUpNoLargeMessage(t *testing.T) {
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	idle := f.CreateConsumer(jetstream.ConsumerConfig{Durable: "idle", FilterSubject: "s.idle"})
	for range 300 {
		receiverOf(t, idle, &jetstream.PullOptions{MaxMessages: 1000, Expiry: time.Hour})
	}
	busy := receiverOf(t, f.CreateConsumer(jetstream.ConsumerConfig{}), &jetstream.PullOptions{MaxMessages: 10, Expiry: time.Hour})
	awaitPulls(t, idle, 300)
	f.storeLarge(3)
	for seq := range uint64(3) {
		assert.Equal(t, seq+1, nextMsg(t, busy).Metadata().StreamSeq)
	}
}

func TestFetchFromAClusterHasNoMoreThanWasAskedFor(t *testing.T) {
	t.Parallel()
	f := connectTo(t, natstest.StartCluster(t, nil).URL(), nil, nil)
	f.CreateStream(jetstream.StreamConfig{Replicas: 3})
	f.storeN("s.a", 1)
	f.fill(199)
	c := f.CreateConsumer(jetstream.ConsumerConfig{AckWait: time.Hour})
	for range 3 {
		testkit.Fetch(t, c, 50) // The status that ends the pull comes before its messages.
	}
	// A replicated consumer's info can lag behind its deliveries, so the next one is asked instead.
	next := fetchOne(t, c).Metadata()
	assert.EqualValues(t, 151, next.ConsumerSeq)
	assert.EqualValues(t, 151, next.StreamSeq)
}

func TestByteLimitsSkipNoInitialMessageOfLastPerSubject(t *testing.T) {
	const n = 25
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{Storage: jetstream.MemoryStorage})
	f.storeN("s.0", 2)
	f.storeLarge(n)
	cfg := jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverLastPerSubject, FilterSubject: "s.>", AckWait: time.Hour}
	for name, way := range map[string]take{
		"Fetch":    takeByFetch(jetstream.FetchOptions{}),
		"loop":     takeByLoop(&jetstream.PullOptions{MaxMessages: 100}),
		"MaxBytes": takeByLoop(&jetstream.PullOptions{MaxMessages: 100, MaxBytes: 2 << 20}),
	} {
		ctx, _ := bounded(t)
		cfg.Durable = name
		got, err := way(ctx, f.CreateConsumer(cfg), n)
		require.NoError(t, err, name)
		assert.Equal(t, n, got, name)
	}

	handle := f.CreateConsumer(jetstream.ConsumerConfig{Durable: "replaced"})
	require.NoError(t, f.JS.DeleteConsumer(t.Context(), "S", "replaced"))
	cfg.Durable = "replaced"
	f.CreateConsumer(cfg)
	require.NoError(t, errOf(handle.Info(t.Context())))
	batch, err := handle.Fetch(t.Context(), n, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(t, err)
	assert.Len(t, batch, n, "through a handle on the consumer that it replaced")

	reader, err := f.JS.OrderedConsumer(t.Context(), "S", &jetstream.OrderedOptions{DeliverPolicy: jetstream.DeliverLastPerSubject})
	require.NoError(t, err)
	defer reader.Close()
	for i := range n {
		m, err := reader.NextInitial(t.Context())
		require.NoError(t, err)
		require.NotNil(t, m)
		require.Equal(t, fmt.Sprint("s.", i), m.Subject())
	}
}
