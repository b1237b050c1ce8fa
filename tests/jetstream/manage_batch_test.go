package jetstream_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
)

func TestGetBatch(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	s := f.CreateStream(jetstream.StreamConfig{AllowDirect: true})
	f.store("s.a", "s.b", "s.a", "s.c", "s.a")
	require.NoError(t, s.DeleteMsg(ctx, 2))
	if !f.Conn.ServerInfo().AtLeast(2, 11) {
		assert.ErrorIs(t, errOf(s.GetBatch(ctx, 9, &jetstream.GetBatchOptions{From: 2})), jetstream.ErrUnsupported)
		return
	}

	read := func(n int, o *jetstream.GetBatchOptions) (bodies string) {
		batch, err := s.GetBatch(ctx, n, o)
		require.NoError(t, err)
		for _, m := range batch {
			bodies += string(m.Data)
		}
		return bodies
	}
	assert.Equal(t, "1345", read(9, nil))
	assert.Equal(t, "1", read(1, nil))
	assert.Equal(t, "34", read(2, &jetstream.GetBatchOptions{From: 2, RefuseMirror: true}))
	assert.Equal(t, "135", read(9, &jetstream.GetBatchOptions{Subject: "s.a"}))
	assert.Equal(t, "1", read(9, &jetstream.GetBatchOptions{MaxBytes: 1}))
	assert.Empty(t, read(9, &jetstream.GetBatchOptions{From: 6}))

	// A message can look like the end of a batch.
	f.storeMsg(&msg.Msg{Subject: "s.tricky", Header: msg.ParseHeader("NATS/1.0 204 EOB\r\nNats-Last-Sequence: 77\r\n\r\n")})
	want, err := s.GetMsg(ctx, 6, nil)
	require.NoError(t, err)
	batch, err := s.GetBatch(ctx, 9, &jetstream.GetBatchOptions{From: 6})
	require.NoError(t, err)
	assert.Equal(t, []*jetstream.StoredMsg{want}, batch)

	assert.ErrorIs(t, errOf(s.GetBatch(ctx, 0, nil)), jetstream.ErrInvalidConfig)
	assert.ErrorIs(t, errOf(s.GetBatch(ctx, 1, &jetstream.GetBatchOptions{Subject: "s..a"})), reprise.ErrInvalidSubject)
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	assert.ErrorIs(t, errOf(s.GetBatch(cancelled, 1, nil)), context.Canceled)

	indirect, err := f.JS.UpdateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}})
	require.NoError(t, err)
	assert.ErrorIs(t, errOf(indirect.GetBatch(ctx, 1, nil)), jetstream.ErrUnsupported)
	assert.ErrorIs(t, errOf(s.GetBatch(ctx, 1, nil)), reprise.ErrNoResponders, "this handle has not learned of it")
}

func TestABatchWithAMessageLostOnTheWayIsAnError(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, nil), t.Context()
	s, nc := f.CreateStream(jetstream.StreamConfig{AllowDirect: true}), f.Conn
	require.NoError(t, f.JS.DeleteStream(ctx, "S"))
	requests, err := nc.Subscribe("$JS.API.DIRECT.GET.S", nil)
	require.NoError(t, err)

	message := func(sequence int) string {
		return fmt.Sprintf("NATS/1.0\r\nNats-Stream: S\r\nNats-Sequence: %d\r\nNats-Time-Stamp: 2026-01-01T00:00:00Z\r\nNats-Last-Sequence: %d\r\n\r\n", sequence, sequence-1)
	}
	const end = "NATS/1.0 204 EOB\r\nNats-Last-Sequence: 3\r\n\r\n"
	for _, answers := range [][]string{{message(2)}, {message(1), message(3)}, {message(1), message(2), end}} {
		result := make(chan error)
		go func() { result <- errOf(s.GetBatch(ctx, 3, nil)) }()
		request, err := requests.Next(ctx)
		require.NoError(t, err)
		for _, answer := range answers {
			require.NoError(t, nc.PublishMsg(ctx, &msg.Msg{Subject: request.Reply, Header: msg.ParseHeader(answer)}))
		}
		assert.ErrorIs(t, <-result, jetstream.ErrInvalidReply)
	}
}
