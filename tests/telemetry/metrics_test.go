package telemetry_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/trace"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

type declinedError struct{ error }

func (declinedError) ErrorType() string { return "declined" }
func (e declinedError) Unwrap() error   { return e.error }

func TestBacklogDeadLettersAndHandlerTime(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	a := newApp(t)
	queue, err := deadletter.Open(t.Context(), a.js, "ORDERS", nil)
	require.NoError(t, err)
	backlog, err := a.ObserveBacklog(a.consumer)
	require.NoError(t, err)
	_, err = a.ObserveDeadLetters(queue)
	require.NoError(t, err)
	failure := errors.New("failure")
	results := map[string]error{"park": ack.RetryAfter(2*time.Hour, failure), "nak": ack.RetryAfter(time.Hour, failure), "dead": ack.Permanent(declinedError{failure})}
	for _, body := range []string{"park", "nak", "nak", "dead", "ok"} {
		_, err := a.js.Publish(t.Context(), "orders.new", []byte(body), nil)
		require.NoError(t, err)
	}
	a.reaches("reprise.consumer.backlog", "reprise.backlog.state", map[string]int64{"undelivered": 5, "unacked": 0, "parked": 0})

	const handlerTime = 10 * time.Millisecond
	a.work(t.Context(), worker.Config{ParkAfter: time.Hour, DeadLetter: queue}, func(_ context.Context, m *jetstream.Msg) error {
		time.Sleep(handlerTime)
		return results[string(m.Data())]
	})
	a.reaches("messaging.process.duration", "messaging.destination.name", map[string]int64{"ORDERS": 5})
	a.reaches("reprise.consumer.backlog", "reprise.backlog.state", map[string]int64{"undelivered": 0, "unacked": 2, "parked": 1})
	a.reaches("reprise.deadletter.letters", "messaging.destination.name", map[string]int64{queue.Name(): 1})
	assert.Equal(t, map[string]int64{"": 1, "*errors.errorString": 3, "declined": 1}, a.measured("messaging.process.duration", "error.type"))
	for _, point := range a.collect("messaging.process.duration").(metricdata.Histogram[float64]).DataPoints {
		mean := point.Sum / float64(point.Count)
		assert.GreaterOrEqual(t, mean, handlerTime.Seconds())
		assert.Less(t, mean, patience.Seconds())
		assert.Zero(t, point.BucketCounts[0], "the first bucket ends at 5 ms")
	}

	require.NoError(t, backlog.Unregister())
	assert.Empty(t, a.measured("reprise.consumer.backlog", ""))
}

func TestAnOutageShowsAndSpoilsNoCollection(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	_, err := a.ObserveConn(a.js.Conn(), "main")
	require.NoError(t, err)
	stats := a.js.Conn().Stats()
	assert.Equal(t, map[string]int64{"receive": int64(stats.InMsgs), "transmit": int64(stats.OutMsgs)}, a.measured("reprise.connection.messages", "network.io.direction"))
	assert.Equal(t, map[string]int64{"receive": int64(stats.InBytes), "transmit": int64(stats.OutBytes)}, a.measured("reprise.connection.io", "network.io.direction"))
	_, err = a.ObserveBacklog(a.consumer)
	require.NoError(t, err)

	a.server.Stop()
	a.reaches("reprise.connection.up", "messaging.client.id", map[string]int64{"main": 0})
	assert.Empty(t, a.measured("reprise.consumer.backlog", ""), "no answer is not a backlog of 0")

	require.NoError(t, a.server.Restart(t.Context()))
	a.reaches("reprise.connection.up", "messaging.client.id", map[string]int64{"main": 1})
	a.reaches("reprise.connection.reconnects", "messaging.client.id", map[string]int64{"main": 1})
	a.reaches("reprise.consumer.backlog", "messaging.consumer.group.name", map[string]int64{"billing": 0})
	testkit.Await(t, "the connection's events", func() error {
		got := a.measured("reprise.connection.events", "reprise.event")
		return testkit.Equal([]int64{1, 1, 1}, []int64{got["connected"], got["disconnected"], got["reconnected"]})
	})
}

func TestSnoozesAndBreakersAreMeasured(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	a := newApp(t)
	_, err := a.js.Publish(t.Context(), "orders.acme", nil, nil)
	require.NoError(t, err)
	results := []error{ack.Snooze(time.Millisecond, nil), errors.New("down"), nil}
	a.work(t.Context(), worker.Config{
		Backoff: ack.Schedule{}, Key: worker.KeyFromToken(1),
		PerKey: worker.Limits{Breaker: &worker.Breaker{Failures: 1, Cooldown: ack.Schedule{}}},
	}, func(context.Context, *jetstream.Msg) (err error) {
		err, results = results[0], results[1:]
		return err
	})
	a.reaches("reprise.worker.attempts", "reprise.outcome", map[string]int64{"snoozed": 1, "parked": 1, "acked": 1})
	a.reaches("reprise.worker.breaker.changes", "reprise.breaker.state", map[string]int64{"open": 1, "half_open": 1, "closed": 1})
	a.reaches("messaging.process.duration", "error.type", map[string]int64{"": 2, "*errors.errorString": 1})
	snoozed := a.ended(trace.SpanKindConsumer, 3)[0]
	assert.Equal(t, codes.Unset, snoozed.Status().Code)
	assert.Subset(t, attributes(snoozed), map[string]string{"reprise.key": "acme", "reprise.retry.delay": "0.001"})
}
