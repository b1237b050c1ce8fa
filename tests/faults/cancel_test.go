//go:build unix

package faults_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// A consumer's leader delivers from its own server's replica of the stream, which a removal may not reach.
func TestCancelDoesNotCountARetryThatACutOffServerStillDelivers(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	c, ctx, names := startCluster(t), t.Context(), testkit.Retries{Stream: "S", Consumer: "C"}
	f := testkit.Connect(t, c.URL(), nil, nil)
	f.CreateStream(jetstream.StreamConfig{Replicas: 3})
	f.CreateConsumer(jetstream.ConsumerConfig{})
	f.CreateStream(jetstream.StreamConfig{Name: names.Name(), Subjects: []string{names.Subjects()}, Retention: jetstream.WorkQueuePolicy, Replicas: 3})
	due, err := f.JS.CreateConsumer(ctx, names.Name(), jetstream.ConsumerConfig{Durable: testkit.DueConsumer, FilterSubject: names.Due()})
	require.NoError(t, err)
	f.Publish(names.Due(), string(testkit.Record{Stream: "S", Consumer: "C", Sequence: 1, Attempts: 1, Subject: "s.one"}.Retry()))

	var leaders []string
	testkit.Await(t, "the stream and its consumer to be led by two servers", func() bool {
		info, err := due.Info(ctx)
		if err != nil || info.NumPending == 0 {
			return false
		}
		if leaders = []string{f.StreamInfo(names.Name()).Cluster.Leader, info.Cluster.Leader}; leaders[0] == leaders[1] {
			require.NoError(t, c.StepDownConsumer(ctx, names.Name(), testkit.DueConsumer))
		}
		return leaders[0] != leaders[1]
	})
	third := slices.DeleteFunc(c.Servers(), func(s *natstest.Server) bool { return slices.Contains(leaders, s.Name()) })[0]
	operator := testkit.Connect(t, third.URL(), nil, &jetstream.Config{Timeout: requestTime})
	queue, err := retries.Open(ctx, operator.OpenConsumer())
	require.NoError(t, err)
	due, err = operator.JS.Consumer(ctx, names.Name(), testkit.DueConsumer)
	require.NoError(t, err)

	between := c.routeAround(third)
	between.Stall()
	defer between.Resume()
	cancelled, err := queue.Cancel(ctx, nil)
	if cancelled == 0 {
		assert.Error(t, err)
		return
	}
	// On a slow machine an election can come first, after which the count is right.
	_ = due.Resume(ctx) // The cancel's pause may still stand.
	delivered, _ := due.Fetch(ctx, 1, &jetstream.FetchOptions{MaxWait: time.Second})
	assert.Empty(t, delivered, "the cancel has counted it")
}
