package jetstream_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// margin is what the fallback of a timed retry adds to its delay.
const margin = 2 * time.Second

// retrier is a way to receive the next message of a flow, and to reach and end the client that acks it.
type retrier struct {
	next      func() *jetstream.Msg
	roundTrip func() error
	close     func() error
}

var retriers = map[string]func(f *flow, serverTimed bool) retrier{
	"our connection": func(f *flow, serverTimed bool) retrier {
		own := connectTo(f.T, f.proxy.URL(), &reprise.Config{ServerTimedNaks: serverTimed}, nil)
		c := own.OpenConsumer()
		roundTrip := func() error { return errOf(own.Conn.RTT(f.T.Context())) } // A Flush would end the timers.
		return retrier{func() *jetstream.Msg { return fetchOne(f.T, c) }, roundTrip, own.Conn.Close}
	},
	"the bridge": func(f *flow, serverTimed bool) retrier {
		nc, _, c := natsGo(f, nats.ReconnectWait(tick), nats.ReconnectJitter(0, 0), nats.MaxReconnects(-1))
		bridge, err := jetstream.NewBridge(nc, &jetstream.BridgeConfig{Consumer: f.c.CachedInfo().Config, ServerTimedNaks: serverTimed})
		require.NoError(f.T, err)
		f.T.Cleanup(func() { _ = bridge.Close() })
		next := func() *jetstream.Msg {
			received, err := c.Next(natsjs.FetchMaxWait(patience))
			require.NoError(f.T, err)
			m, err := bridge.Wrap(received.Subject(), received.Reply(), received.Headers(), received.Data())
			require.NoError(f.T, err)
			return m
		}
		return retrier{next, nc.Flush, func() error { _ = bridge.Close(); return nc.Flush() }}
	},
}

func forEachRetrier(t *testing.T, serverTimed bool, test func(*testing.T, *flow, retrier)) {
	t.Parallel()
	for name, open := range retriers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 1)
			test(t, f, open(f, serverTimed))
		})
	}
}

// nakAndAwait sends a delayed NAK, and returns when it was asked for and the delay that reaches the server.
func (f *flow) nakAndAwait(m *jetstream.Msg, delay time.Duration) (asked time.Time, sent time.Duration) {
	f.T.Helper()
	asked, before := time.Now(), len(f.proxy.Acks())
	require.NoError(f.T, m.NakWithDelay(delay))
	testkit.Await(f.T, "the NAK", func() bool { return len(f.proxy.Acks()) > before })
	return asked, delayOf(f.T, f.proxy.AckBodies()[before])
}

// expectOneRetry has another client take the retry, and hold it while after runs.
func (f *flow) expectOneRetry(notBefore time.Time, after func()) {
	f.T.Helper()
	other := f.other()
	assert.EqualValues(f.T, 2, fetchOne(f.T, other).Metadata().NumDelivered)
	assert.False(f.T, time.Now().Before(notBefore), "it is early")
	after()
	expectNoDelivery(f.T, other)
}

func TestTimedRetryHasAFallbackAndAPlainNak(t *testing.T) {
	forEachRetrier(t, false, func(t *testing.T, f *flow, r retrier) {
		const delay = time.Second
		asked, sent := f.nakAndAwait(r.next(), delay)
		assert.LessOrEqual(t, sent, delay+margin)
		assert.GreaterOrEqual(t, sent, delay+margin-time.Since(asked))
		f.expectOneRetry(asked.Add(delay), func() { time.Sleep(time.Until(asked.Add(delay + margin))) })
		assert.Equal(t, []string{"-NAK"}, f.proxy.AckBodies()[1:])
	})
}

func TestServerTimedNaksHaveOneFrame(t *testing.T) {
	forEachRetrier(t, true, func(t *testing.T, f *flow, r retrier) {
		asked, sent := f.nakAndAwait(r.next(), time.Second)
		assert.LessOrEqual(t, sent, time.Second)
		f.expectOneRetry(asked.Add(time.Second), func() {})
		assert.Len(t, f.proxy.Acks(), 1)
	})
}

func TestCloseLeavesTheExactDelayToTheServer(t *testing.T) {
	forEachRetrier(t, false, func(t *testing.T, f *flow, r retrier) {
		asked, _ := f.nakAndAwait(r.next(), time.Minute)
		require.NoError(t, r.close())
		f.expectExactDelay(asked, time.Minute)
	})
}

func (f *flow) expectExactDelay(asked time.Time, delay time.Duration) {
	f.T.Helper()
	testkit.Await(f.T, "a second NAK", func() bool { return len(f.proxy.Acks()) > 1 })
	bodies := f.proxy.AckBodies()
	require.Len(f.T, bodies, 2)
	assert.Less(f.T, delayOf(f.T, bodies[1]), delay)
	assert.GreaterOrEqual(f.T, delayOf(f.T, bodies[1]), delay-time.Since(asked))
}

func TestWhatLeavesTheExactDelayToTheServer(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]func(*flow) error{
		"Flush":         func(f *flow) error { return f.Conn.Flush(f.T.Context()) },
		"Drain":         func(f *flow) error { return f.Conn.Drain(f.T.Context()) },
		"Reconnect":     func(f *flow) error { return f.Conn.Reconnect(f.T.Context()) },
		"a broken link": func(f *flow) error { f.proxy.Cut(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 1)
			asked, _ := f.nakAndAwait(fetchOne(t, f.c), time.Minute)
			watcher, err := f.JS.WatchAdvisories(t.Context(), nil)
			require.NoError(t, err)
			watcher.Close()
			require.Len(t, f.proxy.Acks(), 1, "the library's own round trips leave the timer running")
			require.NoError(t, event(f))
			f.expectExactDelay(asked, time.Minute)
		})
	}
}

func TestConfirmedNakHasTheExactDelay(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 1)
	require.NoError(t, fetchOne(t, f.c).NakWithDelayConfirmed(t.Context(), time.Minute))
	require.Len(t, f.acks(), 1)
	assert.LessOrEqual(t, delayOf(t, f.acks()[0]), time.Minute)
}

func TestNoPlainNakFollowsTheFallbackOverALinkThatFailed(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testkit.Proxy){
		"a stall":   (*testkit.Proxy).Stall,
		"an outage": func(p *testkit.Proxy) { p.Refuse(); p.Cut() },
	} {
		t.Run(name, func(t *testing.T) {
			forEachRetrier(t, false, func(t *testing.T, f *flow, r retrier) {
				const delay = 2 * time.Second
				m := r.next()
				asked, _ := f.nakAndAwait(m, delay)
				require.NoError(t, r.roundTrip()) // The server has the fallback.
				fail(f.proxy)
				f.expectOneRetry(asked.Add(delay), func() {
					f.proxy.Resume()
					time.Sleep(quiet) // The second round trip is behind whatever the client sends when it finds the link working.
					for range 2 {
						testkit.Await(t, "a round trip", r.roundTrip)
					}
					_ = r.close()
				})
				assert.Len(t, f.proxy.Acks(), 1)
			})
		})
	}
}

func TestRetryThatComesBackEarlyIsNotNakedAgain(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 1)
	m := fetchOne(t, f.c)
	f.nakAndAwait(m, time.Minute)
	stranger := connectTo(t, f.Server.URL(), nil, nil)
	testkit.Await(t, "an early redelivery", func() bool {
		require.NoError(t, stranger.Conn.Publish(t.Context(), m.Clone().Reply, []byte("-NAK")))
		batch, err := f.c.Fetch(t.Context(), 1, &jetstream.FetchOptions{MaxWait: time.Second})
		return err == nil && len(batch) == 1
	})
	assert.Len(t, f.acks(), 1, "the flush finds no timer")
}

func TestOnlyTheTimerOfAYoungMessageOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	cluster := testkit.StartClusterToBreak(t, nil)
	for name, row := range map[string]struct {
		backOff []time.Duration
		frames  int
	}{
		"young": {[]time.Duration{time.Hour}, 2},
		"old":   {[]time.Duration{time.Hour, time.Second}, 1}, // The shortest lease decides.
	} {
		f := &flow{proxy: testkit.NewProxy(t, cluster.Servers()[0].URL())}
		f.streamEnv = connectTo(t, f.proxy.URL(), &reprise.Config{NoDiscovery: true}, nil)
		f.CreateStream(jetstream.StreamConfig{Replicas: 3})
		f.c = f.CreateConsumer(jetstream.ConsumerConfig{Durable: name, FilterSubject: "s." + name, BackOff: row.backOff})
		f.store("s." + name)
		f.nakAndAwait(nextMsg(t, receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: 1})), 10*time.Minute)
		awaitPulls(t, f.c, 1)
		pulls := len(f.pulls())
		require.NoError(t, cluster.StepDownConsumer(t.Context(), "S", name))
		testkit.Await(t, "a pull for the new leader", func() bool { return len(f.pulls()) > pulls })
		assert.Len(t, f.acks(), row.frames, "%s: a flush sends the exact delay if the timer still runs", name)
	}
}

func TestRetriesComeBackWhileAnUnpacedClientStarvesTheTimer(t *testing.T) {
	forEachRetrier(t, false, func(t *testing.T, f *flow, r retrier) {
		const n, delay = 20, 300 * time.Millisecond
		theirs := fetchOne(t, f.other())
		defer testkit.StarveTimer(t, f.Server.URL(), theirs.Clone().Reply)()
		f.fill(n)
		var asked [n + 2]time.Time
		var ours []*jetstream.Msg
		for range n {
			ours = append(ours, r.next())
		}
		for _, m := range ours {
			asked[m.Metadata().StreamSeq] = time.Now()
			require.NoError(t, m.NakWithDelay(delay))
		}
		for range n {
			back := r.next().Metadata()
			assert.EqualValues(t, 2, back.NumDelivered)
			assert.GreaterOrEqual(t, time.Since(asked[back.StreamSeq]), delay)
		}
		assert.True(t, slices.Contains(f.proxy.AckBodies(), "-NAK"))
	})
}

func TestPublisherThatCannotBeWatchedGetsExactDelays(t *testing.T) {
	t.Parallel()
	var body atomic.Pointer[string]
	bridge, err := jetstream.NewBridge(publishFunc(func(_ string, data []byte) error { body.Store(new(string(data))); return nil }), nil)
	require.NoError(t, err)
	m, err := bridge.Wrap("s", "$JS.ACK.S.C.1.1.1.1.0", nil, nil)
	require.NoError(t, err)
	require.NoError(t, m.NakWithDelay(10*time.Second))
	testkit.Await(t, "the NAK", func() bool { return body.Load() != nil })
	assert.LessOrEqual(t, delayOf(t, *body.Load()), 10*time.Second)
}

type publishFunc func(subject string, data []byte) error

func (p publishFunc) Publish(subject string, data []byte) error { return p(subject, data) }
