package sched

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/clock"
)

func TestShortDelaysAreParkedOnceTheyCrowd(t *testing.T) {
	s := New[string](Config{Slots: 2}, Control{MaxAckPending: 80}, now)
	for range 30 {
		s.Arrived("m", Arrival{RenewBy: clock.Never, Due: now.Add(time.Millisecond)}, now)
	}
	var parks int
	for _, found := s.NextStoreOp(now); found; _, found = s.NextStoreOp(now) {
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
	s.NextStoreOp(now)
	assert.Equal(t, 2, s.Wanted(Consumer, now))
}

func TestPullsGrowThroughDelayedMessagesIfTheSurplusCanBeHandedBack(t *testing.T) {
	for name, tc := range map[string]struct {
		prefetch int
		control  Control
		want     int
	}{
		"by default":             {0, storing, 100},
		"without a prefetch":     {-1, storing, 1},
		"without a retry stream": {0, Control{}, 1},
	} {
		s := New[string](Config{Slots: 1, Prefetch: tc.prefetch}, tc.control, now)
		for range 100 {
			s.Arrived("m", Arrival{RenewBy: clock.Never, Due: now.Add(time.Hour), Pending: 1000}, now)
		}
		assert.Equal(t, tc.want, s.Wanted(Consumer, now), name)
	}
}
