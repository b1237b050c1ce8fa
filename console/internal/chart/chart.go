// Package chart keeps a short history of counts, and turns it into the coordinates
// of an SVG image that is 100 wide and 100 high.
package chart

import (
	"fmt"
	"strings"
)

const size = 100

// Ceiling returns the least round number that is at least n, and not 0.
func Ceiling(n uint64) uint64 {
	for power := uint64(1); power <= 1e18; power *= 10 {
		for _, digit := range []uint64{1, 2, 3, 4, 5, 6, 8, 10} {
			if digit*power >= n {
				return digit * power
			}
		}
	}
	return n
}

// Highest returns the largest value of a series.
func Highest[V any](history []Sample[V], series func(V) uint64) (highest uint64) {
	for _, s := range history {
		highest = max(highest, series(s.Value))
	}
	return highest
}

// Points returns the points of a polyline that fills the width, with top at the upper edge.
// A single sample gives a level line.
func Points[V any](history []Sample[V], series func(V) uint64, top uint64) string {
	var points strings.Builder
	for _, s := range history {
		y := size - Share(series(s.Value), top)
		span := history[len(history)-1].At.Sub(history[0].At)
		if span <= 0 {
			return fmt.Sprintf("0,%.1f %d,%.1f", y, size, y)
		}
		fmt.Fprintf(&points, "%.1f,%.1f ", size*float64(s.At.Sub(history[0].At))/float64(span), y)
	}
	return strings.TrimSpace(points.String())
}

// Share returns part as a percentage of whole. A part that is not 0 gives at least 1, so that it
// stays visible.
func Share(part, whole uint64) float64 {
	if part == 0 {
		return 0
	}
	return max(size*float64(part)/float64(max(whole, part)), 1)
}
