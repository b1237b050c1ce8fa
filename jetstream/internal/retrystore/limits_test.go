package retrystore

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
)

// fill parks retries of a size until the stream refuses one, or has taken many times what fits.
func (f *fixture) fill(s *Store, size int, sequence, parked *atomic.Int64) {
	for parked.Load() < f.Info().Config.MaxBytes/100 && s.Park(f.t.Context(), record(int(sequence.Add(1)), size), time.Now(), time.Hour) == nil {
		parked.Add(1)
	}
}

func TestManyWritersNeverReachTheLimit(t *testing.T) {
	for name, row := range map[string]struct{ limit, writers, each, smallest, step int }{
		"within their allowances": {limit: 1 << 20, writers: 8, each: 16, smallest: 100, step: 200},
		"beyond them":             {limit: 48 << 10, writers: 48, each: 1, smallest: 1800},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, int64(row.limit))
			var sequence, parked atomic.Int64
			var all sync.WaitGroup
			opened := make(chan struct{})
			for i := range row.writers {
				store, err := Open(t.Context(), f.js, names, Options{})
				require.NoError(t, err)
				for range row.each {
					all.Go(func() { <-opened; f.fill(store, row.smallest+i*row.step, &sequence, &parked) })
				}
			}
			close(opened)
			all.Wait()
			assert.EqualValues(t, parked.Load(), f.held())
			assert.InEpsilon(t, 0.65, float64(f.Info().State.Bytes)/float64(row.limit), 0.25)
			assert.True(t, f.NearlyFull())
		})
	}
}

func TestALimitThatIsLoweredEndsTheAllowance(t *testing.T) {
	f := start(t, 64<<20)
	f.park(record(0, 10), time.Hour)
	f.update(func(cfg *jetstream.StreamConfig) { cfg.MaxBytes = 64 << 10 })
	var sequence, parked atomic.Int64
	f.fill(f.Store, 1000, &sequence, &parked)
	assert.EqualValues(t, parked.Load()+1, f.held())
}

func TestPartsKeepToTheMaxMsgSize(t *testing.T) {
	f := start(t, 0)
	f.update(func(cfg *jetstream.StreamConfig) { cfg.MaxMsgSize = smallLimit / 2 })
	f.park(record(1, smallLimit), 0)
	got, err := f.Load(t.Context(), f.nextDue().Data())
	require.NoError(t, err)
	assert.Len(t, got.Data, smallLimit)
}

func TestASubjectThatLeavesNoRoomIsRefusedBeforeAnythingIsStored(t *testing.T) {
	f := start(t, 0)
	r := record(1, 10)
	r.Subject = strings.Repeat("s", smallLimit)
	require.ErrorIs(t, f.Park(t.Context(), r, time.Now(), time.Hour), jetstream.ErrMsgTooLarge)
	assert.Zero(t, f.held())
}

func TestNoMessageIsTooLargeForItsCopyToFit(t *testing.T) {
	const limit = 32 << 10
	f := start(t, limit)
	f.park(record(1, limit/16), time.Hour)
	assert.Greater(t, f.held(), 1, "it is in parts")
}

func TestNothingIsStoredWhereOneDueRetryWouldDiscardAnother(t *testing.T) {
	f := start(t, 0)
	f.update(func(cfg *jetstream.StreamConfig) { cfg.MaxMsgsPerSubject = 1 })
	assert.ErrorIs(t, f.Park(t.Context(), record(1, 10), time.Now(), time.Hour), ErrNoRoom)
	assert.ErrorIs(t, f.Enqueue(t.Context(), record(2, 10), "", nil), ErrNoRoom)
}
