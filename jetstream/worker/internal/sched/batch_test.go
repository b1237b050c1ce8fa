package sched

import (
	"strconv"
	"testing"
	"time"
	"unique"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/clock"
)

func newBatching(slots, size int, distinct bool) *Scheduler[string] {
	return New[string](Config{Slots: slots, Keys: Keys{Distinct: distinct, Batch: Batching{Size: size, Wait: time.Minute}}}, storing, now)
}

// batchAt returns the batch that starts at an instant, or nil.
func batchAt(s *Scheduler[string], at clock.Instant) []Job[string] {
	s.Tick(at, new(Plan[string]))
	s.ControlRead(storing, at)
	if _, started := s.Start(at); !started {
		return nil
	}
	return s.Batch(nil)
}

func TestEachBatchWaitsFromItsOwnFirstJob(t *testing.T) {
	s, later := newBatching(2, 3, false), now.Add(time.Second)
	arrive(s, Consumer, 1, "a", "b")
	assert.Empty(t, batchAt(s, later))
	s.Arrived("c", Arrival{RenewBy: clock.Never}, later)
	s.Arrived("d", Arrival{RenewBy: clock.Never}, later)
	assert.Equal(t, []string{"a", "b", "c"}, names(batchAt(s, later)))
	assert.Empty(t, batchAt(s, later.Add(time.Minute)-1))
	assert.Equal(t, []string{"d"}, names(batchAt(s, later.Add(time.Minute))))
}

func TestSplitHalvesOnlyItsOwnJobsAndDoesNotWait(t *testing.T) {
	s := newBatching(9, 5, false)
	arrive(s, Consumer, 1, "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k")
	split := func(batch []Job[string]) {
		s.Split(batch)
		for _, j := range batch {
			s.NotCalled(j, false, now)
		}
	}
	split(batchAt(s, now))
	split(batchAt(s, now))
	var got [][]string
	for batch := batchAt(s, now); batch != nil; batch = batchAt(s, now) {
		got = append(got, names(batch))
	}
	assert.Equal(t, [][]string{{"a", "b"}, {"c"}, {"d", "e"}, {"f", "g", "h", "i", "j"}}, got)
}

func TestFreeSlotsPullWholeBatchesWithinMaxAckPending(t *testing.T) {
	s := newBatching(3, 100, false)
	assert.Equal(t, 300, s.Wanted(Consumer, now))
	limited := New[string](s.cfg, Control{MaxRunning: 250}, now)
	assert.Equal(t, 250, limited.Wanted(Consumer, now))
}

func TestKeysArePulledUntilEachSlotHasABatch(t *testing.T) {
	s := newBatching(1, 2, true)
	for _, key := range []string{"a", "b", "c", "a", "a", "a", "b"} {
		require.Positive(t, s.Wanted(Consumer, now))
		deliverAs(s, key, 0)
	}
	assert.Zero(t, s.Wanted(Consumer, now))
}

func TestOfManyKeysOnShelvesFewAreReadBackAndEachWhole(t *testing.T) {
	const keys, size = 500, 50
	s := newBatching(1, size, true)
	for key := range keys {
		for sequence := range uint64(size) {
			s.Adopt(Ref{Queue: unique.Make(Queue{Key: strconv.Itoa(key)}), ID: ID{Sequence: sequence}}, now)
		}
	}
	for c, found := s.NextChore(now); found; c, found = s.NextChore(now) {
		s.ChoreEnded(c.Kind)
		s.ReadBack(c.Job, "read", 1, now)
	}
	assert.Equal(t, maxReading*size, s.Held())
	assert.Len(t, batchAt(s, now), size)
}
