package main

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMedian(t *testing.T) {
	assert.InDelta(t, 2, median([]float64{9, 1, 2}), 0)
	assert.InDelta(t, 3, median([]float64{9, 1, 4, 2}), 0)
	assert.True(t, math.IsNaN(median(nil)))
}

func TestMedianRatioPairsRounds(t *testing.T) {
	assert.InDelta(t, 2, medianRatio([]float64{2, 20, 3}, []float64{1, 10, 30}), 0)
	assert.True(t, math.IsNaN(medianRatio([]float64{1}, nil)))
}

func TestPercentileIsNearestRank(t *testing.T) {
	var values []float64
	for v := 200.0; v > 0; v-- {
		values = append(values, v)
	}
	assert.InDelta(t, 100, percentile(values, 50), 0)
	assert.InDelta(t, 198, percentile(values, 99), 0)
	assert.InDelta(t, 200, percentile(values[:3], 99), 0)
}

func TestMissingFigureGetsNoMark(t *testing.T) {
	assert.Equal(t, "-", atLeast(math.NaN(), 1))
	assert.Contains(t, atLeast(1.49, 1.5), "miss")
	assert.Contains(t, atMost(25, 25), "pass")
}
