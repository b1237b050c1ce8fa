//go:build unix

package faults_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const (
	streamName   = "JOBS"
	letterStream = "REPRISE_DEAD_" + streamName

	lease         = 2 * time.Second
	maxAckPending = 5000
	maxAttempts   = 4
	parkAfter     = 300 * time.Millisecond
	retryMaxBytes = 8 << 20
)

// workload is one consumer of the stream, and the way in which its workers are set up.
type workload struct {
	// name is that of the consumer, and the second token of its subjects.
	name string
	// percent is its share of all jobs.
	percent int
	// keys is how many keys its jobs have. With 0 the workers have no Key.
	keys    int
	limits  worker.Limits
	batches bool
	// withPeer adds a nats.go worker beside each of ours.
	withPeer bool
}

// The shared workload gets twice the jobs that its limits let through, so it always has a backlog.
var (
	plain   = &workload{name: "plain", percent: 53}
	mixed   = &workload{name: "mixed", percent: 10, withPeer: true}
	batches = &workload{name: "batches", percent: 20, batches: true}
	ordered = &workload{name: "ordered", percent: 10, keys: 256, limits: worker.Limits{Ordered: true}}
	shared  = &workload{name: "shared", percent: 2, keys: 2, limits: worker.Limits{Concurrency: 2, Rate: 10, Shared: true}}
	breaker = &workload{name: "breaker", percent: 5, keys: 8, limits: worker.Limits{
		Concurrency: 8, Breaker: &worker.Breaker{Failures: 3, Cooldown: ack.Schedule{300 * time.Millisecond}},
	}}

	allWorkloads = []*workload{plain, mixed, batches, ordered, shared, breaker}
)

func workloadNamed(name string) (*workload, error) {
	if i := slices.IndexFunc(allWorkloads, func(w *workload) bool { return w.name == name }); i >= 0 {
		return allWorkloads[i], nil
	}
	return nil, fmt.Errorf("there is no workload %q", name)
}

func (w *workload) String() string { return w.name }

func (w *workload) filter() string { return "jobs." + w.name + ".*" }

func (w *workload) retries() testkit.Retries {
	return testkit.Retries{Stream: streamName, Consumer: w.name}
}
