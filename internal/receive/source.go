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
	// ReadInfo reads the consumer's info, and passes it on to [Source.Update]. denied says that err is
	// the server's answer that the consumer or its stream does not exist.
	ReadInfo(ctx context.Context) (denied bool, err error)
	// TakeInfo is like ReadInfo for an answer that has already arrived, from a request on InfoSubject.
	// It returns an error only if the answer is such a denial.
	TakeInfo(answer []byte) (denied error)
	// GoneError returns the error that says that the consumer no longer exists, wrapping cause.
	GoneError(cause error) error
}

// Address says where a consumer is reached.
type Address struct {
	Stream, Name             string
	PullSubject, InfoSubject string
}

// Source is a consumer to receive from. It holds the state that all sessions of one consumer handle share.
type Source struct {
	engine  *conn.Conn
	clock   clock.Clock
	acker   *acking.Acker
	budget  *pull.Budget
	address Address
	handle  Handle
	timeout time.Duration // The timeout of an API request.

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

// NewSource returns a Source. Call [Source.Update] before using it.
func NewSource(engine *conn.Conn, a Address, h Handle, timeout time.Duration) *Source {
	src := &Source{engine: engine, clock: engine.Clock(), address: a, handle: h, timeout: timeout}
	src.acker, src.budget = acking.NewAcker(engine, src, timeout), conn.Shared[pull.Budget](engine)
	src.handouts.source, src.handouts.alarm = src, clock.NewAlarm(src.clock, src.handouts.sweep)
	return src
}

// Update sets the limits from a consumer info that has just been read. serverTime is the info's
// timestamp, and may be zero.
func (src *Source) Update(l *Limits, serverTime time.Time) {
	now := src.clock.Now()
	if !serverTime.IsZero() {
		l.ServerEpoch = serverTime.Add(-time.Duration(now))
	}
	src.acker.Update(&l.Limits)
	src.limits.Store(l)
	src.readAt.Store(int64(now))
	src.confirmedAt.Store(int64(now))

	src.mu.Lock()
	defer src.mu.Unlock()
	src.denials = denial.Run{}
}

// Limits returns the limits that were passed to the last Update.
func (src *Source) Limits() *Limits { return src.limits.Load() }

// Acker returns the Acker that sends the acks of the source's deliveries.
func (src *Source) Acker() *acking.Acker { return src.acker }

// GoneError implements acking.Consumer.
func (src *Source) GoneError(cause error) error { return src.handle.GoneError(cause) }

// Invalidate refuses the acks of all deliveries so far, since their consumer has been deleted.
func (src *Source) Invalidate() { src.acker.Invalidate() }

// SetSnapshot says whether the consumer has yet to deliver initial messages of DeliverLastPerSubject.
// If the consumer replaces another, earlier is the other's Source, from which the size of the largest
// message is carried over. Otherwise earlier is nil.
func (src *Source) SetSnapshot(pending bool, earlier *Source) {
	if src.snapshot.Store(pending); earlier != nil {
		src.largestSeen.Store(earlier.largestSeen.Load())
	}
}

// followSnapshot records the size of a delivery that arrives during the snapshot, and ends the snapshot
// when nothing more is pending.
func (src *Source) followSnapshot(d *Delivery) {
	if size := int64(d.Size()); size > src.largestSeen.Load() {
		src.largestSeen.Store(size)
	}
	if d.Metadata().NumPending == 0 {
		src.snapshot.Store(false)
	}
}

// sendPull sends a pull. Its reply subject is inbox followed by the pull's id.
func (src *Source) sendPull(r *pull.Request, inbox string) error {
	var scratch [192]byte
	p := wire.Pub{Subject: src.address.PullSubject, Reply: inbox, ReplyID: r.ID, Data: r.AppendJSON(scratch[:0])}
	return src.engine.Send(&p, conn.Perishable)
}

// report emits an error about the consumer as an event of the connection.
func (src *Source) report(err error) {
	src.engine.Emit(conn.Event{Kind: conn.EventError, Err: fmt.Errorf("%w (consumer %s on stream %s)", err, src.address.Name, src.address.Stream)})
}
