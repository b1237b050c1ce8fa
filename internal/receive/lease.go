package receive

import (
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

// Lease returns when the lease began, at the arrival or the last progress ack, and its length.
func (d *Delivery) Lease() (start time.Time, length time.Duration) {
	t := &d.original().ticket
	if t.Acker() == nil {
		return time.Time{}, 0
	}
	from, length := t.Lease()
	return t.Acker().Clock().Time(from), length
}

// Lapsed reports whether the server may have given the message to another client.
func (d *Delivery) Lapsed() bool { return d.ticket.Lapsed() }

// ComesBack reports whether the server would deliver the message again.
func (d *Delivery) ComesBack() bool { return d.original().ticket.ComesBack() }

// HandBack asks for the message again after a delay, which may be 0. Once the lease has lapsed it fails
// with [ack.ErrLeaseLost], since a NAK could act on another client's delivery.
func (d *Delivery) HandBack(delay time.Duration) error {
	if d.Lapsed() {
		return ack.ErrLeaseLost
	}
	return d.Send(ack.Nak, ack.Millis(delay))
}

// KeepLease renews the lease once a quarter of it has passed. Whoever holds the delivery
// calls it again by the instant that it returns. It reports false when the lease is lost.
//
// Only a renewal that the server has confirmed counts. Otherwise a lease would seem to last for ever on
// a stalled link.
func (d *Delivery) KeepLease(now clock.Instant) (next clock.Instant, held bool) {
	if d.Acked() || d.ticket.Acker().Engine() == nil {
		return clock.Never, true
	}
	_, lease := d.ticket.Lease()
	start, underWay := d.Arrived(), false
	if last := d.renewal.Load(); last != nil {
		underWay = !last.over.Load()
		start = clock.Instant(last.leaseStart.Load())
	}
	// The server began to count before the message arrived, and an ack needs time to reach it.
	end := start.Add(lease - min(lease/16, time.Second))
	if now >= end || d.ticket.Stale() {
		return clock.Never, false
	}
	if now.Sub(start) >= lease/4 && !underWay {
		d.renew(start, now)
	}
	return min(now.Add(checkInterval(lease)), end), true
}

// checkInterval returns the time between two calls of KeepLease. It is short enough that on a healthy
// link more than half of the lease always remains.
func checkInterval(lease time.Duration) time.Duration { return max(lease/8, time.Millisecond) }

// renewal is a progress ack that awaits its confirmation. It is a conn.Waiter.
type renewal struct {
	delivery   *Delivery
	sent       clock.Instant
	leaseStart atomic.Int64 // The clock.Instant from which the server is known to count.
	over       atomic.Bool
}

func (d *Delivery) renew(leaseStart, now clock.Instant) {
	r, engine := &renewal{delivery: d, sent: now}, d.ticket.Acker().Engine()
	r.leaseStart.Store(int64(leaseStart))
	id, err := engine.Expect(d.Reply(), r)
	if err != nil {
		return
	}
	if d.ticket.SendProgress(id) != nil {
		engine.Forget(id) // The next check tries again.
		return
	}
	d.renewal.Store(r)
	time.AfterFunc(acking.ConfirmSilence, func() {
		engine.Forget(id)
		r.over.Store(true)
	})
}

func (r *renewal) Answer(*wire.Frame) {
	r.delivery.ticket.ConfirmLease(r.sent)
	r.leaseStart.Store(int64(r.sent))
	r.over.Store(true)
}

func (r *renewal) Fail(error) { r.over.Store(true) }
