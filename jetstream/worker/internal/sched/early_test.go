package sched

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/clock"
)

func TestShortDelaysAreParkedOnceTheyCrowd(t *testing.T) {
	s := New[string](Config{Slots: 2}, Control{MaxRunning: 80}, now)
	for range 30 {
		s.Arrived("m", Arrival{RenewBy: clock.Never, Due: now.Add(time.Millisecond)}, now)
	}
	var parks int
	for _, found := s.NextChore(now); found; _, found = s.NextChore(now) {
		parks++
	}
	assert.Equal(t, 20, parks)
	assert.Equal(t, 2, s.Wanted(Consumer, now), "the slots still want work")
}

func TestPullingWaitsForParking(t *testing.T) {
	s := New[string](Config{Slots: 2}, Control{}, now)
	for range maxKeyedPrefetch {
		s.Arrived("m", Arrival{RenewBy: clock.Never, Due: now.Add(time.Hour)}, now)
	}
	assert.Zero(t, s.Wanted(Consumer, now))
	s.NextChore(now)
	assert.Equal(t, 2, s.Wanted(Consumer, now))
}
