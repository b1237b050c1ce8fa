package worker

import (
	"errors"
	"fmt"
)

// Errors of Run.
var (
	// ErrUnsafeConsumer reports a consumer whose settings would lose messages. Its
	// text names each setting and its cure.
	ErrUnsafeConsumer = errors.New("worker: the consumer's settings would lose messages")
	// ErrHandlersStuck reports handlers that did not return when their contexts ended
	// at a stop. Their messages were handed back, and their goroutines live on.
	ErrHandlersStuck = errors.New("worker: handlers ignored the stop")
)

// ErrNotRunning is the [Worker.Health] of a worker that has not started, or that stops.
var ErrNotRunning = errors.New("worker: not running")

// Reasons why an attempt ended.
var (
	// ErrTimeout is the cause of a handler's context when [Config.Timeout] has passed.
	ErrTimeout = errors.New("worker: the handler timed out")
	// ErrStopped is the cause of a handler's context when [Config.Grace] has passed.
	ErrStopped = errors.New("worker: stopped")
	// ErrNoRoute is the result of a message that no route of a mux matches.
	ErrNoRoute = errors.New("worker: no route matches the subject")
	// ErrCrashed is the failure of a message whose attempts do not end, as when it
	// kills the process each time.
	ErrCrashed = errors.New("worker: the process died or hung in repeated attempts at the message")
)

// PanicError is the failure of a handler or a Started hook that panicked, or called runtime.Goexit.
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
