package acking

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
)

const ms = time.Millisecond

// sent is an ack as it was put on the link, at a time since the rig's start.
type sent struct {
	Seq  uint64
	Body string
	At   time.Duration
}

// rig is an acker with its pacer, on a link that records. In a bubble it starts on a multiple of the period.
type rig struct {
	*Acker
	start clock.Instant
	skew  atomic.Int64 // What has been added to the wall clock.

	mu       sync.Mutex
	linkedAt linkID
	stalled  bool
	trip     time.Duration
	pings    []func(bool) // Those that a stall holds back.
	pinged   int
	sent     []sent
	// onSend, unless nil, is told of each frame, with the lock held.
	onSend func(s sent, perishable bool)

	// deliveries is the consumer's own sequence. One that did not rise would look like a reset.
	deliveries atomic.Uint64
}

func newRig(s Settings, leases ...time.Duration) *rig {
	c := clock.Start()
	r := &rig{Acker: &Acker{clock: c, consumer: noConsumer{}}, start: c.Now(), linkedAt: c.Now()}
	r.pacer = newPacer(s, c, r)
	r.pacer.held.wall = func() time.Time { return time.Now().Add(time.Duration(r.skew.Load())) }
	r.Update(&Limits{Leases: leases, MaxAckPending: math.MaxInt, ServerEpoch: c.Time(0)})
	return r
}

func withRig(t *testing.T, s Settings, lease time.Duration, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(s, lease)) })
}

type noConsumer struct{}

func (noConsumer) ConfirmGone(context.Context) error { return nil }
func (noConsumer) GoneError(cause error) error       { return cause }

func (r *rig) now() time.Duration { return r.clock.Now().Sub(r.start) }

// deliver returns the ticket of the first delivery of a message that has just been published.
func (r *rig) deliver(seq uint64) *Ticket { return r.deliverAs(seq, 1, time.Now()) }

func (r *rig) deliverAs(seq uint64, count int, published time.Time) *Ticket {
	t := new(Ticket)
	r.Issue(t, fmt.Sprintf("$JS.ACK.S.C.%d.%d.%d.%d.0", count, seq, r.deliveries.Add(1), published.UnixNano()), r.clock.Now())
	return t
}

func nak(t require.TestingT, ticket *Ticket, delay time.Duration) {
	require.NoError(t, ticket.Send(ack.Nak, ack.Millis(delay), ""))
}

func (r *rig) current() linkID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.linkedAt
}

func (r *rig) send(f frame, now clock.Instant, _ conn.Handling) error {
	r.sendHeld([]frame{f}, now, 0)
	return nil
}

func (r *rig) sendHeld(frames []frame, now clock.Instant, only linkID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if only != 0 && only != r.linkedAt {
		return
	}
	for _, f := range frames {
		s := sent{(&Ticket{subject: f.subject}).Metadata().StreamSeq, string(f.appendBody(nil, now)), now.Sub(r.start)}
		if r.sent = append(r.sent, s); r.onSend != nil {
			r.onSend(s, only != 0)
		}
	}
}

func (r *rig) ping(done func(answered bool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pinged++; r.stalled && r.linkedAt != 0 {
		r.pings = append(r.pings, done)
		return
	}
	link := r.linkedAt
	time.AfterFunc(r.trip, func() { done(link != 0 && link == r.current()) })
}

// change alters the link, ends a stall, and answers or fails the pings that it held back.
func (r *rig) change(answered bool, alter func()) {
	r.mu.Lock()
	pings := r.pings
	r.pings, r.stalled = nil, false
	alter()
	r.mu.Unlock()
	for _, done := range pings {
		done(answered)
	}
}

func (r *rig) stall() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stalled = true
}

func (r *rig) resume()                    { r.change(true, func() {}) }
func (r *rig) cut()                       { r.change(false, func() { r.linkedAt = 0 }) }
func (r *rig) setTrip(trip time.Duration) { r.change(true, func() { r.trip = trip }) }

func (r *rig) reconnect() {
	r.change(false, func() { r.linkedAt = r.clock.Now() })
	r.pacer.LinkUp()
}

// take returns what has been sent since the last call.
func (r *rig) take() []sent {
	r.mu.Lock()
	defer r.mu.Unlock()
	got := r.sent
	r.sent = nil
	return got
}

// after lets time pass in a bubble, and then takes.
func (r *rig) after(d time.Duration) []sent {
	time.Sleep(d)
	synctest.Wait()
	return r.take()
}

func (r *rig) idle() bool {
	r.pacer.mu.Lock()
	defer r.pacer.mu.Unlock()
	return !r.pacer.alarm.IsSet()
}

func delayed(d time.Duration) string { return fmt.Sprintf(`-NAK {"delay": %d}`, d) }

func bodies(all []sent) (bodies []string) {
	for _, s := range all {
		bodies = append(bodies, s.Body)
	}
	return bodies
}
