package jetstream_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// delayOf returns the delay in the body of a NAK.
func delayOf(t *testing.T, body string) time.Duration {
	t.Helper()
	var nak struct{ Delay time.Duration }
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(body, "-NAK")), &nak), body)
	return nak.Delay
}

// neverBursts holds a delayed NAK for longer than any test, on a consumer with longLease.
var neverBursts = &reprise.Config{NakPacing: 100 * 365 * 24 * time.Hour}

// longLease and longDelay outlast the period of neverBursts.
const longLease, longDelay = 110 * 365 * 24 * time.Hour, 120 * 365 * 24 * time.Hour

func TestRetriesComeBackWhileDelayedNaksFlow(t *testing.T) {
	t.Parallel()
	const n, delay = 600, 100 * time.Millisecond
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, n)
	msgs := testkit.Fetch(t, f.c, n)

	var asked [n]atomic.Pointer[time.Time]
	var back atomic.Int32
	ctx, cancel := bounded(t)
	consumed := meanwhile(t, func() error {
		return f.c.Consume(ctx, func(m *jetstream.Msg) {
			assert.GreaterOrEqual(t, time.Since(*asked[m.Metadata().StreamSeq-1].Load()), delay)
			assert.NoError(t, m.Ack())
			if back.Add(1) == n {
				cancel()
			}
		}, &jetstream.PullOptions{MaxMessages: n})
	})
	for i, m := range msgs {
		asked[i].Store(new(time.Now()))
		require.NoError(t, m.NakWithDelay(delay))
		time.Sleep(2 * time.Millisecond) // Unpaced, NAKs at this rate would starve the server's timer.
	}
	assert.Greater(t, int(back.Load()), n/4, "back before the flow ended")
	require.NoError(t, consumed())
	assert.EqualValues(t, n, back.Load())
}

func TestDelayedNaksGoInABurstWithWhatRemainsOfTheirDelay(t *testing.T) {
	t.Parallel()
	const n, period = 10, 500 * time.Millisecond
	f := startFlow(t, &reprise.Config{NakPacing: period}, jetstream.ConsumerConfig{}, n)
	msgs := testkit.Fetch(t, f.c, n)

	time.Sleep(period - time.Duration(time.Now().UnixNano())%period) // A period begins.
	now := time.Now()
	burst := now.Add(period - time.Duration(now.UnixNano())%period)
	var most []time.Duration
	for i, m := range msgs {
		require.NoError(t, m.NakWithDelay(time.Hour))
		if i == 0 { // The pacer reads two clocks, and a pause between them brings the burst forward.
			burst = burst.Add(-time.Since(now))
		}
		most = append(most, time.Hour-max(time.Until(burst)-time.Millisecond, 0))
		time.Sleep(2 * time.Millisecond) // Each NAK is held for another time.
	}
	testkit.Await(t, "the first NAK", func() bool { return len(f.proxy.Acks()) > 0 })
	assert.False(t, time.Now().Before(burst.Add(-time.Millisecond)), "sent before the burst")
	testkit.Await(t, "all NAKs", func() bool { return len(f.proxy.Acks()) == n })
	for i, frame := range f.proxy.Acks() {
		assert.Equal(t, msgs[i].Clone().Reply, frame.Subject)
		assert.LessOrEqual(t, delayOf(t, frame.Data), most[i])
		assert.GreaterOrEqual(t, delayOf(t, frame.Data), time.Hour-time.Since(now))
	}
}

func TestNakIsNotHeldPastItsDelayOrItsLease(t *testing.T) {
	t.Parallel()
	f := startFlow(t, neverBursts, jetstream.ConsumerConfig{AckWait: time.Hour}, 2)
	msgs := testkit.Fetch(t, f.c, 2)
	asked := time.Now()
	require.NoError(t, msgs[0].NakWithDelay(2*time.Hour))
	require.NoError(t, msgs[1].NakWithDelay(50*time.Millisecond))
	assert.Equal(t, "2", string(fetchOne(t, f.c).Data()))
	assert.GreaterOrEqual(t, time.Since(asked), 50*time.Millisecond)
	assert.Equal(t, []string{`-NAK {"delay": 7200000000000}`, "-NAK"}, f.proxy.AckBodies())
}

func TestEveryEndingEmptiesThePacer(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*reprise.Conn, context.Context) error{
		"Flush": (*reprise.Conn).Flush,
		"Drain": (*reprise.Conn).Drain,
		"Close": func(nc *reprise.Conn, _ context.Context) error { return nc.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, neverBursts, jetstream.ConsumerConfig{AckWait: longLease}, 2)
			msgs := testkit.Fetch(t, f.c, 2)
			require.NoError(t, msgs[0].NakWithDelay(longDelay))
			require.NoError(t, errOf(f.Conn.RTT(t.Context())))
			require.Empty(t, f.proxy.Acks())
			require.NoError(t, msgs[1].NakWithDelay(300*time.Millisecond))
			require.NoError(t, end(f.Conn, t.Context()))
			assert.Len(t, f.proxy.Acks(), 2)
			assert.Equal(t, "2", string(fetchOne(t, f.other()).Data()), "the server has the NAK")
		})
	}
}

func TestAcksJoinTheBurstsOnlyWhileManyRetriesWait(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct{ maxAckPending, retries, held int }{
		"no retry":               {-1, 0, 0},
		"a few retries":          {-1, 10, 0},
		"many retries":           {-1, 100, 5},
		"no room for a crowd":    {1000, 100, 0},
		"half of the free slots": {1030, 1024, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const acked = 5
			f := startFlow(t, neverBursts, jetstream.ConsumerConfig{AckWait: longLease, MaxAckPending: row.maxAckPending}, row.retries+acked)
			msgs := testkit.Fetch(t, f.c, row.retries+acked)
			for _, m := range msgs[acked:] {
				require.NoError(t, m.NakWithDelay(longDelay))
			}
			for _, m := range msgs[:acked] {
				require.NoError(t, m.Ack())
			}
			require.NoError(t, errOf(f.Conn.RTT(t.Context())))
			assert.Len(t, f.proxy.Acks(), acked-row.held)
			all := f.acks()
			require.Len(t, all, acked+row.retries)
			assert.Equal(t, slices.Repeat([]string{"+ACK"}, acked), all[:acked], "NAKs end a burst")
		})
	}
}
