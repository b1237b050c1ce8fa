package retrystore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
)

func TestHoldTellsWhatWasDeliveredFromWhatWasDeleted(t *testing.T) {
	f, ctx := start(t, 0), t.Context()
	fetch := func(maxWait time.Duration) int {
		batch, err := f.due.Fetch(ctx, 1, &jetstream.FetchOptions{MaxWait: maxWait})
		require.NoError(t, err)
		return len(batch)
	}
	for sequence := range 3 {
		require.NoError(t, f.Enqueue(ctx, record(sequence, 10), "", nil))
	}
	require.Equal(t, 1, fetch(patience))

	hold, err := f.HoldDue(ctx)
	require.NoError(t, err)
	require.NoError(t, f.Remove(ctx, &Waiting{Sequence: 2}))
	assert.Zero(t, fetch(10*tick))
	delivered, err := hold.End(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 1, delivered)
	info, err := f.due.Info(ctx)
	require.NoError(t, err)
	assert.False(t, info.Paused)
}
