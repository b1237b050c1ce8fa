//go:build unix

package faults_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	streamName   = "JOBS"
	consumerName = "workers"
	jobSubject   = "jobs"

	lease       = 2 * time.Second
	maxAttempts = 4
	shortDelay  = 200 * time.Millisecond
	parkAfter   = 300 * time.Millisecond
	longDelay   = 400 * time.Millisecond
)

// fate is what the handler does with a job.
type fate string

const (
	succeeds  fate = "succeeds"
	retried   fate = "retried"   // It fails twice, with a delay that it spends in the consumer.
	parked    fate = "parked"    // It fails twice, with a delay that it spends in the retry stream.
	rejected  fate = "rejected"  // Its first error is permanent.
	exhausted fate = "exhausted" // It always fails, with both kinds of delay.
	vanishes  fate = "vanishes"  // It is acked and not handled: a planted loss.
)

// job is the content of a message.
type job struct {
	id   int
	fate fate
}

func newJob(seed uint64, id int) job {
	switch percent := rand.New(rand.NewPCG(seed, uint64(id))).IntN(100); {
	case percent < 6:
		return job{id, retried}
	case percent < 12:
		return job{id, parked}
	case percent < 14:
		return job{id, rejected}
	case percent < 16:
		return job{id, exhausted}
	}
	return job{id, succeeds}
}

// payload has a filling that follows from the id, so that damage shows.
func (j job) payload() []byte {
	return append(fmt.Appendf(nil, "%d %s ", j.id, j.fate), bytes.Repeat(fmt.Appendf(nil, "%x\r\n", j.id), j.id%32)...)
}

func parseJob(payload []byte) (job, error) {
	var j job
	if _, err := fmt.Sscan(string(payload), &j.id, &j.fate); err != nil || !bytes.Equal(payload, j.payload()) {
		return job{}, fmt.Errorf("damaged payload %q", payload)
	}
	return j, nil
}

// attempt is a handler's own record of one call.
type attempt struct {
	ID, N    int
	At       time.Time
	Unparked bool          `json:",omitempty"`
	Handled  bool          `json:",omitempty"`
	Delay    time.Duration `json:",omitempty"`
}

// try decides attempt n. One that is not handled and has no delay has failed for good.
func (j job) try(n int) attempt {
	a := attempt{ID: j.id, N: n, At: time.Now()}
	switch {
	case j.fate == rejected:
	case j.fate == retried && n <= 2, j.fate == exhausted && n%2 == 1:
		a.Delay = shortDelay
	case j.fate == parked && n <= 2, j.fate == exhausted:
		a.Delay = longDelay
	default:
		a.Handled = true
	}
	return a
}
