// These tests drive the core connection through its public API, against real
// servers and, for faults that those cannot show, a scripted peer.
package core_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	patience = testkit.Patience
	// moment is a time that a test can let run out.
	moment = 50 * time.Millisecond
)

func within(t *testing.T, limit time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

func patient(t *testing.T) context.Context {
	t.Helper()
	return within(t, patience)
}

// client is a connection with the record of its events.
type client struct {
	*reprise.Conn

	t      *testing.T
	mu     sync.Mutex
	events []reprise.Event
}

// dial connects with timings that suit a test, where cfg leaves them open.
func dial(t *testing.T, urls string, cfg reprise.Config) (*client, error) {
	t.Helper()
	c := &client{t: t}
	onEvent := cfg.OnEvent
	cfg.OnEvent = func(e reprise.Event) {
		c.mu.Lock()
		c.events = append(c.events, e)
		c.mu.Unlock()
		if onEvent != nil {
			onEvent(e)
		}
	}
	if cfg.ConnectTimeout == 0 {
		cfg.ConnectTimeout = patience
	}
	if cfg.ReconnectDelay == nil {
		cfg.ReconnectDelay = func(int) time.Duration { return 5 * time.Millisecond }
	}
	var err error
	if c.Conn, err = reprise.Connect(patient(t), urls, &cfg); err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = c.Close() })
	return c, nil
}

func connectWith(t *testing.T, urls string, cfg reprise.Config) *client {
	t.Helper()
	c, err := dial(t, urls, cfg)
	require.NoError(t, err)
	return c
}

func connect(t *testing.T, urls string) *client {
	t.Helper()
	return connectWith(t, urls, reprise.Config{})
}

// proxied connects to a new server through a proxy.
func proxied(t *testing.T, cfg reprise.Config) (*client, *testkit.Proxy, server) {
	t.Helper()
	s := serve(t, "")
	proxy := testkit.NewProxy(t, s.URL())
	return connectWith(t, proxy.URL(), cfg), proxy, s
}

// seen returns the events of some kinds so far.
func (c *client) seen(kinds ...reprise.EventKind) []reprise.Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.events), func(e reprise.Event) bool { return !slices.Contains(kinds, e.Kind) })
}

// event waits for the n-th event of a kind, from 1.
func (c *client) event(kind reprise.EventKind, n int) reprise.Event {
	c.t.Helper()
	testkit.Await(c.t, fmt.Sprintf("event %q number %d", kind, n), func() bool { return len(c.seen(kind)) >= n })
	return c.seen(kind)[n-1]
}

// outage breaks the link, and keeps it down until the proxy resumes.
func (c *client) outage(proxy *testkit.Proxy) {
	c.t.Helper()
	earlier := len(c.seen(reprise.EventDisconnected))
	proxy.Refuse()
	proxy.Cut()
	c.event(reprise.EventDisconnected, earlier+1)
}

func (c *client) flush() {
	c.t.Helper()
	require.NoError(c.t, c.Flush(patient(c.t)))
}

// subscribe returns a subscription that the server knows of.
func (c *client) subscribe(subject string, o *reprise.SubscribeOptions) *reprise.Subscription {
	c.t.Helper()
	sub, err := c.Subscribe(subject, o)
	require.NoError(c.t, err)
	c.flush()
	return sub
}

func (c *client) queue(subject string, payloads ...string) {
	c.t.Helper()
	for _, data := range payloads {
		require.NoError(c.t, c.Publish(patient(c.t), subject, []byte(data)))
	}
}

// publish returns when the connection's own subscriptions have the messages.
func (c *client) publish(subject string, payloads ...string) {
	c.t.Helper()
	c.queue(subject, payloads...)
	c.flush()
}

// echo answers each request on subject with its own payload.
func (c *client) echo(subject string) {
	c.t.Helper()
	sub := c.subscribe(subject, nil)
	ctx := c.t.Context()
	start(func() error { return sub.Consume(ctx, func(m *msg.Msg) { _ = c.Respond(ctx, m, m.Data) }) })
}

// requireAlive sends a message through the server and back.
func (c *client) requireAlive() {
	c.t.Helper()
	sub := c.subscribe(c.NewInbox(), &reprise.SubscribeOptions{UnsubscribeAfter: 1})
	c.publish(sub.Subject(), "alive")
	require.Equal(c.t, "alive", string(next(c.t, sub).Data))
}

func next(t *testing.T, sub *reprise.Subscription) *msg.Msg {
	t.Helper()
	m, err := sub.Next(patient(t))
	require.NoError(t, err)
	return m
}

// waiting takes the payloads that have arrived.
func waiting(sub *reprise.Subscription) []string {
	var payloads []string
	for m, _ := sub.TryNext(); m != nil; m, _ = sub.TryNext() {
		payloads = append(payloads, string(m.Data))
	}
	return payloads
}

// start runs fn in a goroutine.
func start(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}

// requireSilent checks that a call still blocks. No event shows that, so it gives the call a moment to return.
func requireSilent[T any](t *testing.T, ch <-chan T) {
	t.Helper()
	select {
	case v := <-ch:
		require.FailNow(t, "it came too early", "%v", v)
	case <-time.After(moment):
	}
}

// frames returns the raw frames of some operations on one link.
func frames(proxy *testkit.Proxy, link int, ops ...string) []string {
	var raw []string
	for _, f := range proxy.Frames() {
		if f.Link == link && slices.Contains(ops, f.Op) {
			raw = append(raw, f.Raw)
		}
	}
	return raw
}

func statsOf(t *testing.T, s server) natstest.Stats {
	t.Helper()
	stats, err := s.Stats(t.Context())
	require.NoError(t, err)
	return stats
}

func awaitStats(t *testing.T, s server, want natstest.Stats) {
	t.Helper()
	testkit.Await(t, "the server's counts", func() error {
		stats, err := s.Stats(t.Context())
		return cmp.Or(err, testkit.Equal(want, stats))
	})
}
