package natstest_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestLeadersStepDown(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := testkit.StartClusterToBreak(t, &natstest.Config{
		Text: "accounts { APP { jetstream: enabled, users: [{ user: app, password: secret }] } }",
		User: "app", Password: "secret",
	})
	_, js := connect(t, c.URL(), nats.UserInfo("app", "secret"))
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}, Replicas: 3})
	require.NoError(t, err)
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "C"})
	require.NoError(t, err)

	for range 2 {
		old, err := c.StreamLeader(ctx, "S")
		require.NoError(t, err)
		require.NoError(t, c.StepDownStream(ctx, "S"))
		_, err = js.Publish(ctx, "s.a", nil, jetstream.WithRetryAttempts(0))
		require.NoError(t, err, "the new leader is ready at once")
		streamInfo, err := stream.Info(ctx)
		require.NoError(t, err)
		assert.NotEqual(t, old.Name(), streamInfo.Cluster.Leader)

		old, err = c.ConsumerLeader(ctx, "S", "C")
		require.NoError(t, err)
		require.NoError(t, c.StepDownConsumer(ctx, "S", "C"))
		m, err := consumer.Next()
		require.NoError(t, err)
		require.NoError(t, m.DoubleAck(ctx))
		consumerInfo, err := consumer.Info(ctx)
		require.NoError(t, err)
		assert.NotEqual(t, old.Name(), consumerInfo.Cluster.Leader)
	}

	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "ALONE"})
	require.NoError(t, err)
	require.ErrorContains(t, c.StepDownStream(ctx, "ALONE"), "only one replica")

	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_, err = c.StreamLeader(brief, "MISSING")
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestClusterOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := testkit.StartClusterToBreak(t, nil)
	leader, err := c.Leader(ctx)
	require.NoError(t, err)
	stats, err := leader.Stats(ctx)
	require.NoError(t, err)
	assert.Equal(t, 2, stats.Remotes)
	assert.Equal(t, 8, stats.Routes)

	leader.Stop()
	require.NoError(t, c.WaitReady(ctx))
	_, js := connect(t, c.URL())
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "TWO", Replicas: 2})
	require.NoError(t, err)

	require.NoError(t, leader.Restart(ctx))
	require.NoError(t, c.WaitReady(ctx))
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "THREE", Replicas: 3})
	require.NoError(t, err)
}

func TestClusterWithALoginRestartsWhole(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	c := testkit.StartClusterToBreak(t, &natstest.Config{Text: "authorization { token: secret }"})
	_, js := connect(t, c.URL(), nats.Token("secret"))
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Replicas: 3})
	require.NoError(t, err)
	_, err = js.Publish(ctx, "S", nil)
	require.NoError(t, err)
	if !embedded() {
		require.ErrorContains(t, c.StepDownStream(ctx, "S"), "Config.User")
	}

	require.NoError(t, c.Restart(ctx))
	_, err = c.StreamLeader(ctx, "S")
	require.NoError(t, err)
	_, js = connect(t, c.URL(), nats.Token("secret"))
	ack, err := js.Publish(ctx, "S", nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, ack.Sequence)
}
