package sched

import (
	"testing"
	"time"
	"unique"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/clock"
)

// newInStep returns an active ordered scheduler, with "x" running and "y" queued.
func newInStep(t *testing.T, c Control) (s *Scheduler[string], x Job[string]) {
	t.Helper()
	s = New[string](Config{Slots: 4, Keys: Keys{Distinct: true, Ordered: true}}, c, 0)
	s.ActiveUntil(clock.Never)
	s.Counted(Count{Asked: now}, now)
	deliverAs(s, "x", 1)
	x = start(t, s)
	deliverAs(s, "y", 2)
	require.True(t, s.CanStart(now))
	return s, x
}

func deliverAs(s *Scheduler[string], key string, delivery uint64) {
	s.Arrived(key, Arrival{RenewBy: clock.Never, Key: key, ID: ID{Sequence: delivery}, ConsumerSeq: delivery}, now)
}

func redeliver(s *Scheduler[string], key string, sequence, delivery uint64) {
	s.Arrived(key, Arrival{RenewBy: clock.Never, Key: key, ID: ID{Sequence: sequence}, ConsumerSeq: delivery, Redelivered: true}, now)
}

func TestRedeliveriesAreSetAsideBeforeACountIsBelieved(t *testing.T) {
	for name, tc := range map[string]struct {
		key      string
		sequence uint64
		canStore bool
		writes   int
	}{
		"another worker's message":    {"z", 3, true, 1},
		"a copy of one that waits":    {"y", 2, true, 2},
		"a copy of one that runs":     {"x", 1, true, 0},
		"the shelf takes no messages": {"z", 3, false, 0},
	} {
		c := storing
		c.CanStore = tc.canStore
		s, _ := newInStep(t, c)
		redeliver(s, tc.key, tc.sequence, 4)
		s.Counted(Count{Held: 3, Asked: now + 1}, now+1)
		assert.Equal(t, tc.writes, s.shelves.toWrite.Len(), name)
		assert.Equal(t, tc.writes > 0, s.OutOfStep(), name)
	}
}

func TestARedeliveryThatIsBeingSetAsideIsNotTakenForLost(t *testing.T) {
	c := storing
	c.RemovesOutOfOrder = true
	s := New[string](Config{Slots: 4, Keys: Keys{Distinct: true, Ordered: true}}, c, 0)
	redeliver(s, "x", 1, 1)
	s.Counted(Count{Held: 1, Asked: now + 1}, now+1)
	s.Counted(Count{Missing: 1, Asked: now + 2}, now+2)
	assert.Zero(t, s.Wanted(Consumer, now+2))

	write, found := s.NextStoreOp(now + 2)
	require.True(t, found)
	s.StoreOpEnded(write.Kind)
	s.Shelved(write.Job, Ref{Queue: unique.Make(Queue{Key: "x"}), ID: ID{Sequence: 1}}, 0, now+3)
	s.Counted(Count{Missing: 1, Asked: now + 2}, now+3)
	assert.Zero(t, s.Wanted(Consumer, now+3), "the count is older than the write")
	s.Counted(Count{Asked: now + 4}, now+4)
	assert.False(t, s.OutOfStep())
}

func TestAShelfThatRefusesARedeliveryIsAskedOnlyOnce(t *testing.T) {
	s, _ := newInStep(t, storing)
	redeliver(s, "z", 3, 4)
	s.Counted(Count{Held: 3, Asked: now + 1}, now+1)
	write, found := s.NextStoreOp(now + 1)
	require.True(t, found)
	s.StoreOpEnded(write.Kind)
	s.NotShelved(write.Job, Ref{}, now+1)

	overASlowLink := now.Add(2 * storeBackoff)
	s.Counted(Count{Held: 3, Asked: overASlowLink}, overASlowLink)
	assert.False(t, s.OutOfStep())
}

func TestNothingOrderedStartsOutOfStepUntilACountMatches(t *testing.T) {
	for name, doubt := range map[string]func(*Scheduler[string], Job[string]){
		"the link has broken":      func(s *Scheduler[string], _ Job[string]) { s.MarkOutOfStep(now) },
		"a delivery is skipped":    func(s *Scheduler[string], _ Job[string]) { deliverAs(s, "z", 4) },
		"a new leader counts anew": func(s *Scheduler[string], _ Job[string]) { deliverAs(s, "z", 2) },
		"a job ends unfinished":    func(s *Scheduler[string], x Job[string]) { s.Unfinished(x, now) },
		"a lease is lost":          func(s *Scheduler[string], x Job[string]) { s.Renewed([]Job[string]{x}, clock.Never, now) },
	} {
		t.Run(name, func(t *testing.T) {
			s, x := newInStep(t, storing)
			doubt(s, x)
			assert.False(t, s.CanStart(now))
			s.Counted(Count{Held: 1, Asked: now}, now+1)
			assert.False(t, s.CanStart(now+1), "the count is no later than the doubt")
			s.Counted(Count{Held: 1, Missing: 3, Asked: now + 1}, now+1)
			assert.False(t, s.CanStart(now+1), "messages are missing")
			assert.Equal(t, 3, s.Wanted(Consumer, now+1))
			s.Counted(Count{Held: 4, Asked: now + 1}, now+1)
			assert.True(t, s.CanStart(now+1))
		})
	}
}

func TestASkippedDeliveryIsAwaitedWhereARemovalCouldHideIt(t *testing.T) {
	c := storing
	c.RemovesOutOfOrder, c.CanStore = true, false
	for name, end := range map[string]func(*Scheduler[string]) clock.Instant{
		"it comes again": func(s *Scheduler[string]) clock.Instant {
			redeliver(s, "z", 3, 5)
			return now + 1
		},
		"its lease is over": func(*Scheduler[string]) clock.Instant { return now.Add(2 * c.Lease) },
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := newInStep(t, c)
			deliverAs(s, "z", 4)
			s.Counted(Count{Held: 3, Asked: now + 1}, now+1)
			assert.True(t, s.OutOfStep())
			at := end(s)
			s.Counted(Count{Held: 3, Asked: at}, at)
			assert.False(t, s.OutOfStep())
		})
	}
}

func TestNothingOrderedStartsOnceAnotherWorkerCouldBeActive(t *testing.T) {
	s, _ := newInStep(t, storing)
	until := now.Add(time.Millisecond)
	s.ActiveUntil(until)
	assert.True(t, s.CanStart(until-1))
	assert.False(t, s.CanStart(until))
}
