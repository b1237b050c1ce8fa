package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPrefetchNeedsProofAndEndsAtOnce(t *testing.T) {
	var p pace
	observe := func(n int, each time.Duration) int {
		return p.observe(tally{n, time.Duration(n) * each}, 30*time.Second)
	}
	for range 10 {
		assert.Zero(t, observe(100, fastHandler), "handlers that are not fast")
	}
	for range proof {
		assert.Zero(t, observe(1, time.Microsecond), "too few to go by")
	}
	assert.Equal(t, 100, observe(100, time.Microsecond))
	assert.Equal(t, 100, observe(0, 0))
	assert.Zero(t, observe(1, fastHandler))
	assert.Zero(t, observe(1, time.Microsecond), "the proof starts afresh")
}
