// Package deadletter keeps the messages that a consumer has given up on, so that they
// can be examined, and replayed once the cause is cured.
//
// [Open] returns the [Queue] of a source stream. Give it to a worker, or call
// [Queue.Settle] in a loop of your own.
package deadletter

import "time"

// Failure says why a message is given up.
type Failure struct {
	// Err is the last attempt's error. The first 4096 bytes of its text are kept.
	Err error
	// Attempts counts the attempts since the last replay. 0 means the message's delivery count.
	Attempts int
	// FirstFailed is when the first of them failed, or zero if that is not known.
	FirstFailed time.Time
	// Replays counts the replays that the message has had.
	Replays int
	// History, unless it is nil, has the last failures, oldest first, this one included.
	History *[]Attempt
}

// Attempt is one call of a handler that has failed.
type Attempt struct {
	// N counts the attempts since the last replay, from 1.
	N int
	// Failed is when it ended, and HandlerTime how long it took, or 0 if that is not known.
	Failed      time.Time
	HandlerTime time.Duration
	// Error is the start of the error's text. It may hold line breaks and control characters.
	Error string
	// Worker names who made it, as host:process/run, or is empty if that is not known.
	Worker string
}
