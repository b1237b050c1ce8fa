package core_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestCloseSendsWhatIsQueued(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	watcher := connect(t, s.URL())
	sub := watcher.subscribe("a", nil)
	c := connect(t, s.URL())
	c.queue("a", numbers(5000)...)
	require.NoError(t, c.Close())
	watcher.flush()
	assert.Equal(t, numbers(5000), waiting(sub))
}

func TestCloseWakesEveryWaiter(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{ReconnectBuffer: 1000})
	sub, ctx := c.subscribe("a", nil), t.Context()
	c.outage(proxy)
	waiters := []<-chan error{c.ask("b")}
	testkit.Await(t, "the request to be buffered", func() bool { return c.Buffered() > 0 })
	require.NoError(t, c.Publish(ctx, "b", make([]byte, 1000)))
	calls := []func() error{
		func() error { return c.Publish(ctx, "b", nil) },
		func() error { return c.Flush(ctx) },
		func() error { return c.Reconnect(ctx) },
		func() error { return <-c.ask("b") },
		func() error { return sub.Consume(ctx, func(*msg.Msg) {}) },
		func() error { _, err := sub.Next(ctx); return err },
		func() error { _, err := gather(sub.Messages(ctx)); return err },
		func() error { _, err := gather(c.RequestMany(ctx, &msg.Msg{Subject: "b"}, nil)); return err },
	}
	for _, call := range calls {
		waiters = append(waiters, start(call))
	}
	requireSilent(t, waiters[len(calls)])

	assert.ErrorIs(t, c.Close(), reprise.ErrUnsent)
	for i, waiter := range waiters {
		assert.ErrorIs(t, testkit.Receive(t, waiter), reprise.ErrClosed, "waiter %d", i)
	}
	for i, call := range calls {
		assert.ErrorIs(t, call(), reprise.ErrClosed, "call %d", i)
	}
	_, err := c.Subscribe("a", nil)
	assert.ErrorIs(t, err, reprise.ErrClosed)
	assert.Equal(t, reprise.Closed, c.Status())
	assert.NoError(t, c.Close())
	assert.NoError(t, c.Drain(ctx))
}

func TestCloseGivesUpOnASilentServer(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	proxy.Stall()
	c.queue("a", "1")
	assert.ErrorIs(t, testkit.Receive(t, start(c.Close)), reprise.ErrUnsent)
}

func TestCloseInterruptsAHandshake(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{ConnectTimeout: 2 * patience})
	proxy.Stall()
	proxy.Cut()
	testkit.Await(t, "a second attempt", func() bool { return proxy.Attempts() == 2 })
	assert.NoError(t, testkit.Receive(t, start(c.Close)))
}

func TestSubscriptionDrainTakesWhatIsInFlight(t *testing.T) {
	t.Parallel()
	c, proxy, s := proxied(t, reprise.Config{})
	sub, other := c.subscribe("a", nil), connect(t, s.URL())
	proxy.Stall()
	other.publish("a", "1", "2")
	assert.ErrorIs(t, sub.Drain(within(t, moment)), context.DeadlineExceeded)
	drained := start(func() error { return sub.Drain(t.Context()) })
	proxy.Resume()
	c.flush()
	other.publish("a", "too late")

	var got []string
	require.NoError(t, sub.Consume(patient(t), func(m *msg.Msg) {
		requireSilent(t, drained)
		got = append(got, string(m.Data))
	}))
	require.NoError(t, testkit.Receive(t, drained))
	assert.Equal(t, []string{"1", "2"}, got)
	assert.NoError(t, sub.Drain(patient(t)))
	c.requireAlive()
}

func TestSubscriptionDrainNeedsNoLink(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	before, during := c.subscribe("a", nil), c.subscribe("b", nil)
	proxy.Stall()
	drained := start(func() error { return before.Drain(t.Context()) })
	requireSilent(t, drained)
	c.outage(proxy)
	assert.NoError(t, testkit.Receive(t, drained))
	assert.NoError(t, during.Drain(patient(t)))

	proxy.Resume()
	c.flush()
	assert.Empty(t, frames(proxy, proxy.Attempts(), "SUB"))
}

func TestDrainLetsHandlersFinishTheirWork(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	c, other := connect(t, s.URL()), connect(t, s.URL())
	jobs, results := c.subscribe("jobs", nil), other.subscribe("results", nil)
	other.echo("lookup")
	other.publish("jobs", numbers(20)...)

	drain := func() error { return c.Drain(patient(t)) }
	first, second := start(drain), start(drain)
	testkit.Await(t, "the drain to begin", func() bool { return c.Status() == reprise.Draining })
	_, err := c.Subscribe("more", nil)
	assert.ErrorIs(t, err, reprise.ErrDraining)
	requireSilent(t, first)

	require.NoError(t, jobs.Consume(patient(t), func(m *msg.Msg) {
		reply, err := c.Request(patient(t), "lookup", m.Data)
		require.NoError(t, err)
		c.queue("results", string(reply.Data))
	}))
	require.NoError(t, testkit.Receive(t, first))
	require.NoError(t, testkit.Receive(t, second))
	assert.Equal(t, reprise.Closed, c.Status())
	other.flush()
	assert.Equal(t, numbers(20), waiting(results))
}

func TestDrainRefusesPublishesWhileItFlushes(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	proxy.Stall()
	drained := start(func() error { return c.Drain(patient(t)) })
	testkit.Await(t, "a publish to be refused", func() bool { return errors.Is(c.Publish(context.Background(), "a", nil), reprise.ErrDraining) })
	proxy.Resume()
	assert.NoError(t, testkit.Receive(t, drained))
}

func TestAnUnfinishedDrainIsAnError(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	withUnreadMessage := func() *client {
		c := connect(t, s.URL())
		c.publish(c.subscribe(c.NewInbox(), nil).Subject(), "unread")
		return c
	}
	timedOut := withUnreadMessage()
	assert.ErrorIs(t, timedOut.Drain(within(t, moment)), context.DeadlineExceeded)
	assert.Equal(t, reprise.Closed, timedOut.Status())

	closed := withUnreadMessage()
	drained := start(func() error { return closed.Drain(patient(t)) })
	testkit.Await(t, "the drain to begin", func() bool { return closed.Status() == reprise.Draining })
	require.NoError(t, closed.Close())
	assert.ErrorIs(t, testkit.Receive(t, drained), reprise.ErrClosed)
}

// ending is one way to end a subscription, alone or with its connection.
type ending struct {
	end func(c *client, sub *reprise.Subscription) error
	// graceful says that the messages that wait are still handled.
	graceful bool
}

var endings = map[string]ending{
	"close":              {end: func(c *client, _ *reprise.Subscription) error { return c.Close() }},
	"unsubscribe":        {end: func(_ *client, s *reprise.Subscription) error { s.Unsubscribe(); return nil }},
	"drain":              {end: func(c *client, _ *reprise.Subscription) error { return c.Drain(patient(c.t)) }, graceful: true},
	"drain subscription": {end: func(c *client, s *reprise.Subscription) error { return s.Drain(patient(c.t)) }, graceful: true},
}

func TestEndingFromAMessageCallback(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	for name, e := range endings {
		c := connect(t, s.URL())
		sub := c.subscribe(c.NewInbox(), nil)
		c.publish(sub.Subject(), "1", "2", "3")

		calls := 0
		err := sub.Consume(patient(t), func(*msg.Msg) {
			calls++
			assert.NoError(t, e.end(c, sub), name)
			assert.NoError(t, e.end(c, sub), name)
		})
		assert.Equal(t, name == "close", err != nil, "%s: %v", name, err)
		assert.Equal(t, map[bool]int{true: 3, false: 1}[e.graceful], calls, name)
		testkit.Receive(t, sub.Done())
		if name == "drain" {
			testkit.Receive(t, c.Done())
		}
	}
}

// callbacks install a function where the connection calls it during a reconnect.
var callbacks = map[string]func(cfg *reprise.Config, call func()){
	"event": func(cfg *reprise.Config, call func()) { cfg.OnEvent = func(reprise.Event) { call() } },
	"token": func(cfg *reprise.Config, call func()) {
		cfg.Auth.TokenFunc = func(context.Context) (string, error) { call(); return "", nil }
	},
	"dialer": func(cfg *reprise.Config, call func()) {
		cfg.Dialer = dialerFunc(func(ctx context.Context, network, address string) (net.Conn, error) {
			call()
			return new(net.Dialer).DialContext(ctx, network, address)
		})
	},
}

func TestEndingFromAConnectionCallback(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	for place, install := range callbacks {
		for name, e := range endings {
			t.Run(name+" in "+place, func(t *testing.T) {
				var cfg reprise.Config
				armed, results := make(chan func(), 1), make(chan error, 3)
				install(&cfg, func() {
					select {
					case call := <-armed:
						call()
					default:
					}
				})
				proxy := testkit.NewProxy(t, s.URL())
				c := connectWith(t, proxy.URL(), cfg)
				sub := c.subscribe("a", nil)
				armed <- func() {
					results <- e.end(c, sub)
					<-sub.Done()
					results <- e.end(c, sub)
					results <- c.Drain(patient(t))
				}
				proxy.Cut()
				for range cap(results) {
					require.NoError(t, testkit.Receive(t, results))
				}
				testkit.Receive(t, c.Done())
			})
		}
	}
}

// TestEndingAtAnyMomentLeavesNothing runs alone, so that every goroutine is its own.
func TestEndingAtAnyMomentLeavesNothing(t *testing.T) {
	s := serve(t, "")
	before, goroutines := statsOf(t, s), goleak.IgnoreCurrent()

	for round := range int32(40) {
		c := connect(t, s.URL())
		c.echo("echo")
		ctx, cancel := context.WithCancel(patient(t))
		var steps atomic.Int32
		var wg sync.WaitGroup
		midway := make(chan struct{})
		repeat := func(step func() error) {
			wg.Go(func() {
				for c.Err() == nil && ctx.Err() == nil {
					_ = step()
					if steps.Add(1) == 1+round*3 {
						close(midway)
					}
				}
			})
		}
		repeat(func() error { _, err := c.Request(ctx, "echo", nil); return err })
		repeat(func() error { c.Stats(); c.Status(); return c.Flush(ctx) })
		repeat(func() error {
			_, err := gather(c.RequestMany(ctx, &msg.Msg{Subject: "echo"}, &reprise.RequestManyOptions{MaxReplies: 1}))
			return err
		})
		repeat(func() error {
			sub, err := c.Subscribe("idle", nil)
			if err != nil {
				return c.Flush(ctx)
			}
			return sub.Drain(ctx)
		})

		testkit.Receive(t, midway)
		drain := func() error { return c.Drain(patient(t)) }
		reconnect := func() error { return c.Reconnect(ctx) }
		abort := func() error { cancel(); return nil }
		rival := start([]func() error{c.Close, drain, reconnect, abort}[round%4])
		err := []func() error{c.Close, drain}[round/4%2]()
		require.NotErrorIs(t, err, context.DeadlineExceeded, "round %d", round)
		require.NotErrorIs(t, testkit.Receive(t, rival), context.DeadlineExceeded, "round %d", round)
		wg.Wait()
		require.NotErrorIs(t, ctx.Err(), context.DeadlineExceeded, "a call outlived the connection in round %d", round)
		cancel()
	}
	awaitStats(t, s, before)
	goleak.VerifyNone(t, goroutines)
}
