package chart_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/reprise-go/reprise/console/internal/chart"
)

func itself(n uint64) uint64 { return n }

func sample(second int, n uint64) chart.Sample[uint64] {
	return chart.Sample[uint64]{At: time.Unix(int64(second), 0), Value: n}
}

func TestCeiling(t *testing.T) {
	t.Parallel()
	for n, want := range map[uint64]uint64{0: 1, 1: 1, 7: 8, 10: 10, 11: 20, 200_001: 300_000, math.MaxUint64: math.MaxUint64} {
		assert.Equal(t, want, chart.Ceiling(n), n)
	}
}

func TestPointsArePlacedByTheirTime(t *testing.T) {
	t.Parallel()
	history := []chart.Sample[uint64]{sample(0, 0), sample(10, 1000), sample(40, 1)}
	assert.EqualValues(t, 1000, chart.Highest(history, itself))
	assert.Equal(t, "0.0,100.0 25.0,50.0 100.0,99.0", chart.Points(history, itself, 2000), "1 is drawn above 0")
	assert.Equal(t, "0,100.0 100,100.0", chart.Points(history[:1], itself, 0))
	assert.Empty(t, chart.Points(nil, itself, 1))
}

func TestAHistoryCoversItsWindowEvenlyInFewSamples(t *testing.T) {
	t.Parallel()
	var history []chart.Sample[uint64]
	for second := 0; second <= 3*3600; second += 2 {
		history = chart.Extend(history, sample(second, 0))
	}
	assert.LessOrEqual(t, len(history), 120)
	assert.Equal(t, sample(3*3600, 0), history[len(history)-1])
	assert.InDelta(t, chart.Window.Minutes()-1, history[len(history)-1].At.Sub(history[0].At).Minutes(), 1)
	for i := range history[1:] {
		assert.LessOrEqual(t, history[i+1].At.Sub(history[i].At), 2*time.Minute)
	}
}

func TestExtendLeavesTheOldHistoryAsItIs(t *testing.T) {
	t.Parallel()
	old := append(make([]chart.Sample[uint64], 0, 8), sample(0, 1))
	first, second := chart.Extend(old, sample(1, 2)), chart.Extend(old, sample(1, 3))
	assert.Equal(t, []uint64{2, 3}, []uint64{first[1].Value, second[1].Value})
}
