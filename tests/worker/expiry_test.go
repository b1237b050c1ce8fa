package worker_test

import (
	"context"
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
)

func TestATimeToLiveCountsLikeMaxAge(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	for name, row := range map[string]struct {
		ttl, maxAge time.Duration
		want        worker.Outcome
	}{
		"shorter than the delay": {ttl: time.Minute, want: worker.Parked},
		"never":                  {ttl: jetstream.NeverExpire, maxAge: time.Minute, want: worker.Retried},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{stream: jetstream.StreamConfig{MaxAge: row.maxAge, AllowMsgTTL: true}})
			_, err := f.JS.Publish(t.Context(), "s.x", nil, &jetstream.PublishOptions{TTL: row.ttl})
			require.NoError(t, err)
			w := f.run(worker.Config{ParkAfter: 2 * time.Hour, Backoff: ack.Schedule{time.Hour}}, fail)
			assert.Equal(t, row.want, w.awaitResults(1)[0].Outcome)
		})
	}
}

func TestAStopMakesNoLetterOfAMessageThatTheBackoffWouldOutlast(t *testing.T) {
	t.Parallel()
	f := start(t, setup{stream: jetstream.StreamConfig{MaxAge: time.Hour}})
	f.publish("job")
	w := f.run(worker.Config{Grace: -1, Backoff: ack.Schedule{2 * time.Hour}, DeadLetter: f.queue()}, blockOn(nil))
	w.awaitCalls(1)
	w.stop()
	assert.Equal(t, []worker.Outcome{worker.HandedBack}, outcomes(w.results.list()))
}

func TestARetryThatTheStreamOutlastsIsReportedAsLost(t *testing.T) {
	t.Parallel()
	f := start(t, setup{stream: jetstream.StreamConfig{MaxAge: time.Minute}})
	f.publish("job")
	w := f.run(worker.Config{Backoff: ack.Schedule{time.Hour}}, fail)
	assert.Contains(t, w.awaitProblem(worker.ProblemLost).Detail, `message 1 on "s.x"`)
}

func TestALetterIsInsistedOnWhileItsMessageWouldExpire(t *testing.T) {
	t.Parallel()
	f := start(t, setup{stream: jetstream.StreamConfig{MaxAge: shortLease}})
	q := f.queue()
	var tries atomic.Int64
	w := f.run(worker.Config{DeadLetter: putFunc(func(ctx context.Context, m *jetstream.Msg, failure deadletter.Failure) error {
		if tries.Add(1) == 1 {
			return errBoom
		}
		return q.Put(ctx, m, failure)
	})}, func(context.Context, *jetstream.Msg) error {
		workFor(shortLease) // The message reaches the stream's MaxAge.
		return ack.Permanent(errBoom)
	})
	w.awaitPull()
	f.publish("job")
	assert.Equal(t, worker.DeadLettered, w.awaitResults(1)[0].Outcome)
}
