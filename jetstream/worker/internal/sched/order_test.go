package sched

import (
	"testing"
	"time"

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
	c.RemovesOutOfOrder = true
	for name, end := range map[string]func(*Scheduler[string]) clock.Instant{
		"it comes again": func(s *Scheduler[string]) clock.Instant {
			s.Arrived("z", Arrival{RenewBy: clock.Never, Key: "z", ID: ID{Sequence: 3}, ConsumerSeq: 5, Redelivered: true}, now)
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
