//go:build unix

package faults_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const (
	// A shortDelay is spent in the consumer, and a longDelay in the retry stream.
	shortDelay = 200 * time.Millisecond
	longDelay  = 400 * time.Millisecond
)

// fate is the plan for a job: what the handler does with it over all its calls.
type fate string

const (
	succeeds  fate = "succeeds"
	dawdles   fate = "dawdles"   // It succeeds, but slowly.
	retried   fate = "retried"   // It fails twice, with a short delay.
	parked    fate = "parked"    // It fails twice, with a long delay.
	rejected  fate = "rejected"  // Its first error is permanent.
	exhausted fate = "exhausted" // It always fails, with both kinds of delay.
	snoozes   fate = "snoozes"   // It is snoozed until its wait is over.
	delayed   fate = "delayed"   // Its NotBefore is at the end of its wait.
	curable   fate = "curable"   // It is a dead letter until the operator replays it.
	hurried   fate = "hurried"   // It fails once, with its wait as the delay. The operator runs it sooner.
	unwanted  fate = "unwanted"  // The same, but the operator cancels it.
	vanishes  fate = "vanishes"  // It is acked and not handled: a planted loss.
)

// odds are the chances in 1000 of each fate. The other jobs succeed.
var odds = []struct {
	fate     fate
	perMille int
}{{retried, 60}, {parked, 60}, {rejected, 10}, {exhausted, 10}, {snoozes, 20}, {delayed, 20}, {curable, 5}, {hurried, 5}, {unwanted, 5}}

// job is the content of a message. Each workload numbers its jobs from 1.
type job struct {
	of   *workload
	id   int
	key  int
	fate fate
	// born is when it was first published.
	born instant
}

func newJob(seed uint64, of *workload, id int) job {
	random := rand.New(rand.NewPCG(seed, uint64(id)))
	j := job{of: of, id: id, key: random.IntN(max(of.keys, 1)), fate: succeeds, born: now()}
	draw := random.IntN(1000)
	for _, o := range odds {
		if draw -= o.perMille; draw < 0 {
			j.fate = o.fate
			break
		}
	}
	// Shared limits are bound by their concurrency and by their rate in turns.
	if j.fate == succeeds && of.limits.Shared && id/100%2 == 1 {
		j.fate = dawdles
	}
	if j.fate == delayed && of.withPeer {
		j.fate = succeeds // nats.go does not know the header.
	}
	return j
}

func (j job) subject() string { return "jobs." + j.of.name + "." + strconv.Itoa(j.key) }

// wait has lengths that a worker spends in memory, that race with the operator, and that do neither.
func (j job) wait() time.Duration {
	return [...]time.Duration{200 * time.Millisecond, 700 * time.Millisecond, 1500 * time.Millisecond, 2500 * time.Millisecond}[j.id%4]
}

// effort is how long the handler takes, so that faults find handlers at work.
func (j job) effort() time.Duration {
	if j.fate == dawdles {
		return 300 * time.Millisecond
	}
	return time.Duration(j.id%8) * time.Millisecond
}

// endpointIsDown is true for one second in eight for each key behind a breaker.
func (j job) endpointIsDown(at instant) bool {
	return j.of.limits.Breaker != nil && (int(at.time().Unix())+j.key)%8 == 0
}

// payload has a filling that follows from the id, so that damage shows.
func (j job) payload() []byte {
	head := fmt.Appendf(nil, "%s %d %d %s %d ", j.of.name, j.id, j.key, j.fate, int64(j.born))
	return append(head, bytes.Repeat(fmt.Appendf(nil, "%x\r\n", j.id), j.id%32)...)
}

func parseJob(payload []byte) (job, error) {
	if fields := strings.SplitN(string(payload), " ", 6); len(fields) == 6 {
		// A number that does not parse gives another payload.
		id, _ := strconv.Atoi(fields[1])
		key, _ := strconv.Atoi(fields[2])
		born, _ := strconv.ParseInt(fields[4], 10, 64)
		of, err := workloadNamed(fields[0])
		if j := (job{of, id, key, fate(fields[3]), instant(born)}); err == nil && id > 0 && bytes.Equal(payload, j.payload()) {
			return j, nil
		}
	}
	return job{}, fmt.Errorf("damaged payload %q", payload)
}

// decide gives a call its result.
func (j job) decide(c call) call {
	c.Result = failed
	switch left := j.born.add(j.wait()).sub(c.Start); {
	case j.endpointIsDown(c.Start):
		c.Delay = shortDelay
	case j.fate == rejected, j.fate == curable && c.Replays == 0:
		c.Result = refused
	case j.fate == retried && c.N <= 2, j.fate == exhausted && c.N%2 == 1:
		c.Delay = shortDelay
	case j.fate == parked && c.N <= 2, j.fate == exhausted:
		c.Delay = longDelay
	case (j.fate == hurried || j.fate == unwanted) && c.N == 1:
		c.Delay = j.wait()
	case j.fate == snoozes && left > 0:
		c.Result, c.Delay = snoozed, left
	default:
		c.Result = handled
	}
	return c
}
