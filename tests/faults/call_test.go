//go:build unix

package faults_test

import (
	"fmt"
	"time"
)

// instant is a time in nanoseconds since 1970. It holds no pointer, so the garbage
// collector need not scan a ledger of millions of calls.
type instant int64

func now() instant                             { return instant(time.Now().UnixNano()) }
func (i instant) time() time.Time              { return time.Unix(0, int64(i)) }
func (i instant) add(d time.Duration) instant  { return i + instant(d) }
func (i instant) sub(of instant) time.Duration { return time.Duration(i - of) }
func (i instant) String() string               { return i.time().Format("15:04:05.000") }

// result is what a handler has returned.
type result uint8

const (
	handled result = iota + 1
	failed
	refused // A permanent error.
	snoozed
)

func (r result) String() string {
	return [...]string{handled: "handled", failed: "failed", refused: "refused", snoozed: "snoozed"}[r]
}

// call is a handler's own record of one call for one job.
type call struct {
	ID, Key int
	// N is the attempt that the worker took the call for.
	N          int
	Start, End instant
	Result     result
	Delay      time.Duration `json:",omitempty"`
	Replays    int           `json:",omitempty"`
	// Unparked says that the job came from the retry stream, and ByPeer that the handler ran under nats.go.
	Unparked, ByPeer bool `json:",omitempty"`
}

// givesUp reports whether the call entitles the worker to make a dead letter.
func (c call) givesUp() bool {
	return !c.ByPeer && (c.Result == refused || c.Result == failed && c.N >= maxAttempts)
}

// finishes reports whether no further call is owed to the job.
func (c call) finishes() bool { return c.Result == handled || c.givesUp() }

func (c call) String() string {
	return fmt.Sprintf("%v to %v: attempt %d after %d replays %v, delay %v, unparked %t, by nats.go %t",
		c.Start, c.End, c.N, c.Replays, c.Result, c.Delay, c.Unparked, c.ByPeer)
}

// report is one line from a worker process: a call, or else the opening of a breaker.
type report struct {
	Workload string
	Call     call `json:",omitzero"`
}
