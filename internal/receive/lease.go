package receive

import (
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

// Lease returns when the lease began, at the arrival or the last progress ack, and its length.
func (d *Delivery) Lease() (start time.Time, length time.Duration) {
	if d = d.original(); d.acker == nil {
		return time.Time{}, 0
	}
	return d.acker.clock.Time(d.leasedAt()), d.acker.limits.Load().lease(d)
}

func (d *Delivery) leasedAt() clock.Instant { return max(d.arrived, clock.Instant(d.renewed.Load())) }

func (d *Delivery) extendLease(from clock.Instant) {
	if from > d.leasedAt() {
		d.renewed.Store(int64(from))
	}
}

// Lapsed reports whether the server may have given the message to another client.
func (d *Delivery) Lapsed() bool {
	return d.acker.clock.Now().Sub(d.leasedAt()) >= d.acker.limits.Load().lease(d) || d.acker.isStale(d)
}

// ComesBack reports whether the server would deliver the message again.
func (d *Delivery) ComesBack() bool { return d.acker.limits.Load().comesBack(d) }

// HandBack asks for the message again after a delay, which may be 0. Once the lease has
// lapsed it fails with [ack.ErrLeaseLost], since a NAK would act on another's delivery.
func (d *Delivery) HandBack(delay time.Duration) error {
	if d.Lapsed() {
		return ack.ErrLeaseLost
	}
	return d.Send(ack.Nak, ack.Millis(delay))
}

// KeepLease renews the lease once a quarter of it has passed. Whoever holds the delivery
// calls it again by the instant that it returns. It reports false when the lease is lost.
//
// Only a renewal that the server has confirmed counts: on a stalled link, a lease would
// otherwise seem to last for ever.
func (d *Delivery) KeepLease(now clock.Instant) (next clock.Instant, held bool) {
	if d.Acked() || d.acker.source == nil {
		return clock.Never, true
	}
	lease, start, underWay := d.acker.limits.Load().lease(d), d.arrived, false
	if last := d.renewal.Load(); last != nil {
		underWay = !last.over.Load()
		start = clock.Instant(last.leaseStart.Load())
	}
	// The server began to count before the message arrived, and an ack needs time to reach it.
	end := start.Add(lease - min(lease/16, time.Second))
	if now >= end || d.acker.isStale(d) {
		return clock.Never, false
	}
	if now.Sub(start) >= lease/4 && !underWay {
		d.renew(start, now)
	}
	return min(now.Add(checkInterval(lease)), end), true
}

// checkInterval is short enough that a healthy link always leaves more than half of a lease.
func checkInterval(lease time.Duration) time.Duration { return max(lease/8, time.Millisecond) }

// renewal is a progress ack that awaits its confirmation. It is a conn.Waiter.
type renewal struct {
	delivery   *Delivery
	sent       clock.Instant
	leaseStart atomic.Int64 // The clock.Instant from which the server is known to count.
	over       atomic.Bool
}

func (d *Delivery) renew(leaseStart, now clock.Instant) {
	r, engine := &renewal{delivery: d, sent: now}, d.acker.engine
	r.leaseStart.Store(int64(leaseStart))
	id, err := engine.Expect(d.reply, r)
	if err != nil {
		return
	}
	if d.queueAck(&outgoingAck{kind: ack.Progress, confirmID: id}) != nil {
		engine.Forget(id) // The next check tries again.
		return
	}
	d.renewal.Store(r)
	time.AfterFunc(confirmSilence, func() {
		engine.Forget(id)
		r.over.Store(true)
	})
}

func (r *renewal) Answer(*wire.Frame) {
	r.delivery.extendLease(r.sent)
	r.leaseStart.Store(int64(r.sent))
	r.over.Store(true)
}

func (r *renewal) Fail(error) { r.over.Store(true) }
