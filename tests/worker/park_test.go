package worker_test

import (
	"bytes"
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// failBad fails for the bodies that start with "bad".
func failBad(_ context.Context, m *jetstream.Msg) error {
	if bytes.HasPrefix(m.Data(), []byte("bad")) {
		return errBoom
	}
	return nil
}

func TestParkedRetriesLetHealthyMessagesFlow(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 5}})
	f.publish(append(numbered("bad", 50), numbered("good", 20)...)...)
	w := f.run(worker.Config{ParkAfter: time.Minute, Backoff: ack.Schedule{time.Hour}}, failBad)
	f.awaitBacklog(worker.Backlog{Parked: 50})
	w.stop()
	stats := w.Stats()
	assert.Equal(t, []uint64{70, 50, 20}, []uint64{stats.Started, stats.Parked, stats.Acked})
}

func TestStallIsReportedWithItsCure(t *testing.T) {
	t.Parallel()
	f := start(t, setup{consumer: jetstream.ConsumerConfig{MaxAckPending: 5}})
	f.publish(append(numbered("bad", 5), "good")...)
	w := f.run(worker.Config{Backoff: ack.Schedule{time.Hour}}, failBad)
	problem := w.awaitProblem(worker.ProblemStall)
	assert.Contains(t, problem.Cure, "ParkAfter")
	assert.Equal(t, 5, w.calls.len())
	found, err := worker.Diagnose(t.Context(), f.consumer, nil)
	require.NoError(t, err)
	assert.Equal(t, []worker.Problem{problem}, found)
	f.awaitBacklog(worker.Backlog{Undelivered: 1, Unacked: 5})
}

func TestParkedRetryIsPrivateAndNeverEarly(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{stream: jetstream.StreamConfig{Storage: jetstream.MemoryStorage}})
	before := f.StreamInfo("S").Config
	f.publish("job")
	policy := ack.Schedule{600 * time.Millisecond, 300 * time.Millisecond}
	w := f.run(worker.Config{ParkAfter: 100 * time.Millisecond, Backoff: policy}, failUntil(3))
	assert.Equal(t, []worker.Outcome{worker.Parked, worker.Parked, worker.Acked}, outcomes(w.awaitResults(3)))
	f.awaitIdle()
	calls := w.calls.list()
	for i, delay := range policy {
		assert.GreaterOrEqual(t, calls[i+1].at.Sub(calls[i].at), delay)
	}
	after := f.StreamInfo("S")
	assert.Equal(t, before, after.Config)
	assert.EqualValues(t, 1, after.State.LastSeq)
	assert.Equal(t, jetstream.MemoryStorage, f.StreamInfo(retries.Name()).Config.Storage)
}

func TestLongestDelayStaysParked(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	f.publish("bad long", "short")
	w := f.run(worker.Config{Concurrency: 1, ParkAfter: time.Millisecond}, func(ctx context.Context, m *jetstream.Msg) error {
		if failBad(ctx, m) != nil {
			return ack.RetryAfter(ack.MaxDelay, errBoom)
		} else if m.Metadata().NumDelivered == 1 {
			return ack.RetryAfter(moment, errBoom)
		}
		return nil
	})
	assert.Equal(t, []string{"bad long", "short", "short"}, bodies(w.awaitCalls(3)))
	f.awaitBacklog(worker.Backlog{Parked: 1})
}

func TestParkedRetrySurvivesLeaderChanges(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	cluster := testkit.StartClusterToBreak(t, nil)
	f := startOn(t, cluster.URL(), setup{stream: jetstream.StreamConfig{Replicas: 3}, consumer: leaseOf(2 * shortLease).consumer})
	f.publish(numbered("", 10)...)
	var done record[string]
	w := f.run(worker.Config{ParkAfter: time.Millisecond, Backoff: ack.Schedule{time.Second}}, func(ctx context.Context, m *jetstream.Msg) error {
		err := failUntil(2)(ctx, m)
		if err == nil {
			done.add(string(m.Data()))
		}
		return err
	})
	w.awaitResults(10)
	require.NoError(t, cluster.StepDownStream(t.Context(), retries.Name()))
	require.NoError(t, cluster.StepDownConsumer(t.Context(), retries.Name(), testkit.DueConsumer))
	f.awaitIdle()
	assert.Subset(t, done.list(), numbered("", 10))
}

func TestHealthyMessagesAndDueRetriesShareOneSlot(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const each = 40
	f := start(t, setup{})
	cfg := worker.Config{Concurrency: 1, ParkAfter: time.Millisecond}
	f.publish("first")
	first := f.run(cfg, succeed)
	first.awaitResults(1)
	first.stop()
	for i, body := range numbered("due", each) {
		record := testkit.Record{Stream: "S", Consumer: "C", Sequence: uint64(i + 100), Subject: "s.x", Data: []byte(body)}
		_, err := f.JS.Publish(t.Context(), retries.Due(), record.Retry(), nil)
		require.NoError(t, err)
	}
	f.publish(numbered("new", each)...)

	var busy atomic.Int64
	w := f.run(cfg, func(context.Context, *jetstream.Msg) error {
		assert.EqualValues(t, 1, busy.Add(1))
		defer busy.Add(-1)
		workFor(5 * time.Millisecond)
		return nil
	})
	order := strings.Join(bodies(w.awaitCalls(2 * each)[:each]), " ")
	assert.GreaterOrEqual(t, min(strings.Count(order, "due"), strings.Count(order, "new")), each/5, order)
}

func TestUnreadableRetriesAreKept(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.publish("first")
	w := f.run(worker.Config{MaxAttempts: 1, DeadLetter: f.queue()}, succeed)
	w.awaitResults(1)
	_, err := f.JS.Publish(t.Context(), retries.Due(), []byte(`{"format":"reprise.retry","version":2}`+"\n"), nil)
	require.NoError(t, err)
	assert.ErrorIs(t, w.awaitProblem(worker.ProblemUnreadable).Err, deadletter.ErrUnknownVersion)
	due, err := f.JS.Consumer(t.Context(), retries.Name(), testkit.DueConsumer)
	require.NoError(t, err)
	testkit.Await(t, "it to come back", func() bool {
		info, err := due.Info(t.Context())
		return err == nil && info.Delivered.Consumer >= 2
	})
	w.stop()
	f.awaitBacklog(worker.Backlog{Parked: 1})
	assert.Equal(t, 1, w.calls.len())
}

func TestRetryWaitsInTheConsumerWhenTheRetryStreamRefusesIt(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	_, err := f.JS.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: retries.Name(), Subjects: []string{retries.Subjects()}, Retention: jetstream.WorkQueuePolicy, MaxMsgSize: 10,
	})
	require.NoError(t, err)
	f.publish("job")
	w := f.run(worker.Config{ParkAfter: time.Millisecond, Backoff: ack.Schedule{moment}}, failUntil(2))
	assert.Equal(t, []worker.Outcome{worker.Retried, worker.Acked}, outcomes(w.awaitResults(2)))
	assert.ErrorIs(t, w.awaitProblem(worker.ProblemRetryStream).Err, jetstream.ErrMsgTooLarge)
	calls := w.calls.list()
	assert.GreaterOrEqual(t, calls[1].at.Sub(calls[0].at), moment)
	assert.True(t, f.StreamInfo(retries.Name()).Config.AllowMsgSchedules, "a stream that exists gains schedules")
}

func TestDeletedRetryStreamIsMadeAnew(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	f.publish("good")
	w := f.run(worker.Config{ParkAfter: time.Minute, Backoff: ack.Schedule{time.Hour}}, failBad)
	w.awaitResults(1)
	require.NoError(t, f.JS.DeleteStream(t.Context(), retries.Name()))
	w.awaitProblem(worker.ProblemRetryStream)
	testkit.Await(t, "the stream", func() bool {
		_, err := f.JS.Consumer(t.Context(), retries.Name(), testkit.DueConsumer)
		return err == nil
	})
	f.publish("bad")
	f.awaitBacklog(worker.Backlog{Parked: 1})
}

func TestRetryStreamThatWouldLoseRetriesIsRefused(t *testing.T) {
	t.Parallel()
	workQueue := jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy}
	for cause, row := range map[string]struct {
		stream jetstream.StreamConfig
		due    jetstream.ConsumerConfig
	}{
		"MaxAge":     {stream: jetstream.StreamConfig{Retention: jetstream.WorkQueuePolicy, MaxAge: time.Hour}},
		"work queue": {stream: jetstream.StreamConfig{Retention: jetstream.InterestPolicy}},
		"MaxDeliver": {workQueue, jetstream.ConsumerConfig{FilterSubject: retries.Due(), MaxDeliver: 3}},
		"filter":     {workQueue, jetstream.ConsumerConfig{FilterSubject: retries.Subjects()}},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{})
			row.stream.Name, row.stream.Subjects, row.due.Durable = retries.Name(), []string{retries.Subjects()}, testkit.DueConsumer
			row.due.FilterSubject = cmp.Or(row.due.FilterSubject, retries.Due())
			_, err := f.JS.CreateStream(t.Context(), row.stream)
			require.NoError(t, err)
			_, err = f.JS.CreateConsumer(t.Context(), retries.Name(), row.due)
			require.NoError(t, err)
			err = f.run(worker.Config{DeadLetter: f.queue()}, succeed).wait()
			assert.ErrorIs(t, err, worker.ErrUnsafeConsumer)
			assert.ErrorContains(t, err, cause)
		})
	}
}

func TestMaxDeliverThatIsGivenToTheRetryStreamsConsumerLaterEndsTheRun(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	f := start(t, setup{})
	w := f.run(worker.Config{ParkAfter: time.Millisecond, Backoff: ack.Schedule{moment}}, fail)
	w.awaitPull()
	due, err := f.JS.Consumer(t.Context(), retries.Name(), testkit.DueConsumer)
	require.NoError(t, err)
	cfg := due.CachedInfo().Config
	cfg.MaxDeliver = 1
	_, err = f.JS.UpdateConsumer(t.Context(), retries.Name(), cfg)
	require.NoError(t, err)
	f.publish("job")
	assert.ErrorIs(t, w.wait(), worker.ErrUnsafeConsumer)
	f.awaitBacklog(worker.Backlog{Parked: 1})
}

func TestParkingNeedsSchedules(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	if f.Conn.ServerInfo().AtLeast(2, 12) {
		t.Skip("the server has schedules; set NATSTEST_SERVER_BINARY to one before 2.12")
	}
	f.publish("job")
	err := f.run(worker.Config{ParkAfter: time.Minute}, succeed).wait()
	assert.ErrorIs(t, err, jetstream.ErrUnsupported)
	assert.ErrorContains(t, err, "ParkAfter")
	assert.ErrorContains(t, err, "2.12")
	f.awaitBacklog(worker.Backlog{Undelivered: 1})
}
