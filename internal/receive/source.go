package receive

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/denial"
	"github.com/reprise-go/reprise/internal/pull"
	"github.com/reprise-go/reprise/internal/wire"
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
	engine  *conn.Conn
	clock   clock.Clock
	acker   *acking.Acker
	budget  *pull.Budget
	address Address
	handle  Handle
	timeout time.Duration // Of a request.

	limits      atomic.Pointer[Limits]
	readAt      atomic.Int64 // The clock.Instant at which the info was last read or asked for.
	confirmedAt atomic.Int64 // When it was last read.
	troubledAt  atomic.Int64 // Since when fetches have had no answer, or 0.
	fetchPin    atomic.Pointer[string]
	// snapshot and largestSeen are as in pull.Machine.SetSnapshot.
	snapshot    atomic.Bool
	largestSeen atomic.Int64
	handouts    handouts

	mu          sync.Mutex
	idleFetches []*session // Inboxes for Fetch to use again.
	denials     denial.Run
}

// NewSource returns a source that is ready after its first Update.
func NewSource(engine *conn.Conn, a Address, h Handle, timeout time.Duration) *Source {
	c := &Source{engine: engine, clock: engine.Clock(), address: a, handle: h, timeout: timeout}
	c.acker, c.budget = acking.NewAcker(engine, c, timeout), conn.Shared[pull.Budget](engine)
	c.handouts.source, c.handouts.alarm = c, clock.NewAlarm(c.clock, c.handouts.sweep)
	return c
}

// Update takes the limits of an info that has just been read, and the server's time in it, which may be zero.
func (c *Source) Update(l *Limits, serverTime time.Time) {
	now := c.clock.Now()
	if !serverTime.IsZero() {
		l.ServerEpoch = serverTime.Add(-time.Duration(now))
	}
	c.acker.Update(&l.Limits)
	c.limits.Store(l)
	c.readAt.Store(int64(now))
	c.confirmedAt.Store(int64(now))

	c.mu.Lock()
	defer c.mu.Unlock()
	c.denials = denial.Run{}
}

// Limits returns those of the last Update.
func (c *Source) Limits() *Limits { return c.limits.Load() }

// Acker returns the way back for the source's deliveries.
func (c *Source) Acker() *acking.Acker { return c.acker }

// GoneError implements acking.Consumer.
func (c *Source) GoneError(cause error) error { return c.handle.GoneError(cause) }

// Invalidate refuses the acks of all deliveries so far, since their consumer has been deleted.
func (c *Source) Invalidate() { c.acker.Invalidate() }

// SetSnapshot says whether the consumer has yet to deliver initial messages of DeliverLastPerSubject.
// If it takes the place of another consumer, earlier is that one's source, and otherwise nil.
func (c *Source) SetSnapshot(pending bool, earlier *Source) {
	if c.snapshot.Store(pending); earlier != nil {
		c.largestSeen.Store(earlier.largestSeen.Load())
	}
}

// followSnapshot takes a delivery that has arrived during the snapshot.
func (c *Source) followSnapshot(d *Delivery) {
	if size := int64(d.Size()); size > c.largestSeen.Load() {
		c.largestSeen.Store(size)
	}
	if d.Metadata().NumPending == 0 {
		c.snapshot.Store(false)
	}
}

// sendPull sends a pull whose reply subject is its id after inbox.
func (c *Source) sendPull(r *pull.Request, inbox string) error {
	var scratch [192]byte
	p := wire.Pub{Subject: c.address.PullSubject, Reply: inbox, ReplyID: r.ID, Data: r.AppendJSON(scratch[:0])}
	return c.engine.Send(&p, conn.Perishable)
}

// report emits an error about the consumer as an event of the connection.
func (c *Source) report(err error) {
	c.engine.Emit(conn.Event{Kind: conn.EventError, Err: fmt.Errorf("%w (consumer %s on stream %s)", err, c.address.Name, c.address.Stream)})
}
