// Package deadletter stores the messages that a consumer has given up on, as dead letters. You can
// examine them, and replay them once the cause is fixed.
//
// [Open] returns the [Queue] of a source stream. Give it to a worker, or call [Queue.Settle] in
// your own receive loop.
package deadletter

import "time"

// Failure tells [Queue.Put] why the consumer gave up on a message.
type Failure struct {
	// Err is the last attempt's error. The first 4096 bytes of its text are kept.
	Err error
	// Attempts counts the attempts since the last replay. 0 means the message's delivery count.
	Attempts int
	// FirstFailed is when the first of those attempts failed, or zero if that is not known.
	FirstFailed time.Time
	// Replays counts the replays that the message has had.
	Replays int
	// History, if not nil, points to the most recent failures, oldest first. It includes this
	// failure.
	History *[]Attempt
}

// Attempt is one call of a handler that has failed.
type Attempt struct {
	// N is the attempt's number. It starts at 1, and again at 1 after a replay.
	N int
	// Failed is when the attempt ended. HandlerTime is how long the handler ran, or 0 if that is
	// not known.
	Failed      time.Time
	HandlerTime time.Duration
	// Error is the start of the error's text. It may hold line breaks and control characters.
	Error string
	// Worker names the worker that made the attempt, as host:process/run. It is empty if that is
	// not known.
	Worker string
}
