package testkit_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestSkewShiftsEveryTimeAlike(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12")
	const ahead, patience = time.Hour, 30 * time.Second
	ctx := t.Context()
	nc, err := reprise.Connect(ctx, testkit.NewSkew(t, natstest.Start(t, nil).URL(), ahead).URL(), nil)
	require.NoError(t, err)
	defer nc.Close()
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: patience})
	require.NoError(t, err)
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.*"}, AllowMsgSchedules: true, AllowRollup: true})
	require.NoError(t, err)
	now := stream.CachedInfo().Timestamp
	assert.WithinDuration(t, time.Now().Add(ahead), now, patience)

	for subject, at := range map[string]time.Time{"s.now": now, "s.later": now.Add(time.Minute)} {
		_, err = js.Publish(ctx, subject, nil, &jetstream.PublishOptions{Schedule: &jetstream.Schedule{Target: "s.due", At: at}})
		require.NoError(t, err)
	}
	stored, err := stream.GetLastMsg(ctx, "s.later", nil)
	require.NoError(t, err)
	at, err := time.Parse(time.RFC3339Nano, strings.TrimPrefix(stored.Header.Get("Nats-Schedule"), "@at "))
	require.NoError(t, err)
	assert.WithinDuration(t, now.Add(time.Minute), at, time.Second)
	assert.WithinDuration(t, now, stored.Time, patience)

	consumer, err := js.CreateConsumer(ctx, "S", jetstream.ConsumerConfig{Durable: "C", FilterSubject: "s.due"})
	require.NoError(t, err)
	due, err := consumer.Fetch(ctx, 1, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(t, err)
	require.Len(t, due, 1)
	assert.WithinDuration(t, now, due[0].Metadata().Timestamp, patience)
}
