package worker

import (
	"bytes"
	"context"
	"sync"
	"time"
)

// goexitValue is the Value of the [PanicError] for a handler that has called runtime.Goexit.
const goexitValue = "runtime.Goexit was called"

// bodyBuffers hold a copy of each payload while its handler runs, since the handler may change the payload and a
// retry needs the original. With reused buffers, a copy costs about as little as a checksum.
var bodyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// execution is a slot's progress through one job.
type execution struct {
	attempt
	slot *slot
	// original is the payload as it came, in one of the bodyBuffers.
	original *[]byte
	// step says which of the user's code may be running, so that the slot can recover from a runtime.Goexit.
	step step
}

type step uint8

const (
	inWorker step = iota
	inHandler
	inConclusion
)

// serveSlot is the body of a slot's goroutine.
func (r *run) serveSlot(s *slot) {
	if s.overrun.problems = r.problems; r.batchHandler != nil {
		r.serveBatches(s)
	} else {
		r.resumeSlot(s, jobEnd{})
	}
}

// resumeSlot runs one job after another, after ending the slot's previous job as last says. If the
// user's code ends the goroutine, resumeSlot carries on in a new one.
func (r *run) resumeSlot(s *slot, last jobEnd) {
	defer r.engine.EnterLoop()() // A drain that a handler starts must not wait for that handler.
	var x execution
	defer func() {
		switch x.step { // The user's code has called runtime.Goexit.
		case inHandler:
			x.result.Err = r.panicked(&x.attempt, goexitValue)
			go r.resumeSlot(s, r.leaveSlot(&x))
		case inConclusion:
			go r.resumeSlot(s, x.end)
		case inWorker:
		}
	}()
	for {
		x = execution{slot: s} // An idle slot keeps no message alive.
		j, ok := r.dispatch.next(s, &last)
		if !ok {
			return
		}
		x.work, x.ctx = j.Msg, s.ctx
		if r.admit(s.ctx, &x.attempt, &j) {
			r.execute(&x)
			last = r.leaveSlot(&x)
		} else {
			last = x.end
		}
	}
}

func (r *run) execute(x *execution) {
	r.counters.started.Add(1)
	x.original = bodyBuffers.Get().(*[]byte)
	*x.original = append((*x.original)[:0], x.view.Data()...)
	x.step = inHandler
	r.call(&x.attempt, &x.slot.overrun)
	x.step = inWorker
}

// leaveSlot concludes the attempt. If that means waiting for the server, and none of the user's code has
// a part in it, it is left to another goroutine, so that the slot can take the next job.
func (r *run) leaveSlot(x *execution) jobEnd {
	x.step = inConclusion
	x.sealAcks()
	if x.result.Err != nil {
		r.examineFailure(&x.attempt, context.Cause(x.slot.ctx))
	}
	if x.result.Err != nil || x.ownAck != nil {
		x.failedAt, x.body = time.Now(), bytes.Clone(*x.original)
	}
	bodyBuffers.Put(x.original)
	if x.end.handlerTime = x.result.HandlerTime; r.keys.InUse() || x.shelved != nil {
		x.end.called, x.end.verdict = true, r.verdict(&x.attempt, x.slot.job.Probe)
	}
	if r.concludesOffSlot && r.mustWait(&x.attempt) {
		a, j := x.attempt, x.slot.job
		a.end = jobEnd{}
		// The scheduler must know that the job has left its slot before it hears of its end.
		x.end.how, x.end.conclude = endSettling, func() {
			r.conclude(&a)
			r.dispatch.ended(j, &a.end)
		}
	} else {
		r.conclude(&x.attempt)
	}
	x.step = inWorker
	return x.end
}

// conclude settles the message, updates the counters and runs the Finished hooks.
func (r *run) conclude(a *attempt) {
	a.result.Outcome = r.settle(a)
	r.counters.handlerTime.Add(int64(a.result.HandlerTime))
	r.counters.outcomes[a.result.Outcome].Add(1)
	r.finishHooks(a)
}
