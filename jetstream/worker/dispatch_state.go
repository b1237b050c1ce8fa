package worker

import (
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// inHand returns the number of messages in the worker's memory, without those that sleep until their due time.
func (d *dispatcher) inHand() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.InHand() - d.sched.Sleeping()
}

// lastSettled returns when the last final ack was queued, or 0.
func (d *dispatcher) lastSettled() clock.Instant {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.settledAt
}

// lastDelivered returns when the worker's own consumer last delivered, or 0.
func (d *dispatcher) lastDelivered() clock.Instant {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.DeliveredAt()
}

// wantsRescue reports whether a rescued retry could start soon.
func (d *dispatcher) wantsRescue() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.WantsRescue(d.run.clock.Now())
}

// retryFeed returns nil while no retry stream is read.
func (d *dispatcher) retryFeed() *feed {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.feeds[sched.Due]
}

// canSetAside reports whether a message may leave its consumer for the retry stream unfinished.
func (d *dispatcher) canSetAside() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.Control().CanStore
}

// isIdleStandby reports whether the worker's priority group would not serve it, and it runs nothing.
func (d *dispatcher) isIdleStandby() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.Control().Standby && d.sched.Running() == 0
}

// holdsNothing reports whether the run has no message at all, in memory or on a shelf.
func (d *dispatcher) holdsNothing() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.ShelvedCount()+d.sched.InHand() == 0
}

// load returns how many messages the run has set aside, and whether it has a slot to spare.
func (d *dispatcher) load() (setAside int, slotFree bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sched.ShelvedCount(), d.sched.Running() < d.run.cfg.Concurrency
}
