package jetstream_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestSlowCallbackGetsEachMessageOnce(t *testing.T) {
	t.Parallel()
	const n = 20
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Second}, n)
	ctx, cancel := bounded(t)
	var got []string
	require.NoError(t, f.c.Consume(ctx, func(m *jetstream.Msg) {
		time.Sleep(300 * time.Millisecond) // Together, the callbacks take several leases.
		assert.NoError(t, m.Ack())
		if got = append(got, string(m.Data())); len(got) == n {
			cancel()
		}
	}, nil))
	assert.Equal(t, numbered(n), got)
	expectNoDelivery(t, f.c)
}

func TestHandlerThatTurnsSlowWithAFullPrefetch(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		maxDeliver, maxMessages int
		handedBack              bool
	}{
		"a guessed prefetch goes back":      {handedBack: true},
		"but not where deliveries are few":  {maxDeliver: 1},
		"and not one that the caller chose": {maxMessages: 50},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const n, lease = 400, 1500 * time.Millisecond
			f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: lease, MaxDeliver: row.maxDeliver}, n)
			ctx, cancel := bounded(t)
			var got []string
			require.NoError(t, f.c.Consume(ctx, func(m *jetstream.Msg) {
				assert.NoError(t, m.Ack())
				switch got = append(got, string(m.Data())); len(got) {
				case n / 2:
					time.Sleep(lease * 3 / 2) // The buffered messages would outlast their leases.
				case n:
					cancel()
				}
			}, &jetstream.PullOptions{MaxMessages: row.maxMessages}))
			assert.ElementsMatch(t, numbered(n), got)
			assert.Contains(t, f.acks(), "+WPI")
			assert.Equal(t, row.handedBack, slices.Contains(f.acks(), "-NAK"))
			awaitAllAcked(t, f.c)
		})
	}
}

func TestRequestedAndBufferedStayWithinTheLimit(t *testing.T) {
	t.Parallel()
	const n, limit = 100, 10
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, n)
	r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: limit})
	for taken, body := range numbered(n) {
		require.Equal(t, body, string(nextMsg(t, r).Data()))
		info, err := f.c.Info(t.Context())
		require.NoError(t, err)
		require.LessOrEqual(t, info.NumAckPending, taken+1+limit)
	}
}

func TestReceiverAsksOnlyForWhatIsWaitedFor(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 20)
	r := receiverOf(t, f.c, nil)
	assert.ErrorIs(t, errOf(r.NextBatch(t.Context(), nil)), jetstream.ErrInvalidConfig)
	nextMsg(t, r)
	require.NoError(t, f.Conn.Flush(t.Context()))
	require.Len(t, f.pulls(), 1)
	assert.Equal(t, 1, f.pulls()[0].Batch)

	r.SetPrefetch(5)
	require.NoError(t, f.Conn.Flush(t.Context()))
	require.Len(t, f.pulls(), 2)
	awaitState(t, f.c, func(info *jetstream.ConsumerInfo) bool { return info.NumAckPending == 6 })
	rest := r.StopPulling()
	assert.Equal(t, numbered(6)[1:], payloads(rest))
	assert.Empty(t, f.acks())
	assert.ErrorIs(t, errOf(r.Next(t.Context())), jetstream.ErrReceiverClosed)
}

func TestReceiverServesManyGoroutines(t *testing.T) {
	t.Parallel()
	const goroutines, each = 8, 10 // With a limit of 1, each message is a round trip.
	for _, maxMessages := range []int{0, 1, 50} {
		f := startFlow(t, nil, jetstream.ConsumerConfig{}, goroutines*each)
		r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: maxMessages})
		ctx, _ := bounded(t)
		var got [goroutines][each]*jetstream.Msg
		var wg sync.WaitGroup
		for i := range goroutines {
			wg.Go(func() {
				for rest := got[i][:]; len(rest) > 0; {
					n, err := r.NextBatch(ctx, rest[:min(i+1, len(rest))])
					if rest = rest[n:]; !assert.NoError(t, err) {
						return
					}
				}
			})
		}
		wg.Wait()
		require.False(t, t.Failed())
		var all []string
		for i := range got {
			all = append(all, payloads(got[i][:])...)
		}
		assert.ElementsMatch(t, numbered(goroutines*each), all)
	}
}

// awaitDelivered waits until the server has sent n messages, and the client has read them.
func (f *flow) awaitDelivered(n uint64) {
	f.T.Helper()
	awaitState(f.T, f.c, func(info *jetstream.ConsumerInfo) bool { return info.Delivered.Stream == n })
}

func TestLoopThatStopsHandsBackItsBuffer(t *testing.T) {
	t.Parallel()
	const n = 10
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, n)
	for m, err := range f.c.Messages(t.Context(), &jetstream.PullOptions{MaxMessages: n}) {
		require.NoError(t, err)
		f.awaitDelivered(n)
		require.NoError(t, m.Ack())
		break
	}
	assert.ElementsMatch(t, numbered(n)[1:], payloads(testkit.Fetch(t, f.other(), n-1)))
}

func TestStopHandlesWhatWouldNotComeBack(t *testing.T) {
	t.Parallel()
	const n = 10
	for name, row := range map[string]struct {
		cfg     jetstream.ConsumerConfig
		handled int
	}{
		"deliveries to spare": {jetstream.ConsumerConfig{MaxDeliver: 2}, 1},
		"at MaxDeliver":       {jetstream.ConsumerConfig{MaxDeliver: 1}, n},
		"AckNone":             {jetstream.ConsumerConfig{AckPolicy: jetstream.AckNone}, n},
		"push with AckNone":   {jetstream.ConsumerConfig{AckPolicy: jetstream.AckNone, DeliverSubject: "deliver"}, n},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, row.cfg, n)
			r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: n})
			f.awaitDelivered(n)
			ctx, cancel := bounded(t)
			var got []string
			require.NoError(t, r.Consume(ctx, func(m *jetstream.Msg) {
				got = append(got, string(m.Data()))
				cancel()
			}))
			assert.Equal(t, numbered(row.handled), got)
			assert.Len(t, f.acks(), n-row.handled)
		})
	}
}

func TestDrainFinishesTheBuffer(t *testing.T) {
	t.Parallel()
	const n = 10
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, n)
	r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: n})
	f.awaitDelivered(n)
	drained := meanwhile(t, func() error { return f.Conn.Drain(t.Context()) })
	require.NoError(t, r.Consume(t.Context(), func(m *jetstream.Msg) { assert.NoError(t, m.Ack()) }))
	require.NoError(t, drained())
	assert.Equal(t, slices.Repeat([]string{"+ACK"}, n), f.proxy.AckBodies())
}
