package worker

import (
	"context"
	"sync"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// renewalSpacing keeps leases that end at slightly different times from each ringing the alarm.
const renewalSpacing = 2 * time.Millisecond

// dispatcher drives the scheduler. It passes events in under its one lock, and carries
// out the scheduler's decisions once it has released that.
type dispatcher struct {
	run *run
	// handling is the parent of the handlers' contexts.
	handling context.Context
	// done is closed when the run has stopped and holds nothing.
	done chan struct{}
	// doubted wakes whoever brings an ordered run into step with its consumer.
	doubted chan struct{}

	mu         sync.Mutex
	sched      *sched.Scheduler[work]
	alarm      clock.Alarm
	feeds      [sched.Sources]*feed
	prefetch   [sched.Sources]prefetchSizer
	slots      slotPool
	reading    bool          // The controls have been asked for, and not read since.
	controlAt  clock.Instant // When they were last read.
	settledAt  clock.Instant
	breaks     uint64 // The run's count of broken links, as the scheduler last heard of it.
	falseFloor uint64 // An ack floor that the consumer's info reports, and that an ordered run has ceased to believe.
	closed     bool
}

// followUp is what must be done after an event, outside the lock.
type followUp struct {
	pull        [sched.Sources]*receive.Flow
	readControl bool
}

func newDispatcher(handling context.Context, r *run, control sched.Control) *dispatcher {
	d := &dispatcher{run: r, handling: handling, done: make(chan struct{}), doubted: make(chan struct{}, 1)}
	d.sched = sched.New[work](sched.Config{
		Slots: r.cfg.Concurrency, Prefetch: r.cfg.Prefetch, Keys: r.keys,
	}, control, r.checkedAt)
	d.sched.PauseKeys(r.pausedAtStart, r.checkedAt)
	d.alarm = clock.NewAlarm(r.clock, d.ring)
	d.slots.init(&d.mu, r.serveSlot)
	return d
}

// event passes an event to the scheduler, and acts on the result.
func (d *dispatcher) event(apply func(now clock.Instant)) {
	d.mu.Lock()
	now := d.run.clock.Now()
	apply(now)
	next := d.react(now)
	d.mu.Unlock()
	d.follow(next)
}

// react brings the slots, the alarm and the pulls in line with the scheduler.
func (d *dispatcher) react(now clock.Instant) (next followUp) {
	if d.closed {
		return next
	}
	if d.sched.Done() {
		d.closed = true
		d.alarm.Clear()
		d.slots.close()
		close(d.done)
		return next
	}
	if !d.slots.waking && d.sched.CanStart(now) {
		d.slots.wakeOne()
	}
	for source, f := range d.feeds {
		if f == nil {
			continue
		}
		if allowed := f.arrived + uint64(d.sched.Wanted(sched.Source(source), now)); allowed != f.allowed {
			f.allowed, next.pull[source] = allowed, f.flow
			f.flow.Allow(allowed)
		}
	}
	if !d.reading && d.sched.NeedsControl(now) {
		d.reading, next.readControl = true, true
	}
	for d.sched.HasChores() {
		chore, found := d.sched.NextChore(now)
		if !found {
			break
		}
		go d.run.doChore(chore)
	}
	if d.sched.OutOfStep() {
		select {
		case d.doubted <- struct{}{}:
		default:
		}
	}
	d.alarm.Set(d.sched.Deadline(now))
	return next
}

func (d *dispatcher) follow(next followUp) {
	for _, flow := range next.pull {
		if flow != nil {
			flow.Pull()
		}
	}
	if next.readControl {
		d.run.source.info.request()
	}
}

// attach makes f the feed of its source.
func (d *dispatcher) attach(f *feed) { d.event(func(clock.Instant) { d.feeds[f.source] = f }) }

// detach ends pulling from f. If its consumer is gone, so are the leases, which are looked at now.
func (d *dispatcher) detach(f *feed) {
	d.event(func(now clock.Instant) {
		d.feeds[f.source] = nil
		d.sched.Renewed(nil, now, now)
	})
}

func (d *dispatcher) arrived(f *feed, batch []*receive.Delivery) {
	arrivals := f.describe(d.run, batch)
	defer clear(arrivals)
	d.event(func(now clock.Instant) {
		if breaks := d.run.linkBreaks.Load(); breaks != d.breaks {
			d.breaks = breaks
			d.sched.Doubt(now) // A server that has restarted can use a delivery's sequence again.
		}
		f.arrived += uint64(len(batch))
		for i := range arrivals {
			d.undo(d.sched.RewindFor(&arrivals[i].Arrival, now))
			d.sched.Arrived(arrivals[i].work, arrivals[i].Arrival, now)
		}
	})
}

// controlRead takes the controls from a read of the consumer's info, unless a later read has overtaken it.
func (d *dispatcher) controlRead(read *reading, control sched.Control) {
	d.event(func(now clock.Instant) {
		if d.reading = false; read.answered < d.controlAt {
			return
		}
		if d.controlAt = read.answered; read.err != nil {
			d.sched.ControlUnreadable()
		} else {
			d.sched.ControlRead(control, now)
		}
	})
}

func (d *dispatcher) notStored(j job) {
	d.event(func(now clock.Instant) { d.sched.NotStored(j, now) })
}

// forget ends the work on the messages of a shelf that the run no longer owns.
func (d *dispatcher) forget(s *shelf) {
	d.event(func(now clock.Instant) {
		d.sched.Forget(s.number, now)
		d.slots.cancelFunc(ack.ErrLeaseLost, func(w *work) bool { return w.feed.shelf == s })
	})
}

// letGo forgets a shelf unless one of its messages is being handled, and reports whether it has.
func (d *dispatcher) letGo(s *shelf) (done bool) {
	d.event(func(now clock.Instant) {
		if done = !d.sched.IsAtWorkOn(s.number); done {
			s.until.Store(0)
			d.sched.Forget(s.number, now)
		}
	})
	return done
}

// ring is the alarm's function.
func (d *dispatcher) ring() {
	var plan sched.Plan[work]
	d.event(func(now clock.Instant) {
		d.alarm.Clear()
		d.sched.Tick(now, &plan)
		d.slots.cancel(plan.Lapsed, ack.ErrLeaseLost)
		for source, slowed := range plan.Slowed {
			if slowed {
				d.prefetch[source] = prefetchSizer{}
			}
		}
	})
	if len(plan.Renew) > 0 {
		d.keepLeases(plan.Renew)
	}
	for _, j := range plan.Nak {
		d.run.nak(&j.Msg)
		d.ended(j, new(ending))
	}
	d.run.requeueAll(plan.Store)
}

// keepLeases renews what needs it, and ends the work on a message whose lease is lost.
func (d *dispatcher) keepLeases(held []job) {
	now, next := d.run.clock.Now(), clock.Never
	var lost []job
	for _, j := range held {
		by, kept := j.Msg.delivery.KeepLease(now)
		if next = min(next, by); !kept {
			j.Msg.delivery.Abandon()
			lost = append(lost, j)
		}
	}
	d.event(func(now clock.Instant) {
		d.sched.Renewed(lost, max(next, now.Add(renewalSpacing)), now)
		d.slots.cancel(lost, ack.ErrLeaseLost)
	})
}

func (d *dispatcher) stop()       { d.event(func(clock.Instant) { d.sched.Stop() }) }
func (d *dispatcher) pullsEnded() { d.event(d.sched.PullsEnded) }

// abort ends the run. It returns what was not settled, and how many of those had a slot.
func (d *dispatcher) abort() (unsettled []job, running int) {
	d.event(func(now clock.Instant) {
		running = d.sched.Running()
		unsettled, d.settledAt = d.sched.Abort(), now
	})
	return unsettled, running
}
