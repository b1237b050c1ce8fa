//go:build unix

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

const letterStream = "REPRISE_DEAD_" + streamName

var retries = testkit.Retries{Stream: streamName, Consumer: consumerName}

// rig is a stream with its workers and publishers, which reach each server through a relay.
type rig struct {
	t       *testing.T
	ledger  *ledger
	servers []*natstest.Server
	relays  []*testkit.Proxy
	urls    string
	workers []*workerProcess
	parks   bool
	// issued is the id of the newest job.
	issued atomic.Int64
}

func newRig(t *testing.T, workers int, servers ...*natstest.Server) *rig {
	t.Helper()
	r := &rig{t: t, ledger: newLedger(), servers: servers}
	var urls []string
	for _, s := range servers {
		relay := testkit.NewRelay(t, s.Addr())
		r.relays, urls = append(r.relays, relay), append(urls, relay.URL())
	}
	r.urls = strings.Join(urls, ",")

	// The stream keeps what is acked, so the ledger can tell the server's losses from ours.
	js := r.inspector()
	defer js.Conn().Close()
	stream, err := js.CreateStream(t.Context(), natsjs.StreamConfig{Name: streamName, Subjects: []string{jobSubject}, Replicas: len(servers)})
	require.NoError(t, err)
	_, err = stream.CreateConsumer(t.Context(), natsjs.ConsumerConfig{Durable: consumerName, AckWait: lease, MaxAckPending: 5000})
	require.NoError(t, err)

	for range workers {
		r.workers = append(r.workers, startWorker(t, r.urls, r.ledger))
	}
	return r
}

// inspector is a client of nats.go that no link fault reaches.
func (r *rig) inspector() natsjs.JetStream {
	nc, err := nats.Connect(r.servers[0].URL(), nats.Timeout(patience))
	require.NoError(r.t, err)
	r.t.Cleanup(nc.Close)
	js, err := natsjs.New(nc, natsjs.WithDefaultTimeout(patience))
	require.NoError(r.t, err)
	return js
}

func (r *rig) publisher() *jetstream.Client {
	cfg := clientConfig()
	cfg.RetryFirstConnect = true
	nc, err := reprise.Connect(r.t.Context(), r.urls, cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = nc.Close() })
	require.True(r.t, eventually(func() bool { return nc.ServerInfo().Version != "" }))
	r.parks = canPark(nc)
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: time.Second})
	require.NoError(r.t, err)
	return js
}

// publish sends jobs, at most rate a second, until stop is called. One connection
// waits for each ack, and the other publishes batches that do not. They stay at most
// half a second ahead of the workers, so that a recovery is not the clearing of a backlog.
func (r *rig) publish(seed uint64, rate int) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var publishers sync.WaitGroup
	every := func(period time.Duration, batch int, send func([]job) []job) {
		var jobs []job
		for pulse := time.Tick(period); ctx.Err() == nil; <-pulse {
			for len(jobs) < batch && r.issued.Load()-r.ledger.newest.Load() < int64(rate/2) {
				jobs = append(jobs, newJob(seed, int(r.issued.Add(1))))
			}
			if len(jobs) > 0 {
				jobs = send(jobs)
			}
		}
	}
	const perSecond = 10
	waiting, batching := r.publisher(), r.publisher()
	publishers.Go(func() {
		every(tick, 1, func(jobs []job) []job {
			if r.publishOne(ctx, waiting, jobs[0]) != nil {
				return jobs
			}
			return nil
		})
	})
	publishers.Go(func() {
		every(time.Second/perSecond, rate/perSecond, func(jobs []job) []job { return r.publishBatch(ctx, batching, jobs) })
	})
	stop = func() { cancel(); publishers.Wait() }
	r.t.Cleanup(stop)
	return stop
}

func (j job) options() *jetstream.PublishOptions {
	return &jetstream.PublishOptions{ID: strconv.Itoa(j.id)}
}

func (r *rig) publishOne(ctx context.Context, js *jetstream.Client, j job) error {
	stored, err := js.Publish(ctx, jobSubject, j.payload(), j.options())
	if err == nil {
		r.ledger.published(j.id, stored.Sequence)
	}
	return err
}

// publishBatch returns the jobs that got no ack.
func (r *rig) publishBatch(ctx context.Context, js *jetstream.Client, jobs []job) (again []job) {
	futures := make(map[job]*jetstream.PubFuture)
	for _, j := range jobs {
		if future, err := js.PublishAsync(ctx, jobSubject, j.payload(), j.options()); err == nil {
			futures[j] = future
		} else {
			again = append(again, j)
		}
	}
	for j, future := range futures {
		if stored, err := future.Wait(ctx); err == nil {
			r.ledger.published(j.id, stored.Sequence)
		} else {
			again = append(again, j)
		}
	}
	return again
}

// awaitDelivery waits until every worker has had a job that is issued from now on, so
// that none can stall unseen. With unparked, each must have one from the retry stream too.
func (r *rig) awaitDelivery(unparked bool) error {
	mark := r.issued.Load()
	var err error
	eventually(func() bool {
		err = nil
		for i, w := range r.workers {
			switch {
			case !w.running():
				err = fmt.Errorf("worker %d has ended by itself: %w", i, errors.Join(w.err, errors.New(w.log.String())))
				return true
			case w.newest.Load() <= mark:
				err = fmt.Errorf("worker %d has had none of the %d new jobs", i, r.issued.Load()-mark)
			case unparked && r.parks && w.newestUnparked.Load() <= mark:
				err = fmt.Errorf("worker %d has had no new job from the retry stream", i)
			}
		}
		return err == nil
	})
	return err
}

// finish lets the workers end their work, and stops them.
func (r *rig) finish(js natsjs.JetStream) {
	var err error
	eventually(func() bool {
		err = workLeft(r.t.Context(), js)
		return err == nil
	})
	assert.NoError(r.t, err)
	for _, w := range r.workers {
		assert.NoError(r.t, w.end(r.t, syscall.SIGTERM))
	}
}

// workLeft looks in the order in which a job moves, so that none slips past it.
func workLeft(ctx context.Context, js natsjs.JetStream) error {
	ctx, cancel := context.WithTimeout(ctx, patience/10)
	defer cancel()
	consumer, err := js.Consumer(ctx, streamName, consumerName)
	if err != nil {
		return err
	}
	if info := consumer.CachedInfo(); info.NumPending > 0 || info.NumAckPending > 0 {
		return fmt.Errorf("%d jobs are undelivered and %d unacked", info.NumPending, info.NumAckPending)
	}
	stream, err := js.Stream(ctx, retries.Name())
	if err != nil {
		return err
	}
	info, err := stream.Info(ctx, natsjs.WithSubjectFilter(">"))
	if err != nil {
		return err
	}
	for subject, count := range info.State.Subjects {
		if subject == retries.Due() || strings.Contains(subject, ".wait.") {
			return fmt.Errorf("the retry stream holds %d messages, %d of them on %s", info.State.Msgs, count, subject)
		}
	}
	return nil
}

func (r *rig) audit(js natsjs.JetStream) (verdict, holdings) {
	h, err := readHoldings(r.t.Context(), js)
	require.NoError(r.t, err)
	return r.ledger.judge(h), h
}
