//go:build unix

package faults_test

import (
	"math"
	"slices"
	"time"
)

const never = instant(math.MaxInt64)

// finished returns when the later jobs of the key were first free to start.
func (e entry) finished() instant {
	at := never
	for _, c := range e.calls {
		if c.finishes() {
			at = min(at, c.End) // The first to start can be the last to end, if its worker was frozen.
		}
	}
	if e.cancelBegan != 0 {
		at = min(at, e.cancelBegan)
	}
	return at
}

// checkOrder flags each job that first started before an earlier one of its key had finished, and that
// earlier one. A finished job may run again, as a replay or a duplicate. The duplicates are counted.
func (a *audit) checkOrder() {
	type front struct {
		id int
		// finished is the latest end among the key's jobs so far, which is that of the job with this id.
		finished instant
		// calls are those of the job just before.
		calls []call
	}
	fronts, seen := map[int]front{}, map[int]bool{}
	for _, j := range a.stored {
		if seen[j.id] {
			continue
		}
		seen[j.id] = true
		e, f := a.jobs[j.id], fronts[j.key]
		if len(e.calls) > 0 {
			if e.calls[0].Start < f.finished {
				a.flag(outOfOrder, f.id)
				a.flag(outOfOrder, j.id)
			}
			for _, c := range f.calls {
				if c.Replays == 0 && c.Start > e.calls[0].Start {
					a.repeatsOutOfOrder++
				}
			}
			f.calls = e.calls
		}
		if at := e.finished(); at > f.finished {
			f.id, f.finished = j.id, at
		}
		fronts[j.key] = f
	}
}

// checkSharedLimits flags each call that takes its key above a limit.
func (a *audit) checkSharedLimits() {
	byKey := map[int][]call{}
	for _, e := range a.jobs {
		for _, c := range e.calls {
			// A frozen process keeps no limit: its permits end while it sleeps in a call, or just before one.
			if !a.past.spansThaw(c) {
				byKey[c.Key] = append(byKey[c.Key], c)
			}
		}
	}
	limits := a.of.limits
	// Beside the burst of one, a worker may use one start late. The handler notes a start
	// some time after the worker has counted it, and as many as run at once can lag so.
	allowedInASecond := int(limits.Rate) + 2 + limits.Concurrency
	for _, calls := range byKey {
		slices.SortFunc(calls, byStart)
		var running []call
		first := 0
		for i, c := range calls {
			running = append(slices.DeleteFunc(running, func(r call) bool { return r.End <= c.Start }), c)
			for c.Start.sub(calls[first].Start) >= time.Second {
				first++
			}
			inASecond := i - first + 1
			a.mostAtOnce, a.mostInASecond = max(a.mostAtOnce, len(running)), max(a.mostInASecond, inASecond)
			if len(running) > limits.Concurrency {
				a.flag(overConcurrent, c.ID)
			}
			if inASecond > allowedInASecond {
				a.flag(overRate, c.ID)
			}
		}
	}
}
