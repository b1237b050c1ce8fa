package retrystore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// stranded parks a retry for an hour, and returns it in the form in which a sweep reports an
// overdue schedule.
func (f *fixture) stranded(r *envelope.Record) schedule {
	f.t.Helper()
	f.park(r, time.Hour)
	stored, err := f.stream.GetLastMsg(f.t.Context(), names.Schedule(r.Origin), recordstream.FromLeader)
	require.NoError(f.t, err)
	return schedule{StoredMsg: stored, due: time.Now()}
}

func TestANewerRetryOutlastsTheCureOfAnOlder(t *testing.T) {
	for name, cure := range map[string]func(*fixture, schedule) error{
		"published again": func(f *fixture, s schedule) error { return f.rearm(f.t.Context(), s) },
		"rescued": func(f *fixture, s schedule) error {
			return f.NewSweeper().Rescue(&Sweep{Stuck: ErrNoRoom, stuck: []schedule{s}}).Ack()
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, 0)
			older, newer := f.stranded(record(1, 10)), f.stranded(record(1, 10))
			require.NoError(t, cure(f, older))
			_, err := f.stream.GetMsg(t.Context(), newer.Sequence, recordstream.FromLeader)
			assert.NoError(t, err)
		})
	}
}

func TestARescueInHandIsNotFoundAgain(t *testing.T) {
	f := start(t, 0)
	s, sweeper := f.stranded(record(1, 10)), f.NewSweeper()
	foundAgain := func() bool {
		found := map[uint64]schedule{s.Sequence: s}
		sweeper.rescues.excludeBusy(found)
		return len(found) > 0
	}
	m := sweeper.Rescue(&Sweep{Stuck: ErrNoRoom, stuck: []schedule{s}})
	assert.False(t, foundAgain())
	require.NoError(t, m.Nak())
	assert.True(t, foundAgain())
}

func TestSweepOfAStreamAtRestReadsNoMessage(t *testing.T) {
	const parked = 10 * roundReads
	f := start(t, 0)
	for i := range parked {
		f.park(record(i, 10), time.Hour)
	}
	sweeper := f.NewSweeper()
	requests := func() int {
		before := f.js.Conn().Stats().OutMsgs
		round, err := sweeper.Sweep(t.Context())
		require.NoError(t, err)
		require.Zero(t, round.Count)
		return int(f.js.Conn().Stats().OutMsgs - before)
	}
	for range parked/(roundReads-roundSamples-2) + 1 {
		assert.LessOrEqual(t, requests(), roundReads+1)
	}
	assert.Equal(t, 1, requests(), "the info alone")
	f.park(record(parked, 10), time.Hour)
	assert.Equal(t, 2, requests(), "and what is new")
}
