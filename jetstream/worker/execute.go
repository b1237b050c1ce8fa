package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/ack"
)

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
func (r *run) serveSlot(s *slot) { r.resumeSlot(s, ending{}) }

func (r *run) resumeSlot(s *slot, last ending) {
	defer r.engine.EnterLoop()() // A drain that a handler starts must not wait for that handler.
	var x execution
	defer func() {
		switch x.step { // The user's code has called runtime.Goexit.
		case inHandler:
			x.result.Err = r.panicked(&x.attempt, "runtime.Goexit was called")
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

// execute runs the Started hooks and the handler. A panic of either is the attempt's failure.
func (r *run) execute(x *execution) {
	r.counters.started.Add(1)
	x.original = bodyBuffers.Get().(*[]byte)
	*x.original = append((*x.original)[:0], x.view.Data()...)
	x.step = inHandler
	for i := range r.cfg.Hooks {
		if started := r.cfg.Hooks[i].Started; started != nil {
			if err := r.protect(&x.attempt, func() { x.ctx = cmp.Or(started(x.ctx, x.view, x.result.Attempt), x.ctx) }); err != nil {
				x.result.Err = cmp.Or(x.result.Err, err)
			}
		}
	}
	if x.result.Err == nil {
		r.callHandler(x)
	}
	x.step = inWorker
}

func (r *run) callHandler(x *execution) {
	ctx := x.ctx
	if r.cfg.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.cfg.Timeout, ErrTimeout)
		defer cancel()
		x.slot.overrun.begin(r, x.view)
		defer x.slot.overrun.end()
	}
	began := r.clock.Now()
	defer func() {
		x.result.HandlerTime = r.clock.Now().Sub(began)
		if value := recover(); value != nil {
			x.result.Err = r.panicked(&x.attempt, value)
		}
	}()
	if err := r.handler(ctx, x.view); err != nil {
		// The methods of a nil pointer that was returned as an error often panic, which is the handler's doing.
		_, _ = err.Error(), errors.Is(err, ErrCrashed)
		x.result.Err = withCause(ctx, err)
	}
}

// withCause adds to a handler's error why the worker ended its context, if it did.
func withCause(ctx context.Context, err error) error {
	cause := context.Cause(ctx)
	ours := errors.Is(cause, ErrTimeout) || errors.Is(cause, ErrStopped) || errors.Is(cause, ack.ErrLeaseLost)
	if !ours || errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", cause, err)
}

// leave concludes the attempt. If that means waiting for the server, and none of the user's
// code has a part in it, another goroutine does so while the slot goes on.
func (r *run) leave(x *execution) ending {
	x.step = inConclusion
	if x.intent != nil {
		x.asked = x.intent.Seal()
	}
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
	for _, hook := range slices.Backward(r.cfg.Hooks) {
		if hook.Finished != nil {
			_ = r.protect(a, func() { hook.Finished(a.ctx, a.view, a.result) }) // It is logged, and the fate stands.
		}
	}
}

// protect calls the user's code, and returns its panic as an error.
func (r *run) protect(a *attempt, call func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = r.panicked(a, value)
		}
	}()
	call()
	return nil
}

func (r *run) panicked(a *attempt, value any) *PanicError {
	err := &PanicError{Value: value, Stack: string(debug.Stack())}
	r.cfg.Logger.ErrorContext(a.ctx, "reprise: a handler panicked",
		"stream", r.consumer.Stream(), "consumer", r.consumer.Name(), "sequence", a.metadata.StreamSeq,
		"panic", value, "stack", err.Stack)
	return err
}
