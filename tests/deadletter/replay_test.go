package deadletter_test

import (
	"context"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/msg"
)

func TestReplayReachesOnlyTheConsumerThatFailed(t *testing.T) {
	t.Parallel()
	f := start(t)
	due, other := f.retryStream(retries), f.consumer("D")
	first := f.kill(&msg.Msg{Subject: "s.a", Header: header("Nats-Msg-Id", "1"), Data: []byte("x")}, deadletter.Failure{Attempts: 5})
	require.NoError(t, f.next(other).AckConfirmed(t.Context()))

	// All three rounds fall within the duplicate window.
	for generation := 1; generation <= 3; generation++ {
		require.Equal(t, 1, f.replay(nil, nil))
		assert.Empty(t, f.list(nil))
		m, record := f.nextDue(due)
		assert.Equal(t, first.Clone().Header, m.Header())
		assert.Equal(t, "s.a x", m.Subject()+" "+string(m.Data()))
		assert.EqualValues(t, 1, m.Metadata().NumDelivered)
		assert.Equal(t, first.Metadata().Timestamp, m.Metadata().Timestamp)
		assert.Equal(t, generation, record.Replays)
		assert.NotZero(t, record.Replayed)
		require.NoError(t, f.q.Put(t.Context(), m, deadletter.Failure{Replays: record.Replays}))
	}
	backlog, err := other.Backlog(t.Context())
	require.NoError(t, err)
	assert.Zero(t, backlog.Total())
	assert.Equal(t, 1, f.Messages("S"))
}

func TestReplayWithoutARetryStreamKeepsThoseLetters(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.retryStream(retries)
	f.publish(&msg.Msg{Subject: "s.a"})
	require.NoError(t, f.q.Put(t.Context(), f.next(f.consumer("D")), failed))
	require.NoError(t, f.q.Put(t.Context(), f.next(f.c), failed))

	for _, dryRun := range []bool{true, false} {
		n, err := f.q.Replay(t.Context(), nil, &deadletter.ReplayOptions{DryRun: dryRun})
		assert.ErrorIs(t, err, deadletter.ErrNoRetryStream)
		assert.ErrorContains(t, err, `"D"`)
		assert.Equal(t, 1, n)
	}
	assert.Equal(t, "D", f.only().Consumer)
}

func TestALetterStaysUntilItsCopyIsConfirmed(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.retryStream(retries)
	f.killN(2)
	n, err := f.q.Replay(t.Context(), nil, &deadletter.ReplayOptions{Progress: func(*deadletter.Letter) {
		assert.NoError(t, f.JS.DeleteStream(t.Context(), retries.Name()))
	}})
	assert.ErrorIs(t, err, jetstream.ErrNoStreamResponse)
	assert.Equal(t, 1, n)
	assert.Equal(t, []string{"2"}, bodies(f.list(nil)))
}

func TestAMessageThatFailsAgainBeforeItsLetterIsRemovedIsKept(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"small": 100, "in parts": smallLimit} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, f := t.Context(), startLimited(t, smallLimit)
			due := f.retryStream(retries)
			original := ofSize(size)
			f.kill(original, failed)
			before := f.Messages(f.q.Name())

			// The replayer's requests pass through here, and its delete waits for the new letter.
			nc := f.Conn
			relay, err := nc.Subscribe("relay.>", nil)
			require.NoError(t, err)
			require.NoError(t, nc.Flush(ctx))
			js, err := jetstream.New(nc, &jetstream.Config{APIPrefix: "relay", Timeout: patience})
			require.NoError(t, err)
			replaying, finished := context.WithCancel(ctx)
			go func() {
				defer finished()
				q, err := deadletter.Open(ctx, js, "S", nil)
				if assert.NoError(t, err) {
					n, err := q.Replay(ctx, nil, nil)
					assert.NoError(t, err)
					assert.Equal(t, 1, n)
				}
			}()
			for {
				request, err := relay.Next(replaying)
				if err != nil {
					break
				}
				if request.Subject == "relay.STREAM.MSG.DELETE."+f.q.Name() {
					m, record := f.nextDue(due)
					require.NoError(t, f.q.Put(ctx, m, deadletter.Failure{Replays: record.Replays}))
				}
				request.Subject = "$JS.API" + request.Subject[len("relay"):]
				require.NoError(t, nc.PublishMsg(ctx, request))
			}
			assert.Equal(t, 1, f.only().Replays)
			assert.Equal(t, original.Data, f.only().Data)
			assert.Equal(t, before, f.Messages(f.q.Name()))
		})
	}
}

func TestReplayDoesNotChaseItsOwnLetters(t *testing.T) {
	t.Parallel()
	f := start(t)
	due := f.retryStream(retries)
	f.killN(3)
	var calls int
	assert.Equal(t, 3, f.replay(nil, &deadletter.ReplayOptions{Rate: -1, Progress: func(*deadletter.Letter) {
		calls++
		require.LessOrEqual(t, calls, 3)
		m, _ := f.nextDue(due)
		require.NoError(t, f.q.Put(t.Context(), m, failed))
	}}))
	assert.Equal(t, []string{"1", "2", "3"}, bodies(f.list(nil)))
}

func TestReplayIsLimitedAndCanBeCancelledAndResumed(t *testing.T) {
	t.Parallel()
	f := start(t)
	due := f.retryStream(retries)
	f.killN(10)

	var seen []*deadletter.Letter
	assert.Equal(t, 10, f.replay(nil, &deadletter.ReplayOptions{DryRun: true, Rate: 1e-9, Progress: func(l *deadletter.Letter) { seen = append(seen, l) }}))
	assert.Equal(t, f.list(nil), seen)
	assert.Zero(t, f.Messages(retries.Name()))

	_, err := f.q.Replay(t.Context(), nil, &deadletter.ReplayOptions{Rate: math.NaN()})
	assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	n, err := f.q.Replay(ctx, nil, &deadletter.ReplayOptions{Rate: 1e-9, Progress: func(*deadletter.Letter) {
		time.AfterFunc(50*time.Millisecond, cancel)
	}})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, n)

	began := time.Now()
	assert.Equal(t, 9, f.replay(nil, &deadletter.ReplayOptions{Rate: 40}))
	assert.GreaterOrEqual(t, time.Since(began), 8*time.Second/40)
	require.Equal(t, 10, f.Messages(retries.Name()))
	for i := range 10 {
		m, _ := f.nextDue(due)
		assert.Equal(t, strconv.Itoa(i+1), string(m.Data()))
	}
}

func TestAReplayThatCouldNotRemoveItsLetterIsNotRepeated(t *testing.T) {
	t.Parallel()
	f := startLimited(t, smallLimit)
	f.retryStream(retries)
	f.kill(ofSize(smallLimit), failed)
	cfg := f.StreamInfo(f.q.Name()).Config
	cfg.DenyDelete = true
	_, err := f.JS.UpdateStream(t.Context(), cfg)
	require.NoError(t, err)

	for range 2 {
		_, err = f.q.Replay(t.Context(), nil, nil)
		require.ErrorContains(t, err, "delete letter")
		assert.Equal(t, 3, f.Messages(retries.Name()), "one due message and its two parts")
	}
}

func TestRepublishIsANewMessageForEveryConsumer(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.publish(&msg.Msg{Subject: "s.a", Header: header("Nats-Msg-Id", "one")})
	m := f.next(f.c)
	require.NoError(t, f.q.Put(t.Context(), m.With(&msg.Msg{Subject: "s.a", Header: steering, Data: []byte("x")}, m.Metadata()), failed))

	require.Equal(t, 1, f.replay(nil, &deadletter.ReplayOptions{Republish: true}))
	assert.Empty(t, f.list(nil))
	again := f.next(f.c)
	assert.Equal(t, "s.a x", again.Subject()+" "+string(again.Data()))
	assert.Equal(t, []string{"a", "b"}, again.Header().Values("Tag"))
	assert.Equal(t, 2, f.Messages("S"), "neither dropped as a duplicate nor a rollup")
}

func TestRepublishKeepsALetterWhoseSubjectHasMoved(t *testing.T) {
	t.Parallel()
	f := startLimited(t, smallLimit)
	f.killN(1)
	f.kill(ofSize(smallLimit), failed)
	require.NoError(t, f.JS.DeleteStream(t.Context(), "S"))
	_, err := f.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"s.>"}})
	require.NoError(t, err)

	for _, subject := range []string{"s.a", "s.large"} {
		_, err = f.q.Replay(t.Context(), &deadletter.Filter{Subject: subject}, &deadletter.ReplayOptions{Republish: true})
		assert.ErrorIs(t, err, jetstream.ErrWrongStream)
	}
	assert.Len(t, f.list(nil), 2)
	assert.Zero(t, f.Messages("OTHER"))
}

func TestACancelledReplayLeavesNoLetterHalfDone(t *testing.T) {
	t.Parallel()
	f := startLimited(t, smallLimit)
	due := f.retryStream(retries)
	f.fill("C", 20)
	f.kill(ofSize(smallLimit), failed)
	f.fill("C", 579)
	want := f.list(nil)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	n, err := f.q.Replay(ctx, nil, &deadletter.ReplayOptions{Rate: -1, OnReplayed: func(id uint64) {
		if id == 200 {
			cancel()
		}
	}})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, want[n:], f.list(nil))
	assert.Equal(t, n+2, f.Messages(retries.Name()), "a copy of each, and the parts of one")

	assert.Equal(t, len(want)-n, f.replay(nil, unlimited))
	for _, letter := range want {
		m, _ := f.nextDue(due)
		require.Equal(t, letter.Data, m.Data(), "the copies are in order")
	}
}

func TestAFastReplayKeepsToItsRate(t *testing.T) {
	t.Parallel()
	const rate = 2000
	f := start(t)
	f.retryStream(retries)
	f.fill("C", 400)
	began := time.Now()
	assert.Equal(t, 400, f.replay(nil, &deadletter.ReplayOptions{Rate: rate, OnReplayed: func(id uint64) {
		assert.GreaterOrEqual(t, time.Since(began), time.Duration(id-1)*time.Second/rate)
	}}))
}
