package letterstore

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/natstest"
)

// limit is a payload limit at which parts are cheap to test.
const limit = 4096

func largeLetter() *envelope.Record {
	return &envelope.Record{Subject: "s.a", Data: make([]byte, limit), Origin: envelope.Origin{Stream: "S", Consumer: "C"}}
}

func start(t *testing.T) *Store {
	t.Helper()
	ctx := t.Context()
	nc, err := reprise.Connect(ctx, natstest.Start(t, &natstest.Config{Text: fmt.Sprint("max_payload: ", limit)}).URL(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = nc.Close() })
	js, err := jetstream.New(nc, &jetstream.Config{Timeout: time.Minute})
	require.NoError(t, err)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "S"})
	require.NoError(t, err)
	s, err := Open(ctx, js, "S", new(Options))
	require.NoError(t, err)
	return s
}

func TestALetterWhosePartsAreGoneDoesNotCountAsStored(t *testing.T) {
	s := start(t)
	cfg := s.stream.CachedInfo().Config
	cfg.Discard, cfg.MaxMsgs = jetstream.DiscardOld, 2 // The letter pushes out its own first part.
	_, err := s.Client().UpdateStream(t.Context(), cfg)
	require.NoError(t, err)
	assert.ErrorIs(t, s.Put(t.Context(), largeLetter()), envelope.ErrDamaged)
}

func TestOnlyOldPartsWithoutALetterAreRemoved(t *testing.T) {
	ctx, s := t.Context(), start(t)
	held := func() uint64 {
		info, err := s.stream.Info(ctx, nil)
		require.NoError(t, err)
		return info.State.Msgs
	}

	// A crash leaves the parts of two letters: one was deleted, and one is stored anew.
	letter := largeLetter()
	for sequence := range uint64(2) {
		letter.Origin.Sequence = sequence
		require.NoError(t, s.Put(ctx, letter))
		info, err := s.stream.Info(ctx, nil)
		require.NoError(t, err)
		require.NoError(t, s.stream.DeleteMsg(ctx, info.State.LastSeq))
	}
	require.NoError(t, s.Put(ctx, letter))
	require.NoError(t, s.RemoveOrphans(ctx, time.Hour))
	assert.EqualValues(t, 7, held())
	require.NoError(t, s.RemoveOrphans(ctx, 0))
	assert.EqualValues(t, 3, held())
}
