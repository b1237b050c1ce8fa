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
	limited := New[string](s.cfg, Control{MaxAckPending: 250}, now)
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
	for bytes, batches := range map[int]int{1: maxReading, 1 << 20: 2} {
		s := newBatching(1, size, true)
		for key := range keys {
			for sequence := range uint64(size) {
				s.Adopt(Ref{Queue: unique.Make(Queue{Key: strconv.Itoa(key)}), ID: ID{Sequence: sequence}}, now)
			}
		}
		for c, found := s.NextStoreOp(now); found; c, found = s.NextStoreOp(now) {
			s.StoreOpEnded(c.Kind)
			s.ReadBack(c.Job, "read", bytes, now)
		}
		assert.Equal(t, batches*size, s.InHand(), "messages of %d bytes", bytes)
		assert.Len(t, batchAt(s, now), size)
	}
}

func TestRescueDoesNotWaitForAFullBatch(t *testing.T) {
	s := newBatching(1, 3, false)
	arrive(s, Rescue, 1, "overdue")
	assert.Len(t, batchAt(s, now), 1)
}

func TestBatchStartsAsItIsWhenTheConsumerIsFullAndNothingComes(t *testing.T) {
	s, full, quiet := newBatching(2, 3, false), storing, now.Add(shortWait)
	full.Full = true
	s.Tick(now, new(Plan[string]))
	s.Arrived("a", Arrival{RenewBy: clock.Never, Pending: 5}, now)
	s.ControlRead(full, quiet-1)
	assert.False(t, s.CanStart(quiet-1), "a busy consumer is full all the time")
	assert.Equal(t, [2]bool{false, true}, [2]bool{s.NeedsControl(quiet - 1), s.NeedsControl(quiet)})
	s.ControlRead(storing, quiet)
	assert.False(t, s.CanStart(quiet) || s.NeedsControl(quiet), "other workers have taken the rest")
	s.ControlRead(full, quiet)
	assert.True(t, s.CanStart(quiet))
}

func TestBatchWithARetryWaitsForRecentControls(t *testing.T) {
	s, later := newBatching(1, 3, false), now.Add(2*ControlLife)
	for _, source := range []Source{Consumer, Due, Consumer} {
		s.Arrived("m", Arrival{Source: source, RenewBy: clock.Never}, later)
	}
	assert.False(t, s.CanStart(later), "it would start without the retry")
	assert.True(t, s.NeedsControl(later))
	assert.Len(t, batchAt(s, later), 3)
}

func TestSoloJobIsABatchOfOne(t *testing.T) {
	s := newBatching(3, 4, false)
	arrive(s, Consumer, 1, "a", "solo", "b", "c")
	for _, j := range batchAt(s, now) {
		s.NotCalled(j, j.Msg == "solo", now)
	}
	for _, want := range [][]string{{"a"}, {"solo"}, {"b", "c"}} {
		assert.Equal(t, want, names(batchAt(s, now.Add(time.Minute))))
	}
}

func TestJobsThatGatherAreNotHandedBack(t *testing.T) {
	s := newBatching(1, 3, false)
	arrive(s, Consumer, 1, "a", "b", "c", "beyond", "the demand")
	batchAt(s, now)
	var p Plan[string]
	s.Tick(now.Add(time.Minute/2), &p)
	assert.Empty(t, append(p.Store, p.Nak...))
}

func TestOrderedBatchEndsBeforeTheFirstMessageThatIsNotDue(t *testing.T) {
	s := New[string](Config{Slots: 1, Keys: Keys{Ordered: true, Batch: Batching{Size: 5}}}, storing, 0)
	s.ActiveUntil(clock.Never)
	s.Counted(Count{Asked: now}, now)
	for sequence := range uint64(5) {
		s.Adopt(Ref{Queue: unique.Make(Queue{}), ID: ID{Sequence: sequence + 1}}, now)
	}
	for round := 0; s.HasStoreOps(); round++ {
		require.Zero(t, round, "what is not due is read again")
		var reads []StoreOp[string]
		for c, found := s.NextStoreOp(now); found; c, found = s.NextStoreOp(now) {
			reads = append(reads, c)
		}
		for _, c := range reads {
			if s.StoreOpEnded(Read); c.Ref.Sequence <= 2 {
				s.ReadBack(c.Job, strconv.FormatUint(c.Ref.Sequence, 10), 1, now)
			} else {
				s.Shelved(c.Job, c.Ref, now.Add(time.Hour), now)
			}
		}
	}
	assert.Equal(t, []string{"1", "2"}, names(batchAt(s, now)))
}
