package jetstream_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

func TestRetriesComeBackOverWebSocket(t *testing.T) {
	t.Parallel()
	const count, delay = 2000, 100 * time.Millisecond
	server := natstest.Start(t, &natstest.Config{WebSocket: true})
	f := connectTo(t, server.WebSocketURL(), &reprise.Config{WebSocket: reprise.WebSocket{Compression: true}}, nil)
	f.CreateStream(jetstream.StreamConfig{})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for range count {
		_, err := f.JS.PublishAsync(ctx, "s.a", nil, nil)
		require.NoError(t, err)
	}
	require.NoError(t, f.JS.WaitPublished(ctx))

	due := map[uint64]time.Time{}
	retried := 0
	for m, err := range f.CreateConsumer(jetstream.ConsumerConfig{MaxAckPending: count, AckWait: time.Hour}).Messages(ctx, nil) {
		require.NoError(t, err)
		sequence := m.Metadata().StreamSeq
		if m.Metadata().NumDelivered == 1 {
			due[sequence] = time.Now().Add(delay)
			require.NoError(t, m.NakWithDelay(delay))
			continue
		}
		assert.False(t, time.Now().Before(due[sequence]), "message %d came early", sequence)
		require.NoError(t, m.Ack())
		if retried++; retried == count {
			break
		}
	}
	assert.Equal(t, count, retried)
	assert.Len(t, due, count)
}
