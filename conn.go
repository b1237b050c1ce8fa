package reprise

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// Conn is a connection to a NATS server or cluster. When its link breaks it
// reconnects, restores its subscriptions and sends what was queued meanwhile.
type Conn conn.Conn

func (c *Conn) engine() *conn.Conn { return (*conn.Conn)(c) }

// Connect connects to one of the servers in urls, a comma-separated list. It tries each server once.
// The context bounds only this call, not the life of the connection.
//
// A URL has the form [nats:// or tls://][user:password@ or token@]host[:port]. For WebSocket, every URL
// of the list begins with ws:// or wss://, and may end in a path and a query.
func Connect(ctx context.Context, urls string, cfg *Config) (*Conn, error) {
	if cfg == nil {
		cfg = new(Config)
	}
	settings, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	engine, err := conn.Connect(ctx, urls, settings)
	return (*Conn)(engine), err
}

// Publish queues a message, and waits only while the write buffer is full. The
// caller may reuse data once it returns. After an error nothing is sent.
//
// Core NATS delivers at most once: what was written to a link that then breaks
// may be lost. Publish through JetStream to know that a message is stored.
func (c *Conn) Publish(ctx context.Context, subject string, data []byte) error {
	if err := wire.CheckFilter(subject); err != nil {
		return err
	}
	return c.engine().Publish(ctx, &wire.Pub{Subject: subject, Data: data})
}

// PublishMsg is Publish for a message with a header or a reply subject.
func (c *Conn) PublishMsg(ctx context.Context, m *msg.Msg) error {
	p, err := conn.Outgoing(m)
	if err != nil {
		return err
	}
	return c.engine().Publish(ctx, &p)
}

// Flush returns once a server has handled everything that was queued before the call. If the link is
// down or breaks, Flush waits for the next one. It cannot confirm what was written to a link that broke.
//
// Flush also sends the delayed NAKs that the connection is holding for a burst or timing itself, each
// with its exact remaining delay. See [Config.NakPacing] and [Config.ServerTimedNaks].
func (c *Conn) Flush(ctx context.Context) error { return c.engine().Flush(ctx) }

// Drain closes the connection without dropping work. Subscriptions and JetStream loops stop taking new
// messages and finish those that they have; then Drain flushes and closes. If ctx ends first, or 30 s
// pass when ctx has no deadline, Drain closes at once and returns the context's error. If Close
// interrupts it, Drain returns ErrClosed.
//
// Drain also waits for the messages of a JetStream Fetch to get their final ack:
//   - For a message whose lease is being renewed, or whose Fetch the drain has ended, it waits for as
//     long as the lease lasts.
//   - For the other messages, it stops waiting once 2 s pass in which no message gets its final ack.
//
// When Drain is called from a callback or the body of a receive loop, it cannot wait for that loop. It
// then returns at once and finishes in the background; see [Conn.Done].
func (c *Conn) Drain(ctx context.Context) error { return c.engine().Drain(ctx) }

// Close ends the connection. It NAKs the JetStream messages that are still buffered, so that other
// clients get them, and sends what is queued. It waits up to 2 s for the server to confirm that, and
// otherwise returns ErrUnsent. Close may be called more than once, and from any goroutine or callback.
func (c *Conn) Close() error { return c.engine().Close() }

// Done is closed when the connection has ended, by Close, by Drain or by giving up.
func (c *Conn) Done() <-chan struct{} { return c.engine().Done() }

// Err returns nil while the connection lives. After that it returns an error that
// matches ErrClosed, and also the cause if the connection gave up by itself.
func (c *Conn) Err() error { return c.engine().Ended() }

// Reconnect flushes, drops the link and waits for a new one, which is to another server if the pool has
// one. If the link is already down, Reconnect only waits for the new one.
func (c *Conn) Reconnect(ctx context.Context) error { return c.engine().Reconnect(ctx) }

// RTT measures one round trip to the server. It fails with ErrDisconnected while
// there is no link.
func (c *Conn) RTT(ctx context.Context) (time.Duration, error) { return c.engine().RTT(ctx) }

// NewInbox returns a subject, under the connection's InboxPrefix, that nobody else uses.
func (c *Conn) NewInbox() string { return c.engine().NewInbox() }

// NewID returns a nuid: 22 letters and digits that are unique across processes.
func NewID() string { return conn.NewID() }
