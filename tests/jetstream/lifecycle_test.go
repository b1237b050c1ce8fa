package jetstream_test

import (
	"cmp"
	"context"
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

// running is what an ending can act on.
type running struct {
	nc     *reprise.Conn
	r      *jetstream.Receiver
	cancel context.CancelFunc
}

var endings = map[string]struct {
	end  func(running)
	want error
}{
	"cancel":         {func(r running) { r.cancel() }, nil},
	"Receiver.Close": {func(r running) { r.r.Close() }, nil},
	"Drain":          {func(r running) { _ = r.nc.Drain(context.Background()) }, nil},
	"Close":          {func(r running) { _ = r.nc.Close() }, reprise.ErrClosed},
}

// Whenever and wherever a loop is ended, it returns, and each message is handled or free for the next client.
func TestLoopsEndAtAnyMoment(t *testing.T) {
	t.Parallel()
	const perRound, rounds = 60, 8
	for name, ending := range endings {
		for kind, subject := range map[string]string{"pull": "", "push": "deliver"} {
			t.Run(name+" "+kind, func(t *testing.T) {
				t.Parallel()
				if kind == "push" { // Server 2.10 gives a message up if its first push reaches nobody.
					natstest.SkipBelow(t, "2.12")
				}
				f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour, DeliverSubject: subject}, 0)
				seen := map[uint64]bool{}
				for round := range rounds {
					inside, handled := round%2 == 1, 0
					if !inside {
						f.fill(perRound)
					}
					client := connectTo(t, f.Server.URL(), nil, nil)
					ctx, cancel := bounded(t)
					run := running{client.Conn, receiverOf(t, client.OpenConsumer(), &jetstream.PullOptions{MaxMessages: round % 3 * 20}), cancel}

					var wg sync.WaitGroup
					if inside { // The callback must run, so nothing may be pushed to the client before this one.
						require.NoError(t, client.Conn.Flush(ctx))
						f.fill(perRound)
					} else {
						for range 2 {
							wg.Go(func() {
								time.Sleep(time.Duration(round) * 300 * time.Microsecond) // Each round ends at another point.
								ending.end(run)
							})
						}
					}
					err := run.r.Consume(ctx, func(m *jetstream.Msg) {
						seen[m.Metadata().StreamSeq] = true
						if handled++; inside && handled == round*5 {
							ending.end(run)
							ending.end(run)
						}
						_ = m.Ack() // It fails after Close.
					})
					require.ErrorIs(t, err, ending.want)
					require.NotErrorIs(t, ctx.Err(), context.DeadlineExceeded)
					wg.Wait()
					_ = client.Conn.Close()
				}

				// What a server pushes while it handles the UNSUB reaches nobody, and waits for its lease.
				if cfg := f.c.CachedInfo().Config; kind == "push" {
					cfg.AckWait = time.Second
					require.NoError(t, errOf(f.JS.UpdateConsumer(t.Context(), "S", cfg)))
				}
				r := receiverOf(t, f.OpenConsumer(), &jetstream.PullOptions{MaxMessages: 100})
				for len(seen) < perRound*rounds {
					m := nextMsg(t, r)
					seen[m.Metadata().StreamSeq] = true
					require.NoError(t, m.Ack())
				}
			})
		}
	}
}

func TestCloseHandsBackTheBuffer(t *testing.T) {
	t.Parallel()
	const n = 10
	for _, name := range []string{"Close", "Receiver.Close"} {
		f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, n)
		r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: n})
		f.awaitDelivered(n)
		endings[name].end(running{nc: f.Conn, r: r})
		assert.ErrorIs(t, errOf(r.Next(t.Context())), cmp.Or(endings[name].want, jetstream.ErrReceiverClosed))
		assert.ElementsMatch(t, numbered(n), payloads(testkit.Fetch(t, f.other(), n)), name)
	}
}

func TestEndOfTheConnectionWakesEveryCall(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]error{"Close": reprise.ErrClosed, "Drain": reprise.ErrDraining} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
			idle := f.OpenConsumer()
			expectNoDelivery(t, idle)
			r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: 1})
			calls := []func() error{meanwhile(t, func() error { return waysToPull["Fetch"](t.Context(), f.c) })}
			for range 3 {
				calls = append(calls, meanwhile(t, func() error { return errOf(r.Next(t.Context())) }))
			}
			awaitPulls(t, f.c, 2)
			ended := meanwhile(t, func() error {
				endings[name].end(running{nc: f.Conn})
				return nil
			})
			for _, call := range calls {
				assert.ErrorIs(t, call(), want)
			}
			r.Close()
			require.NoError(t, ended())
			assert.ErrorIs(t, errOf(idle.Fetch(t.Context(), 1, nil)), reprise.ErrClosed)
			assert.ErrorIs(t, errOf(idle.Receiver(nil)), reprise.ErrClosed)
			assert.ErrorIs(t, errOf(f.JS.PublishAsync(t.Context(), "s.a", nil, nil)), reprise.ErrClosed)
		})
	}
}

func TestLoopEndsOnADeadLink(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{}, 0)
	ctx, cancel := bounded(t)
	consumed := meanwhile(t, func() error { return f.c.Consume(ctx, func(*jetstream.Msg) {}, nil) })
	awaitPulls(t, f.c, 1)
	f.proxy.Stall()
	cancel()
	assert.NoError(t, consumed())
	f.proxy.Resume()
}

func TestCallbackThatPanicsLeavesNothingBuffered(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, jetstream.ConsumerConfig{AckWait: time.Hour}, 3)
	r := receiverOf(t, f.c, &jetstream.PullOptions{MaxMessages: 3})
	f.awaitDelivered(3)
	assert.PanicsWithValue(t, "boom", func() { _ = r.Consume(t.Context(), func(*jetstream.Msg) { panic("boom") }) })
	require.NoError(t, f.Conn.Drain(t.Context()))
	assert.Equal(t, []string{"-NAK", "-NAK"}, f.proxy.AckBodies())
}
