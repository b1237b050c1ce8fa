package main

import (
	"math"
	"slices"
)

// median returns NaN for no values, which the tables show as a dash.
func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	s := slices.Sorted(slices.Values(values))
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

// medianRatio divides round by round, so that a slow spell of the machine cancels out.
func medianRatio(over, under []float64) float64 {
	ratios := slices.Clone(over[:min(len(over), len(under))])
	for i, divisor := range under[:len(ratios)] {
		ratios[i] /= divisor
	}
	return median(ratios)
}

// percentile returns the value of the nearest rank.
func percentile(values []float64, percent int) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(values))[max(0, (len(values)*percent+99)/100-1)]
}
