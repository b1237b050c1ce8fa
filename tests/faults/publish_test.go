//go:build unix

package faults_test

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
)

const pulsesPerSecond = 10

// client is a connection through the relays, whose requests soon give up.
func (r *rig) client() *jetstream.Client {
	patient, err := connect(r.t.Context(), r.urls)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = patient.Conn().Close() })
	js, err := jetstream.New(patient.Conn(), &jetstream.Config{Timeout: time.Second})
	require.NoError(r.t, err)
	return js
}

// inBackground runs the loops until stop is called, or the test ends.
func (r *rig) inBackground(loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// publish sends at most rate jobs a second, and sends each again until it is acked. One connection
// waits for each ack, and the other publishes batches that do not. A workload gets no job
// while a second's worth of them has not started, so that a recovery is not the clearing of a backlog.
func (r *rig) publish(seed uint64, rate int) (stop func()) {
	issue := func(l *ledger, n int) (jobs []job) {
		for range min(n, max(rate*l.of.percent/100, 20)-l.unstarted()) {
			jobs = append(jobs, newJob(seed, l.of, l.issue()))
		}
		return jobs
	}
	waiting, batching := r.client(), r.client()
	return r.inBackground(func(ctx context.Context) {
		var jobs []job
		for pulse := time.Tick(tick); ctx.Err() == nil; <-pulse {
			if len(jobs) == 0 {
				jobs = issue(r.ledgers[0], 1)
			}
			if len(jobs) > 0 && r.publishOne(ctx, waiting, jobs[0]) == nil {
				jobs = nil
			}
		}
	}, func(ctx context.Context) {
		var jobs []job
		for pulse := time.Tick(time.Second / pulsesPerSecond); ctx.Err() == nil; <-pulse {
			for _, l := range r.ledgers {
				jobs = append(jobs, issue(l, max(rate*l.of.percent/100/pulsesPerSecond, 4))...)
			}
			jobs = r.publishBatch(ctx, batching, jobs)
		}
	})
}

func (j job) options() *jetstream.PublishOptions {
	o := &jetstream.PublishOptions{ID: j.of.name + strconv.Itoa(j.id)}
	if j.fate == delayed {
		o.NotBefore = j.born.add(j.wait()).time()
	}
	return o
}

func (r *rig) publishOne(ctx context.Context, js *jetstream.Client, j job) error {
	stored, err := js.Publish(ctx, j.subject(), j.payload(), j.options())
	if err == nil {
		r.ledgers.named(j.of.name).published(j.id, stored.Sequence)
	}
	return err
}

// publishBatch returns the jobs that got no ack.
func (r *rig) publishBatch(ctx context.Context, js *jetstream.Client, jobs []job) (again []job) {
	futures := make([]*jetstream.PubFuture, len(jobs))
	for i, j := range jobs {
		futures[i], _ = js.PublishAsync(ctx, j.subject(), j.payload(), j.options())
	}
	for i, j := range jobs {
		if futures[i] == nil {
			again = append(again, j)
		} else if stored, err := futures[i].Wait(ctx); err != nil {
			again = append(again, j)
		} else {
			r.ledgers.named(j.of.name).published(j.id, stored.Sequence)
		}
	}
	return again
}
