package worker

import (
	"context"
	"slices"
	"sync"

	"github.com/reprise-go/reprise/internal/receive"
)

// slot is the state of one handler goroutine. Its context is reused for one job after another, until
// something cancels it, such as a lost lease.
type slot struct {
	// The dispatcher's lock guards these. The slot's own goroutine reads them without it.
	job job
	// batch is empty unless the worker takes batches. job is then the first of the batch.
	batch  []job
	ctx    context.Context
	cancel context.CancelCauseFunc

	overrun overrunWatch
	// attempts has one for each job of the batch.
	attempts []attempt
}

func (s *slot) take(handlerCtx context.Context, j job) {
	if s.job = j; s.ctx == nil || s.ctx.Err() != nil {
		s.ctx, s.cancel = context.WithCancelCause(handlerCtx)
	}
}

// slotPool has the handler goroutines. They are started as they are needed, and last until
// the pool is closed. The dispatcher's lock guards it.
type slotPool struct {
	serve  func(*slot)
	wakeUp sync.Cond
	all    []*slot
	asleep int
	// waking says that a slot has been woken, and has yet to ask the scheduler for a job. That slot wakes the next
	// one if need be. So fast handlers, which empty the queue first, do not pay for waking every slot.
	waking bool
}

func (p *slotPool) init(mu *sync.Mutex, serve func(*slot)) { p.wakeUp.L, p.serve = mu, serve }

// wakeOne wakes a sleeping slot, or else starts a new one.
func (p *slotPool) wakeOne() {
	if p.waking = true; p.asleep > 0 {
		p.wakeUp.Signal()
		return
	}
	s := new(slot)
	p.all = append(p.all, s)
	go p.serve(s)
}

// sleep gives up the lock until wakeOne or close.
func (p *slotPool) sleep() {
	p.asleep++
	p.wakeUp.Wait()
	p.asleep--
	p.waking = false
}

func (p *slotPool) close() { p.wakeUp.Broadcast() }

// cancel ends the contexts of the slots that have one of these jobs.
func (p *slotPool) cancel(jobs []job, cause error) {
	if len(jobs) == 0 {
		return
	}
	chosen := make(map[*receive.Delivery]bool, len(jobs))
	for _, j := range jobs {
		chosen[j.Msg.delivery] = true
	}
	p.cancelFunc(cause, func(w *work) bool { return chosen[w.delivery] })
}

func (p *slotPool) cancelFunc(cause error, chosen func(*work) bool) {
	for _, s := range p.all {
		if s.job.Msg.delivery != nil && chosen(&s.job.Msg) || slices.ContainsFunc(s.batch, func(j job) bool { return chosen(&j.Msg) }) {
			s.cancel(cause)
		}
	}
}

// next ends the slot's last job, and waits for another. It reports false when there will be none.
func (d *dispatcher) next(s *slot, last *jobEnd) (job, bool) {
	d.mu.Lock()
	now := d.run.clock.Now()
	switch {
	case s.job.Msg.delivery == nil:
		d.slots.waking = false
	case len(s.batch) > 0:
		d.batchLeftSlot(s, last, now)
		clear(s.batch)
		clear(s.attempts)
	default:
		d.leftSlot(s.job, last, now)
	}
	s.job, s.batch, *last = job{}, s.batch[:0], jobEnd{}
	for {
		j, started := d.sched.Start(now)
		if started {
			s.batch = d.sched.Batch(s.batch)
			if s.take(d.handlerCtx, j); j.Probe > 0 {
				d.run.breakers.add(BreakerChange{Key: j.Msg.key, State: BreakerHalfOpen})
			}
		}
		next := d.react(now)
		if !started && !d.closed && next == (followUp{}) {
			d.slots.sleep()
		} else {
			closed := d.closed
			d.mu.Unlock()
			if d.follow(next); started || closed {
				return j, started
			}
			d.mu.Lock()
		}
		now = d.run.clock.Now()
	}
}
