package chart

import (
	"slices"
	"time"
)

// A history covers at most Window, with at most mostSamples samples.
const (
	Window      = time.Hour
	mostSamples = 120
)

// Sample is the values of some series at one time.
type Sample[V any] struct {
	At    time.Time
	Value V
}

// Extend returns a history with one more sample, and does not modify the old one. To stay within
// the bounds it drops samples that are too old, and then the one whose removal leaves the smallest
// gap.
func Extend[V any](history []Sample[V], next Sample[V]) []Sample[V] {
	for len(history) > 0 && next.At.Sub(history[0].At) > Window {
		history = history[1:]
	}
	history = slices.Concat(history, []Sample[V]{next})
	if len(history) <= mostSamples {
		return history
	}
	gapWithout := func(i int) time.Duration { return history[i+1].At.Sub(history[i-1].At) }
	closest := 1
	for i := 2; i < len(history)-1; i++ {
		if gapWithout(i) < gapWithout(closest) {
			closest = i
		}
	}
	return slices.Delete(history, closest, closest+1)
}
