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

// Connect connects to one of the comma-separated urls, each of the form
// [nats:// or tls://][user:password@ or token@]host[:port]. Or else all of them begin
// with ws:// or wss://, and may end in a path and a query. It tries each once.
// The context bounds the dial only.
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

// Flush returns once a server has handled all that was queued. That includes the exact
// delay of each NAK that waits for its burst or that the connection is timing; see
// [Config.ServerTimedNaks]. It waits out a reconnect, and cannot vouch for what was
// written to the link that broke.
func (c *Conn) Flush(ctx context.Context) error { return c.engine().Flush(ctx) }

// Drain closes the connection without dropping work. Subscriptions and JetStream
// loops stop taking messages and finish those that they have; then Drain flushes
// and closes. If ctx ends first, or 30 s pass when it has no deadline, Drain closes
// at once and returns the context's error. Cut short by Close, it returns ErrClosed.
//
// It also waits for fetched messages to be settled. For one that is renewed, or whose
// Fetch the drain has ended, it waits as long as the lease lasts. For any other it gives
// up once none has been settled for 2 s.
//
// From inside the body of a receive loop, Drain cannot wait for that loop. It then
// returns at once and finishes in the background; see Done.
func (c *Conn) Drain(ctx context.Context) error { return c.engine().Drain(ctx) }

// Close ends the connection. It hands back buffered JetStream messages and sends
// what is queued, waiting up to 2 s for the server; ErrUnsent says that this
// failed. It may be called again, and from any goroutine or callback.
func (c *Conn) Close() error { return c.engine().Close() }

// Done is closed when the connection has ended, by Close, by Drain or by giving up.
func (c *Conn) Done() <-chan struct{} { return c.engine().Done() }

// Err returns nil while the connection lives. After that it returns an error that
// matches ErrClosed, and also the cause if the connection gave up by itself.
func (c *Conn) Err() error { return c.engine().Ended() }

// Reconnect flushes, drops the link and waits for the next, which is to another
// server if the pool has one. While there is no link it only waits.
func (c *Conn) Reconnect(ctx context.Context) error { return c.engine().Reconnect(ctx) }

// RTT measures one round trip to the server. It fails with ErrDisconnected while
// there is no link.
func (c *Conn) RTT(ctx context.Context) (time.Duration, error) { return c.engine().RTT(ctx) }

// NewInbox returns a subject, under the connection's InboxPrefix, that nobody else uses.
func (c *Conn) NewInbox() string { return c.engine().NewInbox() }

// NewID returns a nuid: 22 letters and digits that are unique across processes.
func NewID() string { return conn.NewID() }
