package worker

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// jobEnd is what the scheduler is told about a job that has left its slot, or has been settled.
type jobEnd struct {
	how         endKind
	handlerTime time.Duration
	// called says that the handler was called for a job with a key. verdict is set only then.
	called  bool
	verdict limit.Verdict

	// conclude, for endSettling, settles the job. It runs on a goroutine of its own.
	conclude func()
	// These are for endShelved and endKept. The message waits until due. ref is its place on a shelf,
	// where a failed write may also have left a copy of a kept message. ackUncertain says that the
	// delivery of a shelved message may not have been acked.
	due          clock.Instant
	ref          sched.Ref
	ackUncertain bool
	kept         *keptMessage

	// split says that the jobs of a batch must run again in smaller batches. Each of those jobs has its
	// own jobEnd, in its attempt.
	split bool
}

type endKind uint8

const (
	// endUnfinished says that the worker has let go of the message, which may come again.
	endUnfinished endKind = iota
	// endFinished says that the message is gone from its source.
	endFinished
	// endShelved says that the message waits on a shelf.
	endShelved
	// endKept says that the message waits in memory.
	endKept
	// endSettling says that the job has left its slot, and has yet to be settled.
	endSettling
	// endNotCalled says that the job queues again, with no attempt counted.
	endNotCalled
	// endNotCalledSolo is endNotCalled for a job that must run solo.
	endNotCalledSolo
)

// leftSlot ends a slot's job, and adjusts the prefetch to the handler's time. It needs the dispatcher's lock.
func (d *dispatcher) leftSlot(j job, e *jobEnd, now clock.Instant) {
	d.passVerdict(j, e, now)
	d.end(j, e, now)
	if f := j.Msg.feed; f.flow != nil && d.run.cfg.Prefetch >= 0 && e.how != endNotCalled && e.how != endNotCalledSolo {
		if size, changed := d.prefetch[f.source].observe(e.handlerTime, f.flow); changed {
			d.sched.SetPrefetch(f.source, size)
		}
	}
}

// batchLeftSlot ends the jobs of a slot's batch. It needs the dispatcher's lock.
func (d *dispatcher) batchLeftSlot(s *slot, e *jobEnd, now clock.Instant) {
	d.passVerdict(s.job, e, now)
	if e.split {
		d.sched.Split(s.batch)
	}
	for i, j := range s.batch {
		d.end(j, &s.attempts[i].end, now)
	}
}

func (d *dispatcher) passVerdict(j job, e *jobEnd, now clock.Instant) {
	if e.called && d.sched.Called(j, &e.verdict, now) {
		d.run.breakers.changed(&e.verdict)
	}
}

// ended ends a job outside its slot.
func (d *dispatcher) ended(j job, e *jobEnd) { d.event(func(now clock.Instant) { d.end(j, e, now) }) }

// end tells the scheduler how a job has ended. It needs the dispatcher's lock.
func (d *dispatcher) end(j job, e *jobEnd, now clock.Instant) {
	switch e.how {
	case endSettling:
		d.sched.LeftSlot(j, now)
		go e.conclude()
		return
	case endNotCalled, endNotCalledSolo:
		d.sched.NotCalled(j, e.how == endNotCalledSolo, now)
		return
	case endKept:
		w := j.Msg
		w.kept = e.kept
		d.sched.Keep(j, w, e.ref, e.due, now)
		return
	case endShelved:
		if d.sched.Shelved(j, e.ref, e.due, now); e.ackUncertain {
			d.sched.MarkOutOfStep(now)
		}
	case endFinished:
		d.sched.Finished(j, now)
	case endUnfinished:
		if j.Msg.delivery.Undone() {
			d.undo(d.sched.RewindTo(j, now))
		}
		d.sched.Unfinished(j, now)
	}
	d.settledAt = now
}
