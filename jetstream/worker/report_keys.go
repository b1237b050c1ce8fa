package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// A look for held keys takes the dispatcher's lock, so the pause before the next look is heldEvery,
	// plus heldEveryKey for each key.
	heldEvery, heldEveryKey            = time.Second, 10 * time.Microsecond
	mostReported, longestReportedError = 1000, 200
)

var heldReasons = map[sched.Reason]string{
	sched.ByLimit: retrystore.HeldByLimit, sched.ByOrder: retrystore.HeldByOrder,
	sched.ByBreaker: retrystore.HeldByBreaker, sched.ByPause: retrystore.HeldByPause,
}

// reportHeldKeys keeps the run's report of held-up keys in the retry stream up to date, until ctx ends.
// Package retries shows it to operators. There is no report while no key is held up.
func (r *run) reportHeldKeys(ctx context.Context) {
	defer r.engine.EnterLoop()()
	var stored retrystore.Report
	var storedAt time.Time
	put := func(report retrystore.Report) {
		const patience = time.Second // A stop waits for it.
		ctx, cancel := context.WithTimeout(r.requestCtx, patience)
		defer cancel()
		// A failure is ignored: the report is only for operators, who hear of the stream's trouble in other ways.
		if store := r.store.Load(); store != nil && r.engine.Online() && store.PutReport(ctx, r.id, report) == nil {
			stored, storedAt = report, time.Now()
		}
	}
	for pause := heldEvery; wait.Sleep(ctx, pause) == nil; {
		report, keys := r.heldKeys()
		if !slices.Equal(report.Keys, stored.Keys) || len(report.Keys) > 0 && time.Since(storedAt) > retrystore.ReportLife/3 {
			put(report)
		}
		pause = min(heldEvery+time.Duration(keys)*heldEveryKey, retrystore.ReportLife/2)
	}
	if len(stored.Keys) > 0 {
		put(retrystore.Report{})
	}
}

// heldKeys returns the report, and how many keys it has looked at.
func (r *run) heldKeys() (report retrystore.Report, keys int) {
	d := r.dispatch
	d.mu.Lock()
	held, more := d.sched.HeldKeys(mostReported, r.clock.Now())
	keys = d.sched.KeyCount()
	d.mu.Unlock()

	report.Omitted = more
	for i := range held {
		h := &held[i]
		k := retrystore.HeldKey{Token: cmp.Or(h.Key, envelope.KeyToken("")), Reason: heldReasons[h.Reason], InHand: h.InHand, Oldest: h.OldestBorn}
		label := h.Sample.keyLabel()
		if h.Failure != nil {
			label, k.Error = envelope.KeyLabel(h.Failure.Key), fmt.Sprintf("%.*v", longestReportedError, h.Failure.Err)
		}
		if label != k.Token && envelope.TokenOfLabel(label) == k.Token {
			k.Label = label
		}
		if h.Until != 0 { // Rounding keeps a report the same while the estimate of the server's clock improves.
			k.Until = r.serverClock.At(r.clock.Time(h.Until)).Round(time.Second / 10).UnixNano()
		}
		report.Keys = append(report.Keys, k)
	}
	return report, keys
}
