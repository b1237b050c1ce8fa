//go:build unix

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// rig is a stream with its consumers, and with workers, publishers and an operator that reach each server through a relay.
type rig struct {
	t       *testing.T
	ledgers ledgers
	servers []*natstest.Server
	relays  []*testkit.Proxy
	urls    string
	js      *jetstream.Client
	// admin is a client of nats.go that no link fault reaches.
	admin natsjs.JetStream
	// parks is false on a server without message schedules.
	parks bool

	// deployment is that of the next worker to start.
	deployment deployment
	workers    []*workerProcess
}

func newRig(t *testing.T, workloads []*workload, servers ...*natstest.Server) *rig {
	t.Helper()
	r := &rig{t: t, servers: servers}
	var relayed, direct []string
	for _, s := range servers {
		relay := testkit.NewRelay(t, s.Addr())
		r.relays, relayed, direct = append(r.relays, relay), append(relayed, relay.URL()), append(direct, s.URL())
	}
	r.urls = strings.Join(relayed, ",")
	r.deployment.URLs = r.urls
	r.js = r.client()
	r.parks = canPark(r.js.Conn())

	nc, err := nats.Connect(strings.Join(direct, ","), nats.Timeout(patience), nats.MaxReconnects(-1), nats.ReconnectWait(tick))
	require.NoError(t, err)
	t.Cleanup(nc.Close)
	r.admin, err = natsjs.New(nc)
	require.NoError(t, err)

	// The stream keeps what is acked, so the ledger can tell the server's losses from ours.
	r.insist("create the stream", func(ctx context.Context) error {
		_, err := r.admin.CreateStream(ctx, natsjs.StreamConfig{Name: streamName, Subjects: []string{"jobs.>"}, Replicas: len(servers)})
		return err
	})
	for _, w := range workloads {
		if r.parks || w.keys == 0 {
			r.configure(w, func(*natsjs.ConsumerConfig) {})
			r.ledgers, r.deployment.Workloads = append(r.ledgers, newLedger(w)), append(r.deployment.Workloads, w.name)
		}
	}
	return r
}

// insist repeats a request until it succeeds, since a cluster that has been through faults may drop it.
func (r *rig) insist(what string, request func(context.Context) error) {
	r.t.Helper()
	require.NoError(r.t, testkit.Poll(patience, func() error {
		ctx, cancel := context.WithTimeout(r.t.Context(), requestTime)
		defer cancel()
		return request(ctx)
	}), what)
}

// configure gives a workload's consumer its usual settings, with a change.
func (r *rig) configure(w *workload, change func(*natsjs.ConsumerConfig)) {
	r.t.Helper()
	cfg := natsjs.ConsumerConfig{Durable: w.name, FilterSubject: w.filter(), AckWait: lease, MaxAckPending: maxAckPending}
	change(&cfg)
	r.insist("configure the consumer", func(ctx context.Context) error {
		_, err := r.admin.CreateOrUpdateConsumer(ctx, streamName, cfg)
		return err
	})
}

func (r *rig) startWorkers(n int) {
	for range n {
		r.workers = append(r.workers, startWorker(r.t, r.deployment, r.ledgers))
	}
}

// awaitDelivery waits until every worker has had, in each of these workloads, a job that is issued from now
// on, so that none can stall unseen. With unparked, each must have one from the first workload's retry stream too.
// It returns what it has waited for last.
func (r *rig) awaitDelivery(books ledgers, unparked bool) (last string, _ error) {
	var marks []int64
	for _, l := range books {
		marks = append(marks, int64(l.newest()))
	}
	err := testkit.Poll(patience, func() error {
		r.requireWorkers()
		var waiting []string
		for i, l := range books {
			if behind := r.workersBehind(l.of, func(at *reach) bool { return at.newest.Load() <= marks[i] }); len(behind) > 0 {
				waiting = append(waiting, fmt.Sprintf("%v at workers %v", l.of, behind))
			}
		}
		if behind := r.workersBehind(books[0].of, func(at *reach) bool { return at.newestUnparked.Load() <= marks[0] }); unparked && r.parks && len(behind) > 0 {
			waiting = append(waiting, fmt.Sprintf("the retry stream of %v at workers %v", books[0].of, behind))
		}
		if len(waiting) == 0 {
			return nil
		}
		last = strings.Join(waiting, ", ")
		return errors.New("no new job of " + last)
	})
	return last, err
}

func (r *rig) workersBehind(of *workload, isBehind func(*reach) bool) (pids []int) {
	for _, w := range r.workers {
		if isBehind(w.reach[of.name]) {
			pids = append(pids, w.cmd.Process.Pid)
		}
	}
	if of.limits.Ordered && len(pids) < len(r.workers) {
		return nil // All but one stand by.
	}
	return pids
}

func (r *rig) requireWorkers() {
	if i := slices.IndexFunc(r.workers, func(w *workerProcess) bool { return !w.running() }); i >= 0 {
		r.t.Fatalf("worker %d has ended by itself: %v", r.workers[i].cmd.Process.Pid, r.workers[i].err)
	}
}

// finish lets the workers end their work, and stops them.
func (r *rig) finish() {
	for _, l := range r.ledgers {
		// A job whose dead letter could not be stored comes back after up to a minute.
		assert.NoError(r.t, testkit.Poll(time.Minute+patience, func() error { return r.workLeft(l.of) }), l.of)
	}
	for _, w := range r.workers {
		assert.NoError(r.t, w.end(r.t, syscall.SIGTERM))
	}
}

// workLeft looks in the order in which a job moves, so that none slips past it.
func (r *rig) workLeft(of *workload) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), requestTime)
	defer cancel()
	consumer, err := r.admin.Consumer(ctx, streamName, of.name)
	if err != nil {
		return err
	}
	if info := consumer.CachedInfo(); info.NumPending > 0 || info.NumAckPending > 0 {
		return fmt.Errorf("%d jobs are undelivered and %d unacked", info.NumPending, info.NumAckPending)
	}
	stream, err := r.admin.Stream(ctx, of.retries().Name())
	if err != nil {
		return err
	}
	info, err := stream.Info(ctx, natsjs.WithSubjectFilter(">"))
	if err != nil {
		return err
	}
	for subject, count := range info.State.Subjects {
		if subject == of.retries().Due() || strings.Contains(subject, ".wait.") || strings.Contains(subject, ".aside.") {
			return fmt.Errorf("the retry stream holds %d messages, %d of them on %s", info.State.Msgs, count, subject)
		}
	}
	return nil
}

func (r *rig) audit(past history) (audits []*audit) {
	held, err := readHoldings(r.t.Context(), r.admin)
	require.NoError(r.t, err)
	for _, l := range r.ledgers {
		audits = append(audits, newAudit(l, held[l.of], past))
	}
	return audits
}
