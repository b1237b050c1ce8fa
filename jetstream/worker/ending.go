package worker

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// ending is what the scheduler is told of a job that has left its slot, or has been settled.
type ending struct {
	how         howEnded
	handlerTime time.Duration
	// called says that a handler has been called for a job with a key, and that verdict is set.
	called  bool
	verdict limit.Verdict

	// conclude carries out the fate of a job that is stillSettling.
	conclude func()
	// A message that is shelved or kept waits until due. ref is its place on the shelf, where a
	// kept one may have a copy. doubtful says that its delivery may not have been acked.
	due      clock.Instant
	ref      sched.Ref
	doubtful bool
	kept     *keptMessage

	// split says that the jobs of a batch, whose attempts have their own endings, must start in smaller ones.
	split bool
}

type howEnded uint8

const (
	// settled says that the worker has let go of the message, which may come again.
	settled howEnded = iota
	// finished says that it is gone from its source.
	finished
	shelved
	kept
	stillSettling
	notCalled
	notCalledSolo
)

// leftSlot needs the dispatcher's lock.
func (d *dispatcher) leftSlot(j job, e *ending, now clock.Instant) {
	d.passVerdict(j, e, now)
	d.end(j, e, now)
	if f := j.Msg.feed; f.flow != nil && d.run.cfg.Prefetch >= 0 && e.how != notCalled && e.how != notCalledSolo {
		if size, changed := d.prefetch[f.source].observe(e.handlerTime, f.flow); changed {
			d.sched.SetPrefetch(f.source, size)
		}
	}
}

// batchLeftSlot needs the dispatcher's lock.
func (d *dispatcher) batchLeftSlot(s *slot, e *ending, now clock.Instant) {
	d.passVerdict(s.job, e, now)
	if e.split {
		d.sched.Split(s.batch)
	}
	for i, j := range s.batch {
		d.end(j, &s.attempts[i].end, now)
	}
}

func (d *dispatcher) passVerdict(j job, e *ending, now clock.Instant) {
	if e.called && d.sched.Called(j, &e.verdict, now) {
		d.run.breakers.changed(&e.verdict)
	}
}

// ended ends a job outside its slot.
func (d *dispatcher) ended(j job, e *ending) { d.event(func(now clock.Instant) { d.end(j, e, now) }) }

// end needs the dispatcher's lock.
func (d *dispatcher) end(j job, e *ending, now clock.Instant) {
	switch e.how {
	case stillSettling:
		d.sched.LeftSlot(j, now)
		go e.conclude()
		return
	case notCalled, notCalledSolo:
		d.sched.NotCalled(j, e.how == notCalledSolo, now)
		return
	case kept:
		w := j.Msg
		w.kept = e.kept
		d.sched.Keep(j, w, e.ref, e.due, now)
		return
	case shelved:
		if d.sched.Shelved(j, e.ref, e.due, now); e.doubtful {
			d.sched.Doubt(now)
		}
	case finished:
		d.sched.Finished(j, now)
	case settled:
		if j.Msg.delivery.Undone() {
			d.undo(d.sched.RewindTo(j, now))
		}
		d.sched.Settled(j, now)
	}
	d.settledAt = now
}
