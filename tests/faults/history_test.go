//go:build unix

package faults_test

import (
	"cmp"
	"slices"
	"time"
)

// episode is a fault that has happened.
type episode struct {
	fault
	// The cause was gone at healed, and work went on at recovered.
	began, healed, recovered instant
}

// history is the episodes of a run, in order.
type history []episode

// lossyFaults counts the faults that can have taken a delivery between two times.
// The delivery may be missed only when its lease ends.
func (h history) lossyFaults(from, to instant) (n int) {
	for _, e := range h {
		if e.harm != keepsDeliveries && e.began <= to && from <= e.recovered.add(lease) {
			n++
		}
	}
	return n
}

// spansThaw reports whether the call was under way, or about to start, when a frozen worker woke up.
func (h history) spansThaw(c call) bool {
	const aboutToStart = 250 * time.Millisecond
	return slices.ContainsFunc(h, func(e episode) bool {
		return e.harm == freezes && c.Start <= e.healed.add(aboutToStart) && e.healed <= c.End.add(aboutToStart)
	})
}

// lastBefore returns the name of the last fault that began before a time.
func (h history) lastBefore(at instant) string {
	next, _ := slices.BinarySearchFunc(h, at, func(e episode, at instant) int { return cmp.Compare(e.began, at) })
	if next == 0 {
		return ""
	}
	return h[next-1].name
}
