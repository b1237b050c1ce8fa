package receive

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/denial"
)

// Handle is the consumer's handle in package jetstream, which knows the API and its errors.
type Handle interface {
	// ReadInfo reads the consumer's info, and passes it on to [Source.Update]. denied says
	// that the error is the server's word that the consumer does not exist.
	ReadInfo(ctx context.Context) (denied bool, err error)
	// TakeInfo does the same with the answer to a request on InfoSubject, and returns only a denial.
	TakeInfo(answer []byte) (denied error)
	// GoneError says that the consumer no longer exists.
	GoneError(cause error) error
}

// Address says where a consumer is reached.
type Address struct {
	Stream, Name             string
	PullSubject, InfoSubject string
}

// Source is a consumer, with the state that all flows from one handle share.
type Source struct {
	acker   Acker
	address Address
	handle  Handle
	timeout time.Duration // Of a confirmed ack whose context has no deadline.

	readAt      atomic.Int64 // The clock.Instant at which the info was last read or asked for.
	confirmedAt atomic.Int64 // When it was last read.
	troubledAt  atomic.Int64 // Since when fetches have had no answer, or 0.
	fetchPin    atomic.Pointer[string]

	mu          sync.Mutex
	idleFetches []*session // Inboxes for Fetch to use again.
	denials     denial.Run
}

// NewSource returns a source that is ready after its first Update.
func NewSource(engine *conn.Conn, a Address, h Handle, timeout time.Duration) *Source {
	c := &Source{address: a, handle: h, timeout: timeout}
	c.acker.source, c.acker.engine, c.acker.clock, c.acker.pacer = c, engine, engine.Clock(), engine.Pacer()
	return c
}

// Update takes the limits of an info that has just been read.
func (c *Source) Update(l *Limits) {
	c.acker.limits.Store(l)
	now := int64(c.acker.clock.Now())
	c.readAt.Store(now)
	c.confirmedAt.Store(now)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.denials = denial.Run{}
}

// Limits returns those of the last Update.
func (c *Source) Limits() *Limits { return c.acker.limits.Load() }

// Acker returns the way back for the source's deliveries.
func (c *Source) Acker() *Acker { return &c.acker }

// Invalidate refuses the acks of all deliveries so far, since their consumer has been deleted.
func (c *Source) Invalidate() { c.acker.staleBefore.Store(int64(c.acker.clock.Now())) }
