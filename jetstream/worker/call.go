package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/reprise-go/reprise/ack"
)

// prepareCall fails an attempt whose key or NotBefore cannot be read. It also holds back the handler's
// own acks for a message that is ordered or from a shelf. It returns the error of a malformed NotBefore.
func (w *Worker) prepareCall(a *attempt) (malformed error) {
	if a.keyPanic != nil && a.result.Err == nil && !w.lacksRoute(a) {
		a.result.Err = a.keyPanic
	}
	if a.shelved != nil || w.cfg.PerKey.Ordered {
		a.holdAcks()
	}
	return a.checkNotBefore()
}

// call runs the Started hooks and the handler. A panic of either is the attempt's failure. overrun may be nil.
func (w *Worker) call(a *attempt, overrun *overrunWatch) {
	if w.startHooks(a); a.result.Err == nil {
		a.result.HandlerTime, a.result.Err = w.callWithTimeout(a.ctx, a, overrun, func(ctx context.Context) error {
			return withContextCause(ctx, a.route.handler(ctx, a.view))
		})
	}
}

func (w *Worker) startHooks(a *attempt) {
	for i := range w.cfg.Hooks {
		if started := w.cfg.Hooks[i].Started; started != nil {
			if err := w.catchPanic(a, func() { a.ctx = cmp.Or(started(a.ctx, a.view, a.result.Attempt), a.ctx) }); err != nil {
				a.result.Err = cmp.Or(a.result.Err, err)
			}
		}
	}
}

func (w *Worker) finishHooks(a *attempt) {
	for _, hook := range slices.Backward(w.cfg.Hooks) {
		if hook.Finished != nil {
			_ = w.catchPanic(a, func() { hook.Finished(a.ctx, a.view, a.result) }) // A panic is logged, and changes no outcome.
		}
	}
}

// callWithTimeout calls a handler under the Timeout of an attempt's route. It returns how long the call
// took, and its error, which may be a panic.
func (w *Worker) callWithTimeout(ctx context.Context, a *attempt, overrun *overrunWatch, handle func(context.Context) error) (took time.Duration, err error) {
	if timeout := a.route.cfg.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, ErrTimeout)
		defer cancel()
		if overrun != nil {
			overrun.begin(a.view, timeout)
			defer overrun.end()
		}
	}
	began := w.stopwatch.Now()
	defer func() {
		took = w.stopwatch.Now().Sub(began)
		if value := recover(); value != nil {
			err = w.panicked(a, value)
		}
	}()
	return 0, handle(ctx)
}

// withContextCause adds the cause of ctx to a handler's error, if it was the worker that ended ctx.
func withContextCause(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	// If the error is a nil pointer, its methods may panic. Call them here, where that
	// counts as the handler's panic.
	_, _ = err.Error(), errors.Is(err, ErrCrashed)
	cause := context.Cause(ctx)
	ours := errors.Is(cause, ErrTimeout) || errors.Is(cause, ErrStopped) || errors.Is(cause, ack.ErrLeaseLost)
	if !ours || errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", cause, err)
}

// catchPanic calls the user's code, and returns its panic as an error.
func (w *Worker) catchPanic(a *attempt, call func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = w.panicked(a, value)
		}
	}()
	call()
	return nil
}

// panicked logs a panic of the user's code, and returns it as an error.
func (w *Worker) panicked(a *attempt, value any) *PanicError {
	err := &PanicError{Value: value, Stack: string(debug.Stack())}
	w.cfg.Logger.ErrorContext(a.ctx, "reprise: a handler panicked",
		"stream", a.metadata.Stream, "consumer", a.metadata.Consumer, "sequence", a.metadata.StreamSeq,
		"panic", value, "stack", err.Stack)
	return err
}
