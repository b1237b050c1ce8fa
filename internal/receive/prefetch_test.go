package receive

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPrefetchRisesSlowlyAndFallsAtOnce(t *testing.T) {
	var p Prefetch
	var sizes []int
	for range 16 {
		n := max(p.Size(), 1)
		p.Observe(n, time.Duration(n)*time.Microsecond, time.Minute)
		sizes = append(sizes, p.Size())
	}
	assert.Equal(t, []int{1, 2, 4, 8}, sizes[:4])
	assert.Equal(t, maxPrefetch, p.Size())
	p.Observe(1, 10*time.Millisecond, time.Minute)
	assert.Equal(t, 25, p.Size(), "the horizon")
	p.Observe(1, 10*time.Millisecond, time.Second)
	assert.Equal(t, 10, p.Size(), "a tenth of the lease")
	p.Observe(1, time.Second, 0)
	assert.Zero(t, p.Size())
}

func TestCautiousPrefetchNeedsAStreakAndEndsAtOnce(t *testing.T) {
	p := Prefetch{Cautious: true}
	observe := func(n int, each time.Duration) int {
		p.Observe(n, time.Duration(n)*each, 30*time.Second)
		return p.Size()
	}
	for range 10 {
		assert.Zero(t, observe(100, fastHandler), "handlers that are not fast")
	}
	for range fastStreak {
		assert.Zero(t, observe(1, time.Microsecond), "too few to go by")
	}
	assert.Equal(t, 100, observe(100, time.Microsecond))
	assert.Equal(t, 100, observe(0, 0))
	assert.Zero(t, observe(1, fastHandler))
	assert.Zero(t, observe(1, time.Microsecond), "the streak starts afresh")
}
