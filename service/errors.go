package service

import "errors"

// Errors of a [Service].
var (
	// ErrNotRunning reports a service that does not listen yet, or has begun to stop.
	ErrNotRunning = errors.New("service: not running")
	// ErrHandlersStuck reports handlers that did not return after a stop had cancelled their
	// contexts. Their callers have been sent an error reply, and their goroutines are still
	// running.
	ErrHandlersStuck = errors.New("service: handlers ignored the stop")
)

// Reasons why a handler's context ends, as [context.Cause] returns them.
var (
	// ErrTimeout means that [Endpoint.Timeout] has passed.
	ErrTimeout = errors.New("service: the handler timed out")
	// ErrStopped means that [Config.Grace] has passed, or that the connection has closed.
	ErrStopped = errors.New("service: stopped")
)

// ErrNoReply is what a handler returns to have no reply sent, because another instance
// will answer or because it has published the reply itself. It does not count as an error.
var ErrNoReply = errors.New("service: no reply")
