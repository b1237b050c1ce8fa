package jetstream_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

func TestAnInboxAboveTheLimitOfSubscriptionsIsReported(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t, &natstest.Config{Text: "max_subscriptions: 2"})
	var refusals atomic.Int32
	f := connectTo(t, server.URL(), &reprise.Config{OnEvent: func(e reprise.Event) {
		if errors.Is(e.Err, reprise.ErrMaxSubscriptions) {
			refusals.Add(1)
		}
	}}, nil)
	f.CreateStream(jetstream.StreamConfig{})
	f.storeN("s.a", 1)
	pulled, pushed := f.CreateConsumer(jetstream.ConsumerConfig{}), f.CreateConsumer(jetstream.ConsumerConfig{Durable: "P", DeliverSubject: "p"})
	last, err := f.Conn.Subscribe("last", nil)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()

	_, err = pulled.Fetch(ctx, 1, nil)
	assert.ErrorIs(t, err, reprise.ErrMaxSubscriptions)
	assert.True(t, jetstream.IsTransient(err))
	receiver, err := pushed.Subscribe(nil)
	require.NoError(t, err)
	_, err = receiver.Next(ctx)
	assert.ErrorIs(t, err, reprise.ErrMaxSubscriptions)

	// A loop waits for room.
	go func() {
		assert.NoError(t, testkit.Poll(patience, func() bool { return refusals.Load() > 2 }), "three refusals")
		last.Unsubscribe()
	}()
	var got string
	for m, err := range pulled.Messages(ctx, nil) {
		if err == nil {
			got = string(m.Data())
			break
		}
	}
	assert.Equal(t, "1", got)
}

func TestReceivingNeedsAServerWithHeaders(t *testing.T) {
	t.Parallel()
	f := start(t, &natstest.Config{Text: "no_header_support: true"})
	f.CreateStream(jetstream.StreamConfig{})
	_, err := f.JS.Publish(t.Context(), "s.a", nil, nil)
	require.NoError(t, err)
	_, err = f.JS.Publish(t.Context(), "s.a", nil, &jetstream.PublishOptions{ID: "1"})
	assert.ErrorIs(t, err, reprise.ErrHeadersUnsupported)
	_, err = f.CreateConsumer(jetstream.ConsumerConfig{}).Fetch(t.Context(), 1, nil)
	assert.ErrorIs(t, err, reprise.ErrHeadersUnsupported)

	direct := f.CreateStream(jetstream.StreamConfig{Name: "D", Subjects: []string{"d"}, AllowDirect: true})
	f.store("d")
	_, err = direct.GetMsg(t.Context(), 1, nil)
	assert.ErrorIs(t, err, reprise.ErrHeadersUnsupported)
	_, err = direct.GetBatch(t.Context(), 1, nil)
	assert.ErrorIs(t, err, reprise.ErrHeadersUnsupported)
}
