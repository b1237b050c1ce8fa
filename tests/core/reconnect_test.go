package core_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestReconnectRestoresSubscriptionsBeforePublishes(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	limited := c.subscribe("a", &reprise.SubscribeOptions{UnsubscribeAfter: 3})
	c.subscribe("b", &reprise.SubscribeOptions{Queue: "q"})
	ended := c.subscribe("c", nil)
	c.publish("a", "1")

	c.outage(proxy)
	assert.Equal(t, reprise.Reconnecting, c.Status())
	assert.Empty(t, c.ServerInfo().URL)
	_, err := c.RTT(patient(t))
	assert.ErrorIs(t, err, reprise.ErrDisconnected)
	c.queue("a", "2", "3", "4")
	ended.Unsubscribe()
	_, err = c.Subscribe("d", nil)
	require.NoError(t, err)
	flushed := start(func() error { return c.Flush(t.Context()) })
	requireSilent(t, flushed)

	proxy.Resume()
	require.NoError(t, testkit.Receive(t, flushed))
	// The subscription that reaches its limit unsubscribes too, sooner or later than the flush ends.
	sent := slices.DeleteFunc(frames(proxy, proxy.Attempts(), "SUB", "UNSUB", "PUB"), func(f string) bool { return f == "UNSUB 1\r\n" })
	assert.Equal(t, []string{
		"SUB a 1\r\n", "UNSUB 1 2\r\n", "SUB b q 2\r\n", "SUB d 4\r\n",
		"PUB a 1\r\n2\r\n", "PUB a 1\r\n3\r\n", "PUB a 1\r\n4\r\n",
	}, sent)
	assert.Equal(t, []string{"1", "2", "3"}, waiting(limited))
	assert.EqualValues(t, 1, c.Stats().Reconnects)
}

func TestABrokenWriteDropsOnlyTheFrameThatItTore(t *testing.T) {
	t.Parallel()
	for written, want := range map[int][]string{0: {"first", "second"}, 12: {"second"}} {
		valve := newValve()
		c := connectWith(t, serve(t, "").URL(), reprise.Config{Dialer: valve})
		sub := c.subscribe("a", nil)
		valve.hold(c, "first")
		c.queue("a", "second")
		valve.breakAfter(written)

		assert.ErrorIs(t, c.event(reprise.EventDisconnected, 1).Err, errValve)
		c.flush()
		assert.Equal(t, want, waiting(sub), "after %d bytes", written)
	}
}

func TestWhatWasWrittenIsNotSentAgain(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	sub := c.subscribe("a", nil)
	asked := c.ask("a")
	next(t, sub)

	c.outage(proxy)
	assert.ErrorIs(t, testkit.Receive(t, asked), reprise.ErrDisconnected)
	proxy.Resume()
	c.flush()
	assert.Empty(t, frames(proxy, proxy.Attempts(), "PUB"))
}

func TestARequestWaitsForTheNextLink(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	c := connect(t, s.URL())
	c.echo("echo")
	require.NoError(t, testkit.Receive(t, c.ask("echo")))

	s.Stop()
	c.event(reprise.EventDisconnected, 1)
	asked := c.ask("echo")
	requireSilent(t, asked)
	require.NoError(t, s.Restart(t.Context()))
	assert.NoError(t, testkit.Receive(t, asked))
}

func TestReconnectBuffer(t *testing.T) {
	t.Parallel()
	filler := strings.Repeat("x", 100)
	c, proxy, _ := proxied(t, reprise.Config{ReconnectBuffer: 100})
	sub := c.subscribe("a", nil)
	c.outage(proxy)
	c.queue("a", filler)
	assert.ErrorIs(t, c.Publish(within(t, moment), "a", []byte("refused")), reprise.ErrBufferFull)
	blocked := start(func() error { return c.Publish(t.Context(), "a", []byte("waited")) })
	requireSilent(t, blocked)

	proxy.Resume()
	require.NoError(t, testkit.Receive(t, blocked))
	c.flush()
	assert.Equal(t, []string{filler, "waited"}, waiting(sub))
}

func TestNoReconnectBuffer(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{ReconnectBuffer: -1})
	c.outage(proxy)
	assert.ErrorIs(t, c.Publish(patient(t), "a", nil), reprise.ErrDisconnected)
	assert.ErrorIs(t, testkit.Receive(t, c.ask("a")), reprise.ErrDisconnected)
	proxy.Resume()
	c.requireAlive()
}

func TestEventsComeInOrder(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{})
	c.outage(proxy)
	testkit.Await(t, "more attempts", func() bool { return proxy.Attempts() > 4 })
	proxy.Resume()
	c.flush()
	require.NoError(t, c.Close())
	require.NoError(t, c.Close())

	var kinds []string
	for _, e := range c.events {
		kinds = append(kinds, e.Kind.String())
	}
	assert.Equal(t, []string{"connected", "disconnected", "error", "reconnected", "closed"}, kinds)
}

func TestABlockedEventCallbackStopsNothingElse(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	c := connectWith(t, serve(t, "").URL(), reprise.Config{OnEvent: func(reprise.Event) { <-release }})
	require.NoError(t, c.Reconnect(patient(t)))
	c.requireAlive()
}

func TestMaxReconnects(t *testing.T) {
	t.Parallel()
	for limit, want := range map[int]struct {
		connections int
		cause       error
	}{2: {3, reprise.ErrNoServers}, -1: {1, reprise.ErrDisconnected}} {
		c, proxy, _ := proxied(t, reprise.Config{MaxReconnects: limit})
		sub := c.subscribe("a", nil)
		c.outage(proxy)

		assert.ErrorIs(t, c.event(reprise.EventClosed, 1).Err, want.cause)
		testkit.Receive(t, c.Done())
		assert.Equal(t, want.connections, proxy.Attempts())
		assert.ErrorIs(t, c.Err(), reprise.ErrClosed)
		_, err := sub.Next(patient(t))
		assert.ErrorIs(t, err, want.cause)
	}
}

func TestReconnectDelayFollowsEachFailedRound(t *testing.T) {
	t.Parallel()
	var rounds []int
	c, proxy, _ := proxied(t, reprise.Config{MaxReconnects: 4, ReconnectDelay: func(round int) time.Duration {
		rounds = append(rounds, round)
		return moment
	}})
	began := time.Now()
	c.outage(proxy)
	testkit.Receive(t, c.Done())
	assert.Equal(t, []int{1, 2, 3}, rounds, "the first round has no wait")
	assert.GreaterOrEqual(t, time.Since(began), 3*moment)
}

func TestAServerThatKeepsHangingUpIsNotDialledInALoop(t *testing.T) {
	t.Parallel()
	peer := newPeer(t, func(l *testkit.Link) { l.Handshake() })
	waits := make(chan int, 1)
	connectWith(t, peer.URL(), reprise.Config{ReconnectDelay: func(round int) time.Duration {
		waits <- round
		return time.Hour
	}})
	assert.Equal(t, 1, testkit.Receive(t, waits))
}

func TestForcedReconnect(t *testing.T) {
	t.Parallel()
	a, b := serve(t, ""), serve(t, "")
	watcher := connect(t, a.URL()).subscribe("x", nil)
	c := connectWith(t, a.URL()+","+b.URL(), reprise.Config{KeepOrder: true})
	c.queue("x", "queued before")
	require.NoError(t, c.Reconnect(patient(t)))
	assert.Equal(t, b.URL(), c.ServerInfo().URL)
	assert.Equal(t, "queued before", string(next(t, watcher).Data))

	a.Stop()
	b.Stop()
	assert.ErrorIs(t, c.Reconnect(within(t, moment)), context.DeadlineExceeded)
	require.NoError(t, b.Restart(t.Context()))
	never := connectWith(t, b.URL(), reprise.Config{MaxReconnects: -1})
	assert.ErrorIs(t, never.Reconnect(patient(t)), reprise.ErrInvalidConfig)
}

func TestSetServers(t *testing.T) {
	t.Parallel()
	a, b := serve(t, ""), serve(t, "authorization { token: other }")
	c := connect(t, a.URL())
	assert.ErrorIs(t, c.SetServers("http://"+b.Addr()), reprise.ErrInvalidURL)
	assert.Equal(t, []string{a.URL()}, c.Servers())

	require.NoError(t, c.SetServers(b.urlAs("other")))
	assert.Equal(t, a.URL(), c.ServerInfo().URL)
	require.NoError(t, c.Reconnect(patient(t)))
	assert.Equal(t, b.URL(), c.ServerInfo().URL)
	assert.Equal(t, []string{b.URL()}, c.Servers())
}

func TestDiscoveryLameDuckAndFailover(t *testing.T) {
	t.Parallel()
	servers := serveCluster(t, `authorization { user: me, password: secret }`)
	seed := servers[0].urlAs("me:secret")
	c := connect(t, seed)
	sub := c.subscribe("a", nil)
	c.event(reprise.EventServersDiscovered, 1)
	testkit.Await(t, "three servers", func() bool { return len(c.Servers()) == 3 })
	assert.ElementsMatch(t, []string{servers[0].URL(), servers[1].URL(), servers[2].URL()}, c.Servers())
	assert.Equal(t, "natstest", c.ServerInfo().Cluster)

	blind := connectWith(t, seed, reprise.Config{NoDiscovery: true})
	assert.Equal(t, []string{servers[0].URL()}, blind.Servers())
	require.NoError(t, blind.Close())

	require.NoError(t, servers[0].LameDuck(t.Context()))
	second := c.event(reprise.EventReconnected, 1).Server
	warnings := c.seen(reprise.EventLameDuck)
	assert.Equal(t, []reprise.Event{{Kind: reprise.EventLameDuck, Server: servers[0].URL()}}, warnings)

	for _, s := range servers {
		if s.URL() == second {
			s.Stop()
		}
	}
	assert.NotEqual(t, second, c.event(reprise.EventReconnected, 2).Server)
	c.publish("a", "on the third")
	assert.Equal(t, []string{"on the third"}, waiting(sub))
}

func TestKeepalivePingsAnIdleLink(t *testing.T) {
	t.Parallel()
	c, proxy, _ := proxied(t, reprise.Config{PingInterval: 5 * time.Millisecond, MaxPingsOut: 1000})
	_, quiet, _ := proxied(t, reprise.Config{PingInterval: -1})
	testkit.Await(t, "pings", func() bool { return len(frames(proxy, 1, "PING")) > 5 })
	assert.Zero(t, c.Stats().Reconnects)
	assert.Len(t, frames(quiet, 1, "PING"), 1, "that of the handshake")
}

func TestTheThirdUnansweredPingEndsTheLink(t *testing.T) {
	t.Parallel()
	const answered = 3
	pings := make(chan int, 1)
	peer := newPeer(t, func(l *testkit.Link) {
		l.Handshake()
		n := 0
		for _, ok := l.Next(); ok; _, ok = l.Next() {
			if n++; n <= answered {
				l.Send("PONG\r\n")
			}
		}
		pings <- n
	})
	c := connectWith(t, peer.URL(), reprise.Config{PingInterval: 400 * time.Millisecond, MaxReconnects: -1})
	assert.ErrorIs(t, c.event(reprise.EventDisconnected, 1).Err, reprise.ErrStaleConnection)
	assert.Equal(t, answered+2, testkit.Receive(t, pings))
}

func TestTheServersPingsAreAnswered(t *testing.T) {
	t.Parallel()
	proxy := testkit.NewProxy(t, serve(t, `ping_interval: "10ms", ping_max: 1000`).URL())
	connect(t, proxy.URL())
	testkit.Await(t, "pongs", func() bool { return proxy.Pongs() >= 3 })
}
