//go:build unix

package faults_test

import (
	"slices"
	"sync"
)

// ledger records, for one workload, what publishers were told and what handlers and the operator did.
type ledger struct {
	of *workload

	mu sync.Mutex
	// jobs has an entry for each id, after an empty one.
	jobs []entry
	// started counts the jobs that have had a call or a cancel.
	started int
	seen    activity
}

// entry is the record of one job.
type entry struct {
	// acked is the sequence that the ack of its publish named, or 0.
	acked uint64
	calls []call
	// cancelBegan is the time of the first cancel that may have removed it, or 0.
	cancelBegan instant
	// cancelEnded is when a cancel counted it, or 0.
	cancelEnded instant
}

func (e *entry) untouched() bool { return len(e.calls) == 0 && e.cancelBegan == 0 }

// activity counts what a run must have had some of, or else its checks would be empty.
type activity struct {
	acked, peerCalls, snoozes, breakerOpenings, ranNow, cancels, replays int
}

func newLedger(of *workload) *ledger { return &ledger{of: of, jobs: make([]entry, 1)} }

func (l *ledger) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// issue returns the id for a new job.
func (l *ledger) issue() (id int) {
	l.locked(func() { id, l.jobs = len(l.jobs), append(l.jobs, entry{}) })
	return id
}

func (l *ledger) newest() (id int) {
	l.locked(func() { id = len(l.jobs) - 1 })
	return id
}

func (l *ledger) unstarted() (n int) {
	l.locked(func() { n = len(l.jobs) - 1 - l.started })
	return n
}

func (l *ledger) published(id int, sequence uint64) {
	l.locked(func() {
		l.jobs[id].acked = sequence
		l.seen.acked++
	})
}

func (l *ledger) called(c call) {
	l.locked(func() {
		e := l.touch(c.ID)
		e.calls = append(e.calls, c)
		switch {
		case c.ByPeer:
			l.seen.peerCalls++
		case c.Result == snoozed:
			l.seen.snoozes++
		case c.Replays > 0:
			l.seen.replays++
		}
	})
}

// cancelled records a cancel that has counted the job, or else has failed and so may have removed it.
func (l *ledger) cancelled(id int, began instant, counted bool) {
	l.locked(func() {
		e := l.touch(id)
		if e.cancelBegan == 0 {
			e.cancelBegan = began
		}
		if counted {
			e.cancelEnded = now()
			l.seen.cancels++
		}
	})
}

func (l *ledger) touch(id int) *entry {
	if l.jobs[id].untouched() {
		l.started++
	}
	return &l.jobs[id]
}

func (l *ledger) ranNow(n int)   { l.locked(func() { l.seen.ranNow += n }) }
func (l *ledger) breakerOpened() { l.locked(func() { l.seen.breakerOpenings++ }) }

// ledgers has one for each workload of a run.
type ledgers []*ledger

func (all ledgers) named(workload string) *ledger {
	return all[slices.IndexFunc(all, func(l *ledger) bool { return l.of.name == workload })]
}

func (all ledgers) activity() (sum activity) {
	for _, l := range all {
		l.locked(func() {
			sum.acked += l.seen.acked
			sum.peerCalls += l.seen.peerCalls
			sum.snoozes += l.seen.snoozes
			sum.breakerOpenings += l.seen.breakerOpenings
			sum.ranNow += l.seen.ranNow
			sum.cancels += l.seen.cancels
			sum.replays += l.seen.replays
		})
	}
	return sum
}
