package conn

import (
	"context"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

// Holder keeps frames back from the outbox, as the pacer of delayed NAKs does. Its methods
// are called with no lock held.
type Holder interface {
	// LinkUp says that there is a new link. It must not block.
	LinkUp()
	// Flush queues all that is held. It fails with ErrDisconnected if the link breaks first.
	Flush(ctx context.Context) error
	// Close is the last Flush. The holder keeps nothing back afterwards.
	Close(ctx context.Context)
	// Holds reports whether a frame would be lost without a Flush.
	Holds() bool
	// Shrink frees the memory that a burst has left allocated.
	Shrink()
}

// Holder returns what Config.NewHolder has made.
func (c *Conn) Holder() Holder { return c.holder }

// Burst queues the frames that the holder releases, all under one lock. It ignores the outbox's limits,
// since the senders of these frames were already told that they are queued.
type Burst struct {
	conn       *Conn
	perishable bool
}

// OpenBurst starts a burst, and holds the connection's lock until [Burst.Close]. If onlyLink is not 0,
// the frames go out only on the link that came up at that instant. If that link is gone, open is false
// and the burst must not be used.
func (c *Conn) OpenBurst(onlyLink clock.Instant) (b Burst, open bool) {
	c.mu.Lock()
	if onlyLink != 0 && (c.link == nil || c.link.upAt != onlyLink) {
		c.mu.Unlock()
		return b, false
	}
	return Burst{conn: c, perishable: onlyLink != 0}, true
}

// Grow makes room for size more bytes at once, so that a large burst is not copied as it grows.
func (b Burst) Grow(size int) { b.conn.out.makeRoom(size) }

// Add queues one frame of the burst, as SendTo would.
func (b Burst) Add(subject string, requestID uint64, body []byte) {
	c, p := b.conn, wire.Pub{Subject: subject, Data: body}
	if b.perishable {
		c.out.perishable = append(c.out.perishable, len(c.out.frames))
	}
	c.requests.address(&p, requestID)
	c.enqueue(&p)
}

// Close ends the burst and wakes the writer.
func (b Burst) Close() {
	if b.perishable {
		b.conn.hurryReader() // These are NAKs of timed retries, so deliveries may be about to arrive.
	}
	b.conn.wakeWriter()
	b.conn.mu.Unlock()
}
