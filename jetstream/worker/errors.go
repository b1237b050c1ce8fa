package worker

import (
	"errors"
	"fmt"
)

// Errors that [Worker.Run] returns.
var (
	// ErrUnsafeConsumer reports a consumer whose settings would lose messages. Its
	// text names each setting and its cure.
	ErrUnsafeConsumer = errors.New("worker: the consumer's settings would lose messages")
	// ErrHandlersStuck reports that handlers did not return after their contexts had ended at a stop.
	// Their messages were handed back, and their goroutines are still running.
	ErrHandlersStuck = errors.New("worker: handlers ignored the stop")
)

// ErrNotRunning is what [Worker.Health] reports for a worker that has not started, is stopping or has stopped.
var ErrNotRunning = errors.New("worker: not running")

// Reasons why an attempt ended.
var (
	// ErrTimeout is the cause of a handler's context when [Config.Timeout] has passed.
	ErrTimeout = errors.New("worker: the handler timed out")
	// ErrStopped is the cause of a handler's context when the worker is stopping and [Config.Grace] has passed.
	ErrStopped = errors.New("worker: stopped")
	// ErrNoRoute is the result for a message that no route of a worker from [NewMux] matches.
	ErrNoRoute = errors.New("worker: no route matches the subject")
	// ErrCrashed is the failure of a message whose attempts repeatedly never end, as when it
	// kills the process each time.
	ErrCrashed = errors.New("worker: the process died or hung in repeated attempts at the message")
)

// PanicError is the failure of an attempt in which the handler, a Started or BatchStarted hook or
// [Config.Key] panicked. A handler or such a hook that calls runtime.Goexit fails in the same way.
type PanicError struct {
	// Value is what recover returned.
	Value any
	// Stack is the stack of the handler's goroutine at the panic.
	Stack string
}

// Error returns the value and the stack.
func (e *PanicError) Error() string {
	return fmt.Sprintf("worker: the handler panicked: %v\n\n%s", e.Value, e.Stack)
}
