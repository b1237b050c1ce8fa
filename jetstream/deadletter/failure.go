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
}
