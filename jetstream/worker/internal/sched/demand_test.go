package sched

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
)

func TestPullsGrowThroughTheBacklogOfOneKey(t *testing.T) {
	for _, slots := range []int{1, 4} {
		s := New[string](Config{Slots: slots, Keys: Keys{Distinct: true}}, storing, now)
		deliver := func(key string, n int, pending uint64) {
			for range n {
				s.Arrived(key, Arrival{RenewBy: clock.Never, Key: key, Pending: pending}, now)
			}
		}
		deliver("large", 1, 10_000)
		start(t, s)
		deliver("large", 100, 10_000)
		assert.Equal(t, 100, s.Wanted(Consumer, now), "%d slots", slots)
		deliver("large", 1000, 10_000)
		assert.Equal(t, maxSearch, s.Wanted(Consumer, now), "%d slots", slots)
		deliver("large", 1, 10)
		assert.Equal(t, 10, s.Wanted(Consumer, now), "no more than the consumer has")
		for _, key := range []string{"a", "b", "c", "d"} {
			deliver(key, 1, 10_000)
		}
		assert.Zero(t, s.Wanted(Consumer, now), "other keys wait for each of the %d slots", slots)
	}
}

func TestARateOfTheWholeConsumerBoundsThePrefetch(t *testing.T) {
	rate := limit.Rules{Interval: 10 * time.Millisecond, Burst: 1}
	for distinct, want := range map[bool]int{false: 25, true: 1000} {
		s := New[string](Config{Slots: 1, Keys: Keys{Distinct: distinct, Rules: rate}}, storing, now)
		s.SetPrefetch(Consumer, 1000)
		assert.Equal(t, want, s.Wanted(Consumer, now), "distinct keys: %v", distinct)
	}
}
