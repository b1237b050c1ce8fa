package jetstream_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestFetchReturnsAPartOfABatchWithoutAnError(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 3)
	assert.Equal(t, numbered(2), payloads(testkit.Fetch(t, f.c, 2)))
	began := time.Now()
	msgs, err := f.c.Fetch(t.Context(), 2, &jetstream.FetchOptions{MaxWait: time.Second})
	require.NoError(t, err)
	assert.Equal(t, []string{"3"}, payloads(msgs))
	assert.GreaterOrEqual(t, time.Since(began), time.Second)

	msgs, err = f.c.Fetch(t.Context(), 2, &jetstream.FetchOptions{MaxWait: time.Nanosecond})
	require.NoError(t, err)
	assert.Nil(t, msgs)
}

func TestFetchRefusesBadInput(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 1)
	ctx := t.Context()
	assert.ErrorIs(t, errOf(f.c.Fetch(ctx, 0, nil)), jetstream.ErrInvalidConfig)
	for _, o := range []jetstream.FetchOptions{
		{MaxWait: -1},
		{MaxBytes: -1},
		{Priority: jetstream.Priority{Group: `a"b`}},
		{Priority: jetstream.Priority{Level: 1}},
		{Priority: jetstream.Priority{Group: "none_here"}},
	} {
		assert.ErrorIs(t, errOf(f.c.Fetch(ctx, 1, &o)), jetstream.ErrInvalidConfig, "%+v", o)
	}
	assert.ErrorIs(t, f.c.Consume(ctx, nil, nil), jetstream.ErrInvalidConfig)
	assert.ErrorIs(t, errOf(collect(f.c.Messages(ctx, &jetstream.PullOptions{MaxMessages: -1}))), jetstream.ErrInvalidConfig)
	assert.ErrorIs(t, errOf(f.c.Subscribe(nil)), jetstream.ErrPullConsumer)
	push := f.CreateConsumer(jetstream.ConsumerConfig{Durable: "P", DeliverSubject: "deliver"})
	assert.ErrorIs(t, errOf(push.Fetch(ctx, 1, nil)), jetstream.ErrPushConsumer)
	assert.ErrorIs(t, errOf(push.Subscribe(&jetstream.PushOptions{Subject: "a b"})), reprise.ErrInvalidSubject)
	assert.Empty(t, f.pulls())
}

func TestFetchTakesTheLargestArguments(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 2)
	ctx, _ := bounded(t)
	msgs, err := f.c.Fetch(ctx, math.MaxInt, &jetstream.FetchOptions{MaxWait: math.MaxInt64, MaxBytes: math.MaxInt, Eager: true})
	require.NoError(t, err)
	assert.Equal(t, numbered(2), payloads(msgs))

	f.fill(1)
	huge := &jetstream.PullOptions{MaxMessages: math.MaxInt, Expiry: math.MaxInt64, Heartbeat: math.MaxInt64}
	assert.EqualValues(t, 3, nextMsg(t, receiverOf(t, f.c, huge)).Metadata().StreamSeq)
}

func TestFetchWhoseContextEndsStrandsNothing(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 2)
	ctx, cancel := bounded(t)
	var msgs []*jetstream.Msg
	fetched := meanwhile(t, func() (err error) {
		msgs, err = f.c.Fetch(ctx, 5, &jetstream.FetchOptions{MaxWait: time.Hour})
		return err
	})
	awaitState(t, f.c, func(info *jetstream.ConsumerInfo) bool { return info.NumAckPending == 2 })
	cancel()
	require.NoError(t, fetched())
	assert.Equal(t, numbered(2), payloads(msgs))
	assert.ErrorIs(t, errOf(f.c.Fetch(ctx, 1, nil)), context.Canceled)

	short, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	assert.ErrorIs(t, errOf(f.c.Fetch(short, 1, nil)), context.DeadlineExceeded)
	f.fill(1)
	assert.EqualValues(t, 1, fetchOne(t, f.other()).Metadata().NumDelivered, "no dead pull took it")
}

func TestFetchesCancelledInTheFlowLoseNothing(t *testing.T) {
	t.Parallel()
	const n, cancelled = 300, 100
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, n)
	ctx, _ := bounded(t)
	seen := map[string]bool{}
	for round := 0; len(seen) < n; round++ {
		require.NoError(t, ctx.Err(), "%d of %d arrived", len(seen), n)
		brief, cancel := context.WithCancel(ctx)
		if round < cancelled { // On a busy machine these may all end before the server has served them.
			time.AfterFunc(time.Duration(round%20)*50*time.Microsecond, cancel)
		}
		msgs, err := f.c.Fetch(brief, min(7, n-len(seen)), nil)
		if cancel(); err != nil {
			require.ErrorIs(t, err, context.Canceled, "%d of %d arrived", len(seen), n)
		}
		for _, m := range msgs {
			seen[string(m.Data())] = true
		}
	}
}

func TestEagerAndNoWaitFetches(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{MaxAckPending: 3}, 0)
	ctx, _ := bounded(t)
	noWait := &jetstream.FetchOptions{NoWait: true, MaxWait: time.Hour}
	msgs, err := f.c.Fetch(ctx, 10, noWait)
	require.NoError(t, err)
	assert.Nil(t, msgs)

	eager := meanwhile(t, func() (err error) {
		msgs, err = f.c.Fetch(ctx, 10, &jetstream.FetchOptions{Eager: true, MaxWait: time.Hour})
		return err
	})
	awaitPulls(t, f.c, 1)
	f.fill(1)
	require.NoError(t, eager())
	assert.Len(t, msgs, 1)

	f.fill(5)
	// On a busy machine a no-wait pull can expire before it is served.
	for got := 0; got < 2; got += len(msgs) {
		msgs, err = f.c.Fetch(ctx, 10, noWait)
		require.NoError(t, err)
	}
	msgs, err = f.c.Fetch(ctx, 10, noWait)
	require.NoError(t, err)
	assert.Nil(t, msgs, "MaxAckPending is full")
	assert.NoError(t, ctx.Err())
}

func TestFetchBeyondMaxWaitingReturns(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{MaxWaiting: 1}, 0)
	holder := receiverOf(t, f.other(), &jetstream.PullOptions{MaxMessages: 1})
	awaitPulls(t, f.c, 1)
	assert.ErrorIs(t, errOf(f.c.Fetch(t.Context(), 1, nil)), jetstream.ErrMaxWaiting)

	// A pull with heartbeats is dropped without a word, unless the server is old, and is asked again.
	r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: 1, Heartbeat: 50 * time.Millisecond})
	testkit.Await(t, "a report", func() bool { return f.reported(jetstream.ErrNoHeartbeat)+f.reported(jetstream.ErrMaxWaiting) > 0 })
	holder.Close()
	f.fill(1)
	assert.Equal(t, "1", string(nextMsg(t, r).Data()))
}

func (f *streamEnv) storeSized(sizes ...int) {
	f.T.Helper()
	for _, size := range sizes {
		f.storeMsg(&msg.Msg{Subject: "s.a", Data: make([]byte, size)})
	}
}

func TestByteLimits(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	f.storeSized(1000, 1000, 1000, 1000, 2000, 1000, 2000, 5000)
	ctx, _ := bounded(t)
	msgs, err := f.c.Fetch(ctx, 10, &jetstream.FetchOptions{MaxBytes: 2500, MaxWait: time.Hour})
	require.NoError(t, err)
	assert.Len(t, msgs, 2)

	msgs, err = collect(f.c.Messages(ctx, &jetstream.PullOptions{MaxMessages: 10, MaxBytes: 2500}))
	assert.ErrorIs(t, err, jetstream.ErrExceedsMaxBytes)
	assert.Len(t, msgs, 5)
	for _, p := range f.pulls() {
		assert.Positive(t, p.MaxBytes)
		assert.LessOrEqual(t, p.MaxBytes, 2500)
	}
	assert.ErrorIs(t, errOf(f.c.Fetch(ctx, 10, &jetstream.FetchOptions{MaxBytes: 2500})), jetstream.ErrExceedsMaxBytes)
	assert.Len(t, fetchOne(t, f.c).Data(), 5000)
}

func TestPullsKeepToTheLimitsOfTheConsumer(t *testing.T) {
	t.Parallel()
	limited := jetstream.ConsumerConfig{Durable: "C", MaxRequestBatch: 9, MaxRequestExpires: 100 * time.Millisecond, MaxRequestMaxBytes: 2000}
	for name, known := range map[string]bool{"known to the handle": true, "learned from refusals": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, jetstream.ConsumerConfig{}, 40)
			updated, err := f.JS.UpdateConsumer(t.Context(), "S", limited)
			require.NoError(t, err)
			if known {
				f.c = updated
			}
			assert.Equal(t, numbered(20), payloads(testkit.Fetch(t, f.c, 20)))
			r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: 100})
			for _, body := range numbered(40)[20:] {
				require.Equal(t, body, string(nextMsg(t, r).Data()))
			}
			expectNoNext(t, r)
			f.storeSized(3000, 1)
			assert.Len(t, nextMsg(t, r).Data(), 3000, "without MaxBytes any message passes")
			assert.Len(t, nextMsg(t, r).Data(), 1)
			assert.Equal(t, !known, slices.ContainsFunc(f.pulls(), func(p pullRequest) bool {
				return p.Batch > 9 || p.Expires > limited.MaxRequestExpires || p.MaxBytes > 2000
			}))
		})
	}
}

func TestFetchFromManyGoroutines(t *testing.T) {
	t.Parallel()
	const goroutines, rounds = 8, 10
	const n = rounds * goroutines * (goroutines + 1) / 2
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, n)
	var got [goroutines][]string
	var wg sync.WaitGroup
	for i := range goroutines {
		wg.Go(func() {
			for range rounds {
				msgs, err := f.c.Fetch(t.Context(), i+1, &jetstream.FetchOptions{MaxWait: patience})
				assert.NoError(t, err)
				assert.Len(t, msgs, i+1)
				got[i] = append(got[i], payloads(msgs)...)
			}
		})
	}
	wg.Wait()
	assert.ElementsMatch(t, numbered(n), slices.Concat(got[:]...))
	assert.LessOrEqual(t, f.count("SUB"), 1+goroutines)
}

func TestFetchesShareAnInboxAndLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	const n = 1000
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, n)
	stats := func() natstest.Stats {
		s, err := f.Server.Stats(t.Context())
		require.NoError(t, err)
		return s
	}
	before := stats()
	client := connectTo(t, f.proxy.URL(), nil, nil)
	c, subscribed := client.OpenConsumer(), f.count("SUB")
	for range n {
		require.NoError(t, fetchOne(t, c).Ack())
	}
	expectNoDelivery(t, c)
	assert.Equal(t, subscribed+1, f.count("SUB"))
	require.NoError(t, client.Conn.Close())
	testkit.Await(t, "the client to be gone", func() bool {
		after := stats()
		return after.Clients == before.Clients && after.Subscriptions == before.Subscriptions
	})
	assert.Zero(t, stats().SlowConsumers)
}

func TestStoredMessageThatLooksLikeAStatusIsDelivered(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	f.storeMsg(&msg.Msg{Subject: "s.a", Header: msg.ParseHeader("NATS/1.0 409 Consumer Deleted\r\n\r\n")})
	assert.EqualValues(t, 1, fetchOne(t, f.c).Metadata().StreamSeq)
}
