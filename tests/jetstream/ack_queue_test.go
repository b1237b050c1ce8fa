package jetstream_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// roomy is a consumer whose acks may linger, and whose leases outlast a test.
var roomy = jetstream.ConsumerConfig{MaxAckPending: 100_000, AckWait: time.Hour}

func TestALoneLingeringAckNeedsNoFlush(t *testing.T) {
	t.Parallel()
	f := startFlow(t, nil, roomy, 3)
	msgs := testkit.Fetch(t, f.c, 3)
	require.NoError(t, f.Conn.Flush(t.Context()))
	observer := f.other()
	for i, m := range msgs {
		require.NoError(t, m.Ack())
		testkit.Await(t, "the ack", func() bool {
			info, err := observer.Info(t.Context())
			return err == nil && info.NumAckPending == len(msgs)-i-1
		})
	}
}

func TestAnAckThatFindsTheBufferFullCanBeSentLater(t *testing.T) {
	t.Parallel()
	// So many of the longest acks are more than the room that is kept for acks.
	const n = 9500
	reason := strings.Repeat("x", 1024)
	f := startFlow(t, &reprise.Config{ReconnectBuffer: 1024}, roomy, n)
	msgs := testkit.Fetch(t, f.c, n)
	f.proxy.Refuse()
	f.proxy.Cut()
	testkit.Await(t, "a reconnect", func() bool { return f.Conn.Status() == reprise.Reconnecting })

	queued := slices.IndexFunc(msgs, func(m *jetstream.Msg) bool { return m.TermWithReason(reason) != nil })
	require.Positive(t, queued)
	m := msgs[queued]
	require.ErrorIs(t, m.Ack(), reprise.ErrBufferFull)
	assert.False(t, m.Acked())

	f.proxy.Resume()
	require.NoError(t, f.Conn.Flush(t.Context()))
	require.NoError(t, m.Ack())
	assert.True(t, m.Acked())
	require.NoError(t, f.Conn.Flush(t.Context()))
	acks := f.proxy.Acks()
	require.Equal(t, queued+1, len(acks)) //nolint:testifylint // Len would print every ack.
	assert.Equal(t, queued, slices.IndexFunc(acks, func(a testkit.Frame) bool { return !strings.HasPrefix(a.Data, "+TERM") }))
}
