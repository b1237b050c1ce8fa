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

// renewalSpacing is the least time between two rounds of lease renewals, so that leases which end at
// nearly the same time share a round.
const renewalSpacing = 2 * time.Millisecond

// dispatcher drives the scheduler. It passes events to the scheduler under its one lock, and does the
// I/O that follows from them after it has released the lock.
type dispatcher struct {
	run *run
	// handlerCtx is the parent of the handlers' contexts.
	handlerCtx context.Context
	// done is closed when the run has stopped and holds nothing.
	done chan struct{}
	// outOfStep wakes keepOrder when an ordered run is out of step with its consumer.
	outOfStep chan struct{}

	mu           sync.Mutex
	sched        *sched.Scheduler[work]
	alarm        clock.Alarm
	feeds        [sched.Sources]*feed
	prefetch     [sched.Sources]prefetchSizer
	slots        slotPool
	controlAsked bool          // The controls have been requested, and the answer has not come.
	controlAt    clock.Instant // When the controls were last read.
	settledAt    clock.Instant
	breaks       uint64 // The run's count of broken links, as the scheduler last heard of it.
	falseFloor   uint64 // An ack floor in the consumer's info that countUnacked takes to be stale.
	closed       bool
}

// followUp is what must be done after an event, outside the lock.
type followUp struct {
	pull        [sched.Sources]*receive.Flow
	readControl bool
}

func newDispatcher(handlerCtx context.Context, r *run, control sched.Control) *dispatcher {
	d := &dispatcher{run: r, handlerCtx: handlerCtx, done: make(chan struct{}), outOfStep: make(chan struct{}, 1)}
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

// react brings the slots, the store operations and the alarm in line with the scheduler, and returns
// what to do once the lock is released.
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
	if !d.controlAsked && d.sched.NeedsControl(now) {
		d.controlAsked, next.readControl = true, true
	}
	for d.sched.HasStoreOps() {
		op, found := d.sched.NextStoreOp(now)
		if !found {
			break
		}
		go d.run.doStoreOp(op)
	}
	if d.sched.OutOfStep() {
		select {
		case d.outOfStep <- struct{}{}:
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
		d.run.consumerFeed.info.request()
	}
}

// attach makes f the feed of its source.
func (d *dispatcher) attach(f *feed) { d.event(func(clock.Instant) { d.feeds[f.source] = f }) }

// detach ends pulling from f. It also has the leases checked at once, since they are gone if f's consumer is.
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
			d.sched.MarkOutOfStep(now) // A server that has restarted can reuse a consumer sequence, which would hide a gap.
		}
		f.arrived += uint64(len(batch))
		for i := range arrivals {
			d.undo(d.sched.RewindFor(&arrivals[i].Arrival, now))
			d.sched.Arrived(arrivals[i].work, arrivals[i].Arrival, now)
		}
	})
}

// controlRead takes the controls from a read of the consumer's info, unless a later read has overtaken it.
func (d *dispatcher) controlRead(read *infoRead, control sched.Control) {
	d.event(func(now clock.Instant) {
		if d.controlAsked = false; read.answered < d.controlAt {
			return
		}
		if d.controlAt = read.answered; read.err != nil {
			d.sched.ControlUnreadable()
		} else {
			d.sched.NoteRoundTrip(read.answered.Sub(read.asked))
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

// forgetIfIdle forgets a shelf unless one of its messages is being handled, and reports whether it has.
func (d *dispatcher) forgetIfIdle(s *shelf) (done bool) {
	d.event(func(now clock.Instant) {
		if done = !d.sched.IsAtWorkOn(s.number); done {
			s.until.Store(0)
			d.sched.Forget(s.number, now)
		}
	})
	return done
}

// ring is called by the alarm. It asks the scheduler what is due, and carries that out.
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
		d.ended(j, new(jobEnd))
	}
	d.run.requeueAll(plan.Store)
}

// keepLeases renews the leases that need it, and ends the work on each message whose lease is lost.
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

// abort ends the run at once. It returns the jobs that were not settled, and how many of them had a slot.
func (d *dispatcher) abort() (unsettled []job, running int) {
	d.event(func(now clock.Instant) {
		running = d.sched.Running()
		unsettled, d.settledAt = d.sched.Abort(), now
	})
	return unsettled, running
}
