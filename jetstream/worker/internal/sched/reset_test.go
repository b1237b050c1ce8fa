package sched

import (
	"testing"
	"unique"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/internal/clock"
)

// deliverAnew brings a first delivery of the key "k", with more to follow, and returns the jobs that it undoes.
func deliverAnew(s *Scheduler[string], name string, sequence, delivery uint64) (forgotten []string) {
	a := Arrival{RenewBy: clock.Never, Key: "k", ID: ID{Sequence: sequence}, ConsumerSeq: delivery, Pending: 1}
	for _, j := range s.RewindFor(&a, now) {
		forgotten = append(forgotten, j.Msg)
	}
	s.Arrived(name, a, now)
	return forgotten
}

func newOrdered(position uint64) *Scheduler[string] {
	s := New[string](Config{Slots: 4, Keys: Keys{Distinct: true, Ordered: true}}, storing, 0)
	s.ActiveUntil(clock.Never)
	s.Counted(Count{Position: position, Pending: 1, Asked: now}, now)
	return s
}

func TestAResetUndoesTheDeliveriesThatComeAgain(t *testing.T) {
	s := newOrdered(0)
	for i, name := range []string{"1", "2", "3"} {
		require.Empty(t, deliverAnew(s, name, uint64(i+1), uint64(i+1)))
	}
	s.Finished(start(t, s), now)
	running := start(t, s)

	assert.ElementsMatch(t, []string{"2", "3"}, deliverAnew(s, "1 again", 1, 1))
	assert.Empty(t, s.RewindTo(running, now), "its ack has nothing new to tell")
	s.Finished(running, now)
	s.Counted(Count{Held: 1, Position: 1, Pending: 2, Asked: now + 1}, now+1)
	for i, name := range []string{"1 again", "2 again"} {
		j := start(t, s)
		assert.Equal(t, name, j.Msg)
		assert.False(t, j.Duplicate)
		deliverAnew(s, "2 again", uint64(i+2), uint64(i+2))
		s.Finished(j, now)
	}
}

func TestNothingIsSetAsideWhileAMessageFromBeforeAResetIsAtWork(t *testing.T) {
	s := newOrdered(0)
	deliverAnew(s, "1", 1, 1)
	old := start(t, s)
	deliverAnew(s, "1 again", 1, 1)
	s.Counted(Count{Held: 1, Position: 1, Pending: 1, Asked: now + 1}, now+1)
	s.Tick(now.Add(2*longWait), new(Plan[string]))
	assert.Zero(t, s.ShelvedCount())

	s.Finished(old, now.Add(2*longWait))
	s.PauseKeys(map[string]bool{"k": true}, now.Add(2*longWait))
	s.Tick(now.Add(3*longWait), new(Plan[string]))
	assert.Equal(t, 1, s.ShelvedCount())
}

func TestAnUndoneDeliveryThatReturnsFromItsSlotIsDropped(t *testing.T) {
	for name, giveBack := range map[string]func(*Scheduler[string], Job[string]){
		"not called": func(s *Scheduler[string], j Job[string]) { s.NotCalled(j, false, now) },
		"kept":       func(s *Scheduler[string], j Job[string]) { s.Keep(j, j.Msg, Ref{}, now+1, now) },
	} {
		s := newOrdered(0)
		deliverAnew(s, "1", 1, 1)
		old := start(t, s)
		deliverAnew(s, "1 again", 1, 1)
		giveBack(s, old)
		var held []string
		for j := range s.Unacked() {
			held = append(held, j.Msg)
		}
		assert.Equal(t, []string{"1 again"}, held, name)
	}
}

func TestAFailedAckAsksForADeliveryThatWouldShowAReset(t *testing.T) {
	s := New[string](Config{Slots: 1, Keys: Keys{Ordered: true}}, storing, 0)
	s.ActiveUntil(clock.Never)
	s.Counted(Count{Asked: now}, now)
	for sequence := range uint64(3) {
		deliverAnew(s, "old", sequence+1, sequence+1)
	}
	require.Zero(t, s.Wanted(Consumer, now))
	s.Unfinished(start(t, s), now)
	s.Counted(Count{Held: 2, Missing: -2, Asked: now + 1}, now+1)
	assert.Equal(t, 1, s.Wanted(Consumer, now+1))
}

func TestAResetForwardUndoesNothing(t *testing.T) {
	s := newOrdered(0)
	deliverAnew(s, "1", 1, 1)
	deliverAnew(s, "2", 2, 2)
	assert.Empty(t, deliverAnew(s, "9", 9, 1))
}

func TestAMessageOnAShelfWaitsUntilTheConsumerHasReachedItAgain(t *testing.T) {
	for name, reach := range map[string]func(*Scheduler[string]){
		"it is delivered again": func(s *Scheduler[string]) { deliverAnew(s, "5", 5, 1) },
		"it has left the stream": func(s *Scheduler[string]) {
			s.CheckPosition(now)
			s.Counted(Count{Position: 5, Pending: 1, Asked: now + 1}, now+1)
		},
		"the stream has been made anew": func(s *Scheduler[string]) {
			s.CheckPosition(now)
			s.Counted(Count{Position: 2, Asked: now + 1}, now+1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newOrdered(4)
			s.Adopt(Ref{Queue: unique.Make(Queue{Key: "k"}), ID: ID{Sequence: 5}}, now)
			assert.False(t, s.HasStoreOps(), "it is not read back")
			reach(s)
			assert.True(t, s.HasStoreOps())
		})
	}
}
