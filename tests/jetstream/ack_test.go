package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// eachKindOfConsumer runs a test on a pull and on a push consumer that have one message.
func eachKindOfConsumer(t *testing.T, cfg jetstream.ConsumerConfig, test func(*testing.T, *flow, *jetstream.Receiver)) {
	for name, subject := range map[string]string{"pull": "", "push": "deliver"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := cfg
			cfg.DeliverSubject = subject
			f := startFlow(t, nil, cfg, 1)
			test(t, f, receiverOf(t, f.c, nil))
		})
	}
}

func TestDelayedNakBringsTheMessageBackOnce(t *testing.T) {
	t.Parallel()
	eachKindOfConsumer(t, jetstream.ConsumerConfig{}, func(t *testing.T, f *flow, r *jetstream.Receiver) {
		first := nextMsg(t, r)
		asked := time.Now()
		require.NoError(t, first.NakWithDelay(500*time.Millisecond))
		second := nextMsg(t, r)
		assert.GreaterOrEqual(t, time.Since(asked), 500*time.Millisecond)
		assert.Equal(t, "1", string(second.Data()))
		assert.EqualValues(t, 1, first.Metadata().NumDelivered)
		assert.EqualValues(t, 2, second.Metadata().NumDelivered)
		require.NoError(t, second.Ack())
		expectNoNext(t, r)
		awaitAllAcked(t, f.c)
	})
}

func TestNakWithoutADelayIsPlain(t *testing.T) {
	t.Parallel()
	eachKindOfConsumer(t, jetstream.ConsumerConfig{AckWait: time.Hour}, func(t *testing.T, f *flow, r *jetstream.Receiver) {
		require.NoError(t, nextMsg(t, r).Nak())
		require.NoError(t, nextMsg(t, r).NakWithDelay(0))
		require.NoError(t, nextMsg(t, r).NakWithDelay(math.MinInt64))
		require.NoError(t, nextMsg(t, r).NakWithDelayMillis(-1))
		assert.EqualValues(t, 5, nextMsg(t, r).Metadata().NumDelivered)
		assert.Equal(t, slices.Repeat([]string{"-NAK"}, 4), f.acks())
	})
}

func TestMaxDeliverEndsTheNaks(t *testing.T) {
	t.Parallel()
	eachKindOfConsumer(t, jetstream.ConsumerConfig{MaxDeliver: 2}, func(t *testing.T, _ *flow, r *jetstream.Receiver) {
		require.NoError(t, nextMsg(t, r).Nak())
		require.NoError(t, nextMsg(t, r).Nak())
		expectNoNext(t, r)
	})
}

func TestAcksAreThoseOfNatsZig(t *testing.T) {
	t.Parallel()
	vectors := readFlowVectors(t).Acks
	require.NotEmpty(t, vectors)
	f := startFlow(t, unpaced, jetstream.ConsumerConfig{}, len(vectors))
	for i, m := range testkit.Fetch(t, f.c, len(vectors)) {
		v := vectors[i]
		if v.ID == "wpi_after_ack" { // Progress after a final ack would erase a delay, so it is refused.
			v.Results[1], v.Payloads = "AlreadyAcked", v.Payloads[:1]
		}
		calls := map[string]func() error{
			"ack": m.Ack, "nak": m.Nak, "term": m.Term, "inProgress": m.InProgress,
			"nakWithDelay(500 ms)":   func() error { return m.NakWithDelayMillis(500) },
			"nakWithDelay(60000 ms)": func() error { return m.NakWithDelay(time.Minute) },
		}
		before := len(f.acks())
		for j, call := range v.Calls {
			assert.Equal(t, map[string]error{"AlreadyAcked": ack.ErrAlreadyAcked}[v.Results[j]], calls[call](), "%s: %s", v.ID, call)
		}
		assert.Equal(t, v.Payloads, f.acks()[before:], v.ID)
		assert.Equal(t, v.IsAcked, m.Acked(), v.ID)
	}
	for _, frame := range f.proxy.Acks() {
		assert.Equal(t, "PUB", frame.Op)
		assert.Empty(t, frame.Reply)
	}
}

const longestNak = `-NAK {"delay": 9223372036854000000}`

func TestDelaysAreThoseOfNatsZigOrClamped(t *testing.T) {
	t.Parallel()
	vectors := readFlowVectors(t).Delays
	require.NotEmpty(t, vectors)
	f := startFlow(t, unpaced, jetstream.ConsumerConfig{}, len(vectors)+2)
	msgs := testkit.Fetch(t, f.c, len(vectors)+2)
	var want []string
	for i, v := range vectors {
		ms, err := strconv.ParseUint(v.Millis, 10, 64)
		require.NoError(t, err)
		if ms > 9223372036854 {
			v.Payload = longestNak
		}
		require.NoError(t, msgs[i].NakWithDelayMillis(int64(min(ms, math.MaxInt64))))
		want = append(want, v.Payload)
	}
	require.NoError(t, msgs[len(vectors)].NakWithDelay(math.MaxInt64))
	require.NoError(t, msgs[len(vectors)+1].NakWithDelay(time.Hour+time.Nanosecond))
	assert.Equal(t, append(want, longestNak, `-NAK {"delay": 3600001000000}`), f.acks())

	assert.ElementsMatch(t, numbered(3), payloads(testkit.Fetch(t, f.c, 3)), "those of 0, 1 and 500 ms")
	expectNoDelivery(t, f.c)
}

func TestLongestDelayHoldsWhenPaced(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 1)
	require.NoError(t, fetchOne(t, f.c).NakWithDelayMillis(math.MaxInt64))
	assert.Equal(t, []string{longestNak}, f.acks())
	expectNoDelivery(t, f.c)
}

func TestOneOfRacingFinalAcksWins(t *testing.T) {
	t.Parallel()
	const n = 200
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, n)
	for _, m := range testkit.Fetch(t, f.c, n) {
		finals := []func() error{m.Ack, m.Nak, m.Term, func() error { return m.NakWithDelay(time.Hour) }}
		var won atomic.Int32
		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				if err := finals[i%len(finals)](); err == nil {
					won.Add(1)
				} else {
					assert.ErrorIs(t, err, ack.ErrAlreadyAcked)
				}
			})
		}
		wg.Wait()
		require.EqualValues(t, 1, won.Load())
	}
	assert.Len(t, f.acks(), n)
	subjects := map[string]bool{}
	for _, frame := range f.proxy.Acks() {
		subjects[frame.Subject] = true
	}
	assert.Len(t, subjects, n)
}

func TestProgressNeverFollowsADelayedNak(t *testing.T) {
	t.Parallel()
	for name, conn := range map[string]*reprise.Config{"paced": nil, "unpaced": unpaced} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const n = 100
			f := startFlow(t, conn, jetstream.ConsumerConfig{}, n)
			for _, m := range testkit.Fetch(t, f.c, n) {
				var wg sync.WaitGroup
				wg.Go(func() {
					for i := 0; i < 20 && m.InProgress() == nil; i++ {
						runtime.Gosched()
					}
				})
				wg.Go(func() { assert.NoError(t, m.NakWithDelay(time.Hour)) })
				wg.Wait()
				require.ErrorIs(t, m.InProgress(), ack.ErrAlreadyAcked)
			}
			require.NoError(t, f.Conn.Flush(t.Context()))
			naked := map[string]bool{}
			for _, frame := range f.proxy.Acks() {
				require.False(t, naked[frame.Subject], "%s follows the NAK", frame.Data)
				naked[frame.Subject] = strings.HasPrefix(frame.Data, "-NAK")
			}
			assert.Len(t, naked, n)
		})
	}
}

func TestAckThatFailsLeavesTheMessageOpen(t *testing.T) {
	t.Parallel()
	f := startFlow(t, &reprise.Config{NakPacing: -1, WriteBuffer: 1, ReconnectBuffer: 1}, jetstream.ConsumerConfig{}, 2)
	msgs := testkit.Fetch(t, f.c, 2)
	f.proxy.Refuse()
	f.proxy.Cut()
	f.AwaitOutage()

	began, _ := msgs[0].Lease()
	assert.ErrorIs(t, msgs[0].InProgress(), reprise.ErrDisconnected)
	still, _ := msgs[0].Lease()
	assert.Equal(t, began, still)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, msgs[0].AckConfirmed(ctx), context.DeadlineExceeded)
	assert.False(t, msgs[0].Acked())
	f.proxy.Resume()
	require.NoError(t, msgs[0].AckConfirmed(t.Context()))
	assert.True(t, msgs[0].Acked())

	require.NoError(t, f.Conn.Close())
	assert.ErrorIs(t, msgs[1].Ack(), reprise.ErrClosed)
	assert.ErrorIs(t, msgs[1].NakWithDelay(time.Second), reprise.ErrClosed)
	assert.False(t, msgs[1].Acked())
}

func TestFinalAcksOutlastABrokenLink(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 2)
	msgs := testkit.Fetch(t, f.c, 2)
	f.proxy.Refuse()
	f.proxy.Cut()
	f.AwaitOutage()
	require.NoError(t, msgs[0].Ack())
	require.NoError(t, msgs[1].NakWithDelay(100*time.Millisecond))
	f.proxy.Resume()
	again := fetchOne(t, f.c)
	assert.Equal(t, "2", string(again.Data()))
	require.NoError(t, again.Ack())
	awaitAllAcked(t, f.c)
}

func TestAcksThatCannotWorkNameTheCause(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNone, DeliverSubject: "deliver"}, 1)
	r := receiverOf(t, f.c, nil)
	m := nextMsg(t, r)
	assert.ErrorIs(t, m.Nak(), jetstream.ErrAckNone)
	assert.ErrorIs(t, m.NakWithDelay(time.Second), jetstream.ErrAckNone)
	assert.ErrorIs(t, m.NakConfirmed(t.Context()), jetstream.ErrAckNone)
	assert.False(t, m.Acked())
	assert.NoError(t, m.AckConfirmed(t.Context()))

	require.NoError(t, f.Conn.Publish(t.Context(), "deliver", []byte("stray")))
	for _, m := range []*jetstream.Msg{nextMsg(t, r), new(jetstream.Msg)} {
		assert.ErrorIs(t, m.Ack(), jetstream.ErrNoAckSubject)
		assert.ErrorIs(t, m.NakWithDelay(time.Second), jetstream.ErrNoAckSubject)
		assert.ErrorIs(t, m.InProgress(), jetstream.ErrNoAckSubject)
		assert.ErrorIs(t, m.TermConfirmed(t.Context(), ""), jetstream.ErrNoAckSubject)
		assert.Zero(t, m.Metadata())
	}
	assert.Empty(t, f.acks())
}

func TestDelayedNakKeepsTheOrderUnderAckAll(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckPolicy: jetstream.AckAll, MaxAckPending: 1}, 3)
	var order []string
	for range 6 {
		m := fetchOne(t, f.c)
		if order = append(order, string(m.Data())); m.Metadata().NumDelivered == 1 {
			require.NoError(t, m.NakWithDelay(80*time.Millisecond))
		} else {
			require.NoError(t, m.Ack())
		}
	}
	assert.Equal(t, []string{"1", "1", "2", "2", "3", "3"}, order)
}

func TestDelayIsTheSameWhateverTheBackOff(t *testing.T) {
	t.Parallel()
	// Uncompensated, the second retry would take an hour, and the fourth would come at once.
	backOff := []time.Duration{time.Hour, 2 * time.Hour, 4 * time.Hour, time.Minute}
	f := startFlow(t, nil, jetstream.ConsumerConfig{BackOff: backOff, MaxDeliver: 10}, 1)
	m := fetchOne(t, f.c)
	for _, lease := range append(backOff, time.Minute) {
		_, length := m.Lease()
		assert.Equal(t, lease, length)
		asked := time.Now()
		require.NoError(t, m.NakWithDelay(150*time.Millisecond))
		m = fetchOne(t, f.c)
		assert.GreaterOrEqual(t, time.Since(asked), 150*time.Millisecond)
	}
}

func TestCompensationFollowsAChangedConfig(t *testing.T) {
	t.Parallel()
	refreshes := map[string]func(*flow){
		"Info":    func(f *flow) { require.NoError(f.T, errOf(f.c.Info(f.T.Context()))) },
		"Backlog": func(f *flow) { require.NoError(f.T, errOf(f.c.Backlog(f.T.Context()))) },
		"reconnect": func(f *flow) {
			receiverOf(f.T, f.c, nil)
			f.proxy.Cut()
			testkit.Await(f.T, "the new BackOff", func() bool { return len(f.c.CachedInfo().Config.BackOff) > 0 })
		},
	}
	for name, refresh := range refreshes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, unpaced, jetstream.ConsumerConfig{AckWait: time.Minute}, 1)
			require.NoError(t, fetchOne(t, f.c).Nak())
			second := fetchOne(t, f.c)
			changed := jetstream.ConsumerConfig{Durable: "C", BackOff: []time.Duration{time.Minute, 2 * time.Minute}, MaxDeliver: 5}
			require.NoError(t, errOf(f.JS.UpdateConsumer(t.Context(), "S", changed)))
			refresh(f)
			require.NoError(t, second.NakWithDelay(time.Second))
			assert.Equal(t, []string{"-NAK", `-NAK {"delay": -59000000000}`}, f.acks())
		})
	}
}

func TestMetadataInEveryFormOfReplySubject(t *testing.T) {
	t.Parallel()
	const longForm = "feature_flags { js_ack_fc_v2: true }\n"
	for name, row := range map[string]struct{ config, since, domain string }{
		"plain":              {"", "2.10", ""},
		"domain":             {"jetstream { domain: hub }", "2.10", ""},
		"long form":          {longForm, "2.14", ""},
		"long form a domain": {longForm + "jetstream { domain: hub }", "2.14", "hub"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			natstest.SkipBelow(t, row.since)
			began := time.Now()
			f := flowOn(t, natstest.Start(t, &natstest.Config{Text: row.config}), nil, jetstream.ConsumerConfig{MaxAckPending: 1}, 3)
			require.NoError(t, fetchOne(t, f.c).NakWithDelay(time.Millisecond))
			m := fetchOne(t, f.c)
			got := m.Metadata()
			assert.WithinRange(t, got.Timestamp, began.Add(-time.Second), time.Now().Add(time.Second))
			assert.Equal(t, msg.Metadata{
				Stream: "S", Consumer: "C", Domain: row.domain,
				StreamSeq: 1, ConsumerSeq: 2, NumDelivered: 2, NumPending: 2, Timestamp: got.Timestamp,
			}, got)
			require.NoError(t, m.AckConfirmed(t.Context()))
			assert.Equal(t, "2", string(fetchOne(t, f.c).Data()))
		})
	}
}

func TestTermReasonReachesTheAdvisoryAsText(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 2)
	watcher, err := f.JS.WatchAdvisories(t.Context(), &jetstream.AdvisoryFilter{Kinds: []jetstream.AdvisoryKind{jetstream.AdvisoryTerminated}})
	require.NoError(t, err)
	msgs := testkit.Fetch(t, f.c, 2)
	require.NoError(t, msgs[0].TermWithReason(`no such "customer"`))
	require.NoError(t, msgs[1].TermConfirmed(t.Context(), "two\r\nlines"+strings.Repeat("!", 1<<20)))

	ctx, _ := bounded(t)
	first, err := watcher.Next(ctx)
	require.NoError(t, err)
	assert.Equal(t, `no such "customer"`, first.Reason)
	second, err := watcher.Next(ctx)
	require.NoError(t, err)
	assert.Regexp(t, `^two +lines!+`, second.Reason)
	assert.LessOrEqual(t, len(second.Reason), 1024)
	awaitAllAcked(t, f.c)
}

func TestSettlePicksTheAck(t *testing.T) {
	t.Parallel()
	failure := errors.New("failed")
	policy := ack.Schedule{0, time.Hour}
	f := startFlow(t, unpaced, jetstream.ConsumerConfig{}, 5)
	msgs := testkit.Fetch(t, f.c, 5)
	require.NoError(t, msgs[0].Settle(policy, nil))
	require.NoError(t, msgs[1].Settle(policy, fmt.Errorf("order 7: %w", ack.Permanent(failure))))
	require.NoError(t, msgs[2].Settle(policy, fmt.Errorf("wrapped: %w", ack.RetryAfter(time.Minute, failure))))
	require.NoError(t, msgs[3].Settle(policy, failure))
	require.NoError(t, fetchOne(t, f.c).Settle(policy, failure))
	require.NoError(t, msgs[4].Settle(nil, failure))
	assert.ErrorIs(t, msgs[0].Settle(policy, failure), ack.ErrAlreadyAcked)

	acks := f.acks()
	require.Len(t, acks, 6)
	assert.Equal(t, []string{"+ACK", "+TERM order 7: failed", `-NAK {"delay": 60000000000}`, "-NAK", `-NAK {"delay": 3600000000000}`}, acks[:5])
	assert.InDelta(t, 900*time.Millisecond, delayOf(t, acks[5]), float64(100*time.Millisecond))
}

func TestAutoAckLeavesWhatTheHandlerSettled(t *testing.T) {
	t.Parallel()
	eachKindOfConsumer(t, jetstream.ConsumerConfig{}, func(t *testing.T, f *flow, r *jetstream.Receiver) {
		ctx, cancel := bounded(t)
		require.NoError(t, r.Consume(ctx, jetstream.AutoAck(ack.Schedule{0}, func(m *jetstream.Msg) error {
			switch m.Metadata().NumDelivered {
			case 1:
				return errors.New("failed")
			case 2:
				return m.Nak()
			}
			cancel()
			return nil
		})))
		assert.Equal(t, []string{"-NAK", "-NAK", "+ACK"}, f.acks())
	})
}

func TestViewsAndClonesOfAMessage(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 2)
	msgs := testkit.Fetch(t, f.c, 2)
	clone := msgs[0].Clone()
	clone.Data[0] = 'x'
	_ = append(msgs[0].Data(), "spill"...)
	assert.Equal(t, numbered(2), payloads(msgs))
	assert.Equal(t, "s.a", msgs[1].Subject())

	view := msgs[0].With(&msg.Msg{Subject: "inner", Data: []byte("decoded")}, msg.Metadata{NumDelivered: 7})
	assert.Equal(t, "inner", view.Subject())
	assert.EqualValues(t, 7, view.Metadata().NumDelivered)
	require.NoError(t, view.Ack())
	assert.ErrorIs(t, msgs[0].Nak(), ack.ErrAlreadyAcked)

	msgs[1].Abandon()
	assert.ErrorIs(t, msgs[1].Ack(), ack.ErrLeaseLost)
	assert.Equal(t, []string{"+ACK"}, f.acks())
}
