package conn

import (
	"context"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

// Holder keeps frames back from the outbox, as the pacer of delayed NAKs does. Its methods
// are called with no lock held.
type Holder interface {
	// LinkUp says that there is a new link. It must not wait.
	LinkUp()
	// Flush queues all that is held. It fails with ErrDisconnected if the link breaks first.
	Flush(ctx context.Context) error
	// Close is Flush for the last time.
	Close(ctx context.Context)
	// Holds reports whether a frame would be lost without a Flush.
	Holds() bool
	// Shrink gives back the memory that a burst took.
	Shrink()
}

// Holder returns what Config.NewHolder has made.
func (c *Conn) Holder() Holder { return c.holder }

// Burst queues the frames that a holder lets go, under one lock. It ignores the outbox's
// limits, since these frames were promised to be sent.
type Burst struct {
	conn       *Conn
	perishable bool
}

// OpenBurst starts a burst, which must be closed. Unless onlyLink is 0, its frames go out on the
// link that came up at that instant or not at all, and it reports false if that link is gone.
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

// Add is SendTo within a burst.
func (b Burst) Add(subject string, requestID uint64, body []byte) {
	c, p := b.conn, wire.Pub{Subject: subject, Data: body}
	if b.perishable {
		c.out.perishable = append(c.out.perishable, len(c.out.frames))
	}
	c.requests.address(&p, requestID)
	c.enqueue(&p)
}

// Close has the burst written.
func (b Burst) Close() {
	if b.perishable {
		b.conn.hurryReader() // As after a pull, a delivery is awaited.
	}
	b.conn.wakeWriter()
	b.conn.mu.Unlock()
}
