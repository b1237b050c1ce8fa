package ack_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/ack"
)

func TestDelaysRoundUpAndClamp(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	assert.EqualValues(t, int64(9223372036854000000), ack.MaxDelay)
	for d, want := range map[time.Duration]time.Duration{
		math.MinInt64: 0, -ms: 0, -1: 0, 0: 0,
		1: ms, ms: ms, ms + 1: 2 * ms,
		ack.MaxDelay - 1: ack.MaxDelay, ack.MaxDelay + 1: ack.MaxDelay, math.MaxInt64: ack.MaxDelay,
	} {
		assert.Equal(t, want, ack.Clamp(ack.Millis(d)), "%d ns", d)
	}
	assert.Zero(t, ack.Clamp(math.MinInt64))
	assert.Equal(t, ack.MaxDelay, ack.Clamp(math.MaxInt64))
}
