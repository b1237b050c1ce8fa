//go:build unix

package faults_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// breach is a kind of broken promise.
type breach string

const (
	lost           breach = "lost"
	misplaced      breach = "not stored where its ack said" // That is the server's doing.
	doubledLetter  breach = "has two dead letters"
	givenUpEarly   breach = "given up before its attempts"
	tooSoon        breach = "ran before its NotBefore"
	notCancelled   breach = "ran though a cancel had counted it"
	outOfOrder     breach = "overtook an earlier job of its key"
	overConcurrent breach = "exceeded the shared concurrency"
	overRate       breach = "exceeded the shared rate"
)

// verdict is the account of one workload.
type verdict struct {
	of *workload
	// Each acked publish is handled, dead-lettered, cancelled or lost.
	acked, handled, deadLettered, cancelled int
	// perhapsCancelled are gone after a cancel that failed, or came too late to be sure.
	perhapsCancelled int
	// breaches has the ids of the jobs for each kind.
	breaches map[breach][]int

	// The rest is allowed, and is counted.
	storedTwice, retries, unparked int
	duplicates, early              []call
	// repeatsOutOfOrder are duplicates that came after a later job of their ordered key.
	repeatsOutOfOrder int
	// afterCancel are calls that came after a cancel had counted the job.
	afterCancel []call
	// mostAtOnce and mostInASecond are the peaks of any one key under shared limits.
	mostAtOnce, mostInASecond int
}

// audit holds the records of a workload against the promises, once all work has ended.
type audit struct {
	verdict
	*holdings
	jobs []entry
	past history
}

func newAudit(l *ledger, h *holdings, past history) *audit {
	a := &audit{verdict: verdict{of: l.of, breaches: map[breach][]int{}}, holdings: h, past: past}
	l.locked(func() { a.jobs = l.jobs })
	for _, e := range a.jobs {
		// The records of two workers arrive in any order.
		slices.SortFunc(e.calls, byStart)
	}
	a.checkJobs()
	if l.of.limits.Ordered {
		a.checkOrder()
	}
	if l.of.limits.Shared {
		a.checkSharedLimits()
	}
	return a
}

func byStart(a, b call) int { return cmp.Compare(a.Start, b.Start) }

func (a *audit) flag(b breach, id int) { a.breaches[b] = append(a.breaches[b], id) }

func (a *audit) checkJobs() {
	copies, inPlace := make([]int, len(a.jobs)), make([]bool, len(a.jobs))
	for _, j := range a.stored {
		e := a.jobs[j.id]
		inPlace[j.id] = inPlace[j.id] || j.sequence == e.acked
		if copies[j.id]++; copies[j.id] == 2 {
			a.storedTwice++
		}
		if j.fate == delayed && len(e.calls) > 0 && e.calls[0].Start < j.born.add(j.wait()) {
			a.flag(tooSoon, j.id)
		}
		if copies[j.id] == 1 {
			a.countCalls(j.job, e)
			a.checkLetters(j.job, e.calls)
		}
	}
	for id, e := range a.jobs {
		if e.acked == 0 {
			continue
		}
		a.acked++
		if !inPlace[id] {
			a.flag(misplaced, id)
		}
		switch {
		case slices.ContainsFunc(e.calls, func(c call) bool { return c.Result == handled }):
			a.handled++
		case len(a.letters[id]) > 0:
			a.deadLettered++
		case e.cancelEnded != 0:
			a.cancelled++
		case e.cancelBegan != 0:
			a.perhapsCancelled++
		default:
			a.flag(lost, id)
		}
	}
}

// countCalls sorts the calls after a job's first into retries and duplicates. A duplicate follows the
// job's end, or repeats the number of an attempt. A retry is early if it comes before the time that was asked for.
func (a *audit) countCalls(j job, e entry) {
	var last call
	for i, c := range e.calls {
		if e.cancelEnded != 0 && c.Start > e.cancelEnded {
			a.afterCancel = append(a.afterCancel, c)
			// The original comes back if its ack is lost. But this is the very retry that was cancelled.
			if i == 1 && c.Unparked && a.past.lossyFaults(j.born, c.Start) == 0 && c.Start.sub(j.born) < lease {
				a.flag(notCancelled, j.id)
			}
		}
		switch {
		case i == 0, c.Replays > last.Replays:
		case c.Replays < last.Replays, last.finishes(), c.N < last.N, c.N == last.N && last.Result != snoozed:
			a.duplicates = append(a.duplicates, c)
			continue
		default:
			a.retries++
			if c.Unparked {
				a.unparked++
			}
			if j.fate != hurried && c.Start < last.End.add(last.Delay) {
				a.early = append(a.early, c)
			}
		}
		last = c
	}
}

func (a *audit) checkLetters(j job, calls []call) {
	letters := slices.Sorted(slices.Values(a.letters[j.id]))
	if len(letters) == 0 {
		return
	}
	if all := len(letters); len(slices.Compact(letters)) < all {
		a.flag(doubledLetter, j.id)
	}
	if !slices.ContainsFunc(calls, func(c call) bool { return c.Result == refused && c.givesUp() }) && !a.hadItsAttempts(j, calls) {
		a.flag(givenUpEarly, j.id)
	}
}

// hadItsAttempts reports whether the handler has failed at the last attempt, and was called for each earlier
// one. A delivery that is lost counts as an attempt too. So one may be missing for each fault that
// loses deliveries, and for each lease that has had time to end.
func (a *audit) hadItsAttempts(j job, calls []call) bool {
	next, since := 1, j.born
	for _, c := range calls {
		if missing := min(c.N, maxAttempts) - next; missing > 0 &&
			missing > int(c.Start.sub(since)/lease)+a.past.lossyFaults(since, c.Start) {
			return false
		}
		if c.givesUp() {
			return true
		}
		if c.N >= next {
			next, since = c.N, c.Start
			if c.Result != snoozed || c.ByPeer {
				next++
			}
		}
	}
	return false
}

// story tells what is known of some jobs, to find out what went wrong with them.
func (a *audit) story(ids []int) string {
	var b strings.Builder
	for _, id := range ids[:min(len(ids), 10)] {
		e := a.jobs[id]
		fmt.Fprintf(&b, "%v job %d: acked at %d, letters of %v", a.of, id, e.acked, a.letters[id])
		for _, j := range a.stored {
			if j.id == id {
				fmt.Fprintf(&b, "; stored at %d, key %d, %s, born %v", j.sequence, j.key, j.fate, j.born)
			}
		}
		if e.cancelBegan != 0 {
			fmt.Fprintf(&b, "; cancel at %v, counted %t", e.cancelBegan, e.cancelEnded != 0)
		}
		for _, c := range e.calls {
			fmt.Fprintf(&b, "\n  %v", c)
		}
		b.WriteString("\n")
	}
	return b.String()
}
