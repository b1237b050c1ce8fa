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
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream"
)

// overrunAfter is how long a handler may run on after its Timeout before that is reported.
const overrunAfter = time.Second

// bodyBuffers hold a copy of each payload while its handler runs, since the handler may
// change the original. Reusing them makes a copy about as cheap as a checksum.
var bodyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// execution is a slot's progress through one job.
type execution struct {
	attempt
	slot *slot
	copy *[]byte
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
			go r.resumeSlot(s, ending{})
		case inWorker:
		}
	}()
	for {
		x = execution{slot: s} // An idle slot keeps no message alive.
		j, ok := r.dispatch.next(s, last)
		if !ok {
			return
		}
		x.work, x.ctx = j.Msg, s.ctx
		if how, admitted := r.admit(s.ctx, &x.attempt, j.Solo); admitted {
			r.execute(&x)
			last = r.leave(&x)
		} else {
			last = ending{how: how}
		}
	}
}

// execute runs the Started hooks and the handler. A panic of either is the attempt's failure.
func (r *run) execute(x *execution) {
	r.counters.started.Add(1)
	if r.cfg.needsRetryStream() {
		x.copy = bodyBuffers.Get().(*[]byte)
		*x.copy = append((*x.copy)[:0], x.view.Data()...)
	}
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
		x.ended = r.clock.Now()
		x.result.HandlerTime = x.ended.Sub(began)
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
	if x.result.Err != nil {
		r.examineFailure(&x.attempt, context.Cause(x.slot.ctx))
		if x.copy != nil {
			x.body = bytes.Clone(*x.copy)
		}
	}
	if x.copy != nil {
		bodyBuffers.Put(x.copy)
	}
	e := ending{handlerTime: x.result.HandlerTime}
	if r.concludesOffSlot && r.mustWait(&x.attempt) {
		a, j := x.attempt, x.slot.job
		go func() {
			r.conclude(&a)
			r.dispatch.settled(j)
		}()
		e.how = stillSettling
	} else {
		r.conclude(&x.attempt)
	}
	x.step = inWorker
	return e
}

// examineFailure asks the error and the policy what they want. cause is that of the slot's context.
func (r *run) examineFailure(a *attempt, cause error) {
	a.failedAt = time.Now()
	f, try := &a.failure, ack.Attempt{N: a.result.Attempt.N, Err: a.result.Err}
	f.stopped, f.leaseLost = errors.Is(cause, ErrStopped), errors.Is(cause, ack.ErrLeaseLost)
	kind, asked := ack.Decide(ack.Schedule{}, try)
	if f.permanent, f.asked = kind == ack.Term, asked; f.permanent && r.cfg.givesUp() {
		return
	}
	delayBy := func(p ack.Policy) {
		if _, f.delay = ack.Decide(p, try); f.permanent {
			f.delay = max(p.Delay(try), 0)
		}
	}
	if r.protect(a, func() { delayBy(r.cfg.Backoff) }) != nil {
		delayBy(ack.DefaultPolicy())
	}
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

func (r *run) panicked(a *attempt, value any) error {
	err := &PanicError{Value: value, Stack: string(debug.Stack())}
	r.cfg.Logger.ErrorContext(a.ctx, "reprise: a handler panicked",
		"stream", r.consumer.Stream(), "consumer", r.consumer.Name(), "sequence", a.view.Metadata().StreamSeq,
		"panic", value, "stack", err.Stack)
	return err
}

// overrunWatch reports a handler that ignores its Timeout. A slot reuses its timer.
type overrunWatch struct {
	timer   *time.Timer
	current atomic.Pointer[jetstream.Msg]
}

func (w *overrunWatch) begin(r *run, m *jetstream.Msg) {
	w.current.Store(m)
	after := clock.Sum(r.cfg.Timeout, overrunAfter)
	if w.timer != nil {
		w.timer.Reset(after)
		return
	}
	w.timer = time.AfterFunc(after, func() {
		if m := w.current.Load(); m != nil {
			r.problems.report(Problem{
				Kind: ProblemOverrun,
				Detail: fmt.Sprintf("the handler of message %d on %q still runs after its Timeout of %v, and keeps its slot and its lease",
					m.Metadata().StreamSeq, m.Subject(), r.cfg.Timeout),
				Cure: "make the handler return when its context ends",
			})
		}
	})
}

func (w *overrunWatch) end() {
	w.timer.Stop()
	w.current.Store(nil)
}
