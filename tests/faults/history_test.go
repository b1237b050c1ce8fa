//go:build unix

package faults_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// episode is a fault that has happened.
type episode struct {
	fault    string
	began    time.Time
	recovery time.Duration
}

// history is the episodes of a run, in order.
type history []episode

// table has a row for each kind of fault. It lays a duplicate or an early retry at the door
// of the last fault before it, though one that waited for a lease may stem from an earlier.
func (h history) table(v verdict) string {
	const all = "all"
	recoveries := make(map[string][]time.Duration)
	for _, e := range h {
		recoveries[e.fault], recoveries[all] = append(recoveries[e.fault], e.recovery), append(recoveries[all], e.recovery)
	}
	byFault := func(attempts []attempt) map[string]int {
		counts := map[string]int{all: len(attempts)}
		for _, a := range attempts {
			if next, _ := slices.BinarySearchFunc(h, a.At, func(e episode, at time.Time) int { return e.began.Compare(at) }); next > 0 {
				counts[h[next-1].fault]++
			}
		}
		return counts
	}
	duplicates, early := byFault(v.duplicates), byFault(v.early)

	var b strings.Builder
	const row = "%-27v %5v %16v %8v %11v %6v\n"
	fmt.Fprintf(&b, row, "fault", "times", "median recovery", "worst", "duplicates", "early")
	for _, name := range slices.Sorted(maps.Keys(recoveries)) {
		took := slices.Sorted(slices.Values(recoveries[name]))
		fmt.Fprintf(&b, row, name, len(took), took[len(took)/2], took[len(took)-1], duplicates[name], early[name])
	}
	return b.String()
}
