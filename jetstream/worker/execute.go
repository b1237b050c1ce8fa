package worker

import (
	"bytes"
	"context"
	"sync"
	"time"
)

// goexitValue is the value of the [PanicError] of a handler that has ended its goroutine.
const goexitValue = "runtime.Goexit was called"

// bodyBuffers hold a copy of each payload while its handler runs, since the handler may
// change the original. Reusing them makes a copy about as cheap as a checksum.
var bodyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// execution is a slot's progress through one job.
type execution struct {
	attempt
	slot *slot
	// original is the payload as it came, in one of the bodyBuffers.
	original *[]byte
	// step is the user's code that is running, for the case that it ends the goroutine.
	step step
}

type step uint8

const (
	inWorker step = iota
	inHandler
	inConclusion
)

// serveSlot is the life of a handler goroutine.
func (r *run) serveSlot(s *slot) {
	if s.overrun.problems = r.problems; r.batchHandler != nil {
		r.serveBatches(s)
	} else {
		r.resumeSlot(s, ending{})
	}
}

func (r *run) resumeSlot(s *slot, last ending) {
	defer r.engine.EnterLoop()() // A drain that a handler starts must not wait for that handler.
	var x execution
	defer func() {
		switch x.step { // The user's code has called runtime.Goexit.
		case inHandler:
			x.result.Err = r.panicked(&x.attempt, goexitValue)
			go r.resumeSlot(s, r.leave(&x))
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
			last = r.leave(&x)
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

// leave concludes the attempt. If that means waiting for the server, and none of the user's
// code has a part in it, another goroutine does so while the slot goes on.
func (r *run) leave(x *execution) ending {
	x.step = inConclusion
	x.sealAcks()
	if x.result.Err != nil {
		r.examineFailure(&x.attempt, context.Cause(x.slot.ctx))
	}
	if x.result.Err != nil || x.asked != nil {
		x.failedAt, x.body = time.Now(), bytes.Clone(*x.original)
	}
	bodyBuffers.Put(x.original)
	if x.end.handlerTime = x.result.HandlerTime; r.keys.InUse() || x.shelved != nil {
		x.end.called, x.end.verdict = true, r.verdict(&x.attempt, x.slot.job.Probe)
	}
	if r.concludesOffSlot && r.mustWait(&x.attempt) {
		a, j := x.attempt, x.slot.job
		a.end = ending{}
		// The scheduler must know that the job has left its slot before it hears of its end.
		x.end.how, x.end.conclude = stillSettling, func() {
			r.conclude(&a)
			r.dispatch.ended(j, &a.end)
		}
	} else {
		r.conclude(&x.attempt)
	}
	x.step = inWorker
	return x.end
}

// conclude settles the message, and tells the counters and the hooks.
func (r *run) conclude(a *attempt) {
	a.result.Outcome = r.settle(a)
	r.counters.handlerTime.Add(int64(a.result.HandlerTime))
	r.counters.outcomes[a.result.Outcome].Add(1)
	r.finishHooks(a)
}
