package jetstream_test

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

func TestConsumerLifecycle(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	cfg := jetstream.ConsumerConfig{Durable: "C", FilterSubject: "s.>"}
	assert.ErrorIs(t, errOf(f.JS.CreateConsumer(ctx, "S", cfg)), jetstream.ErrStreamNotFound)
	assert.ErrorIs(t, errOf(f.JS.CreateOrUpdateConsumer(ctx, "S", cfg)), jetstream.ErrStreamNotFound)
	f.CreateStream(jetstream.StreamConfig{})
	assert.ErrorIs(t, errOf(f.JS.Consumer(ctx, "S", "C")), jetstream.ErrConsumerNotFound)
	assert.ErrorIs(t, errOf(f.JS.UpdateConsumer(ctx, "S", cfg)), jetstream.ErrConsumerNotFound)

	c := f.CreateConsumer(cfg)
	assert.Equal(t, "C", c.Name())
	assert.Equal(t, "S", c.Stream())
	assert.Same(t, f.JS, c.Client())
	got := c.CachedInfo().Config
	assert.Equal(t, jetstream.AckExplicit, got.AckPolicy)
	assert.Equal(t, jetstream.DeliverAll, got.DeliverPolicy)
	assert.Equal(t, cfg.Lease(1), got.AckWait)
	f.CreateConsumer(cfg) // The same config again is no conflict.

	cfg.AckWait = time.Minute
	assert.ErrorIs(t, errOf(f.JS.CreateConsumer(ctx, "S", cfg)), jetstream.ErrConsumerExists)
	require.NoError(t, errOf(f.JS.UpdateConsumer(ctx, "S", cfg)))
	assert.Equal(t, 30*time.Second, c.CachedInfo().Config.AckWait)
	require.NoError(t, errOf(c.Info(ctx)))
	assert.Equal(t, time.Minute, c.CachedInfo().Config.AckWait)

	cfg.AckPolicy = jetstream.AckAll
	assert.ErrorContains(t, errOf(f.JS.UpdateConsumer(ctx, "S", cfg)), "ack policy can not be updated")

	require.NoError(t, f.JS.DeleteConsumer(ctx, "S", "C"))
	assert.ErrorIs(t, f.JS.DeleteConsumer(ctx, "S", "C"), jetstream.ErrConsumerNotFound)
	assert.ErrorIs(t, errOf(c.Info(ctx)), jetstream.ErrConsumerNotFound)
}

func TestOnlyDurableConsumersLast(t *testing.T) {
	t.Parallel()
	f := start(t, nil)
	f.CreateStream(jetstream.StreamConfig{})
	assert.Zero(t, f.CreateConsumer(jetstream.ConsumerConfig{Durable: "D"}).CachedInfo().Config.InactiveThreshold)
	assert.Equal(t, 5*time.Second, f.CreateConsumer(jetstream.ConsumerConfig{Name: "N"}).CachedInfo().Config.InactiveThreshold)

	first, err := f.JS.CreateConsumer(t.Context(), "S", jetstream.ConsumerConfig{})
	require.NoError(t, err)
	second, err := f.JS.CreateOrUpdateConsumer(t.Context(), "S", jetstream.ConsumerConfig{})
	require.NoError(t, err)
	assert.NotEqual(t, first.Name(), second.Name())
	assert.Equal(t, 5*time.Second, first.CachedInfo().Config.InactiveThreshold)
}

func TestPauseAndResume(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	b, ctx := start(t, nil).counted(jetstream.StreamConfig{}, jetstream.ConsumerConfig{}), t.Context()
	until := time.Now().Add(time.Hour)
	require.NoError(t, b.c.Pause(ctx, until))
	require.NoError(t, errOf(b.JS.UpdateConsumer(ctx, "S", jetstream.ConsumerConfig{Durable: "C", Description: "still paused"})))
	b.store("s.a")

	info, err := b.c.Info(ctx)
	require.NoError(t, err)
	assert.True(t, info.Paused)
	assert.True(t, until.Equal(info.Config.PauseUntil))
	msgs, err := b.c.Fetch(ctx, 1, &jetstream.FetchOptions{MaxWait: 100 * time.Millisecond})
	require.NoError(t, err)
	assert.Empty(t, msgs)

	require.NoError(t, b.c.Resume(ctx))
	b.take(1)
}

func TestUnpinFreesTheGroup(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.11")
	b, ctx := start(t, nil).counted(jetstream.StreamConfig{}, jetstream.ConsumerConfig{
		PriorityGroups: []string{"g"}, PriorityPolicy: jetstream.PriorityPinnedClient,
	}), t.Context()
	pinned := func() string {
		info, err := b.c.Info(ctx)
		require.NoError(t, err)
		require.Len(t, info.PriorityGroups, 1)
		return info.PriorityGroups[0].PinnedClientID
	}
	b.store("s.a")
	m := b.pullByHand("C", `{"batch":1,"group":"g"}`)
	require.NotEmpty(t, pinned())
	assert.Equal(t, m.Header.Get("Nats-Pin-Id"), pinned())

	assert.ErrorContains(t, b.c.Unpin(ctx, "other"), "priority group does not exist")
	require.NoError(t, b.c.Unpin(ctx, "g"))
	assert.Empty(t, pinned())
}

// pullByHand sends one pull to a consumer of the stream "S", and returns the first answer.
func (f *streamEnv) pullByHand(consumer, request string) *msg.Msg {
	f.T.Helper()
	ctx, cancel := context.WithTimeout(f.T.Context(), patience)
	defer cancel()
	inbox, err := f.Conn.Subscribe(f.Conn.NewInbox(), nil)
	require.NoError(f.T, err)
	defer inbox.Unsubscribe()
	require.NoError(f.T, f.Conn.PublishMsg(ctx, &msg.Msg{
		Subject: "$JS.API.CONSUMER.MSG.NEXT.S." + consumer, Reply: inbox.Subject(), Data: []byte(request),
	}))
	m, err := inbox.Next(ctx)
	require.NoError(f.T, err)
	return m
}

func TestWhatNatsZigCreatedCanBeOpenedPulledAndUpdated(t *testing.T) {
	t.Parallel()
	var vectors struct {
		Requests []struct{ ID, Subject, Payload string }
	}
	data, err := os.ReadFile("testdata/zig_creates.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &vectors))
	require.Len(t, vectors.Requests, 9)

	f, ctx := start(t, nil), t.Context()
	for _, v := range vectors.Requests {
		payload := strings.ReplaceAll(v.Payload, "<nuid>", reprise.NewID())
		var made struct {
			Stream string `json:"stream_name"`
			Name   string
			Config struct{ Name string }
		}
		require.NoError(t, json.Unmarshal(f.rawRequest(&msg.Msg{Subject: v.Subject, Data: []byte(payload)}), &made))

		if made.Stream == "" {
			s, err := f.JS.Stream(ctx, made.Config.Name)
			require.NoError(t, err, v.ID)
			cfg := s.CachedInfo().Config
			cfg.Description = "updated"
			s, err = f.JS.UpdateStream(ctx, cfg)
			require.NoError(t, err, v.ID)
			assert.Equal(t, cfg, s.CachedInfo().Config, v.ID)
			continue
		}

		c, err := f.JS.Consumer(ctx, made.Stream, made.Name)
		require.NoError(t, err, v.ID)
		cfg := c.CachedInfo().Config
		cfg.Description = "updated"
		updated, err := f.JS.UpdateConsumer(ctx, made.Stream, cfg)
		require.NoError(t, err, v.ID)
		got := updated.CachedInfo().Config
		got.Name, cfg.Name = "", "" // Older servers fill it in only now.
		assert.Equal(t, cfg, got, v.ID)
		if cfg.DeliverSubject == "" {
			f.store("s.a")
			assert.Equal(t, []string{"1"}, counted{streamEnv: f, c: c}.finish(1), v.ID)
		}
	}
}
