package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
)

// requeueAll moves jobs that have not started to the retry stream, and tells the dispatcher how each has ended.
func (r *run) requeueAll(jobs []job) {
	var refused atomic.Bool // After one failure the others are not tried, since each could take a timeout.
	var all boundedGroup
	for _, j := range jobs {
		all.do(func() {
			if !refused.Load() && r.requeue(j.Msg, &refused) {
				r.dispatch.ended(j, new(jobEnd))
			} else {
				r.dispatch.notStored(j)
			}
		})
	}
	all.Wait()
}

// requeue stores a message in the retry stream with its count of attempts so far, and acks the delivery.
// Unlike a NAK, that does not raise the count. The message is due at once, or after what is left of its
// delay. requeue reports whether the worker is done with the job.
func (r *run) requeue(w work, refused *atomic.Bool) bool {
	ctx, cancel := context.WithTimeout(r.requestCtx, lookupTime)
	defer cancel()
	a, store := attempt{work: w}, r.store.Load()
	switch {
	case w.lapsed() && w.comesBack():
		return true
	case store == nil || !r.engine.Online() || a.identify(ctx) != nil:
		return false
	case r.skipSchedule(ctx, &a), r.ackIfParked(ctx, &a):
		return true
	}
	var err error
	switch record, delay := r.recordBeforeCall(&a), r.delayLeft(&w); {
	case delay == 0:
		err = store.Enqueue(ctx, record, "", nil)
	case store.Info().Config.AllowMsgSchedules:
		err = store.Park(ctx, record, time.Now(), delay)
	default:
		return false
	}
	if err != nil {
		refused.Store(true)
		r.problems.report(r.retryStreamProblem("could not store a message that is handed back, which may cost the message an attempt", err))
		return false
	}
	_ = r.release(&a, ack.Ack) // If this fails, the message is handled twice.
	return true
}

// nak hands a delivery back to its consumer. If that fails, the lease brings it back.
func (r *run) nak(w *work) {
	switch {
	case w.shelved != nil:
	case r.keys.Ordered:
		_ = w.delivery.HandBack(0) // No delay: until it is back, the next active worker can start no key.
	case w.kept != nil && w.kept.isNew():
		_ = w.delivery.HandBack(0) // No delay: a worker that gets it before its NotBefore counts no attempt.
	default:
		_ = w.delivery.HandBack(r.delayLeft(w))
	}
}

// delayLeft returns how long a message that waits in memory has still to wait.
func (r *run) delayLeft(w *work) time.Duration {
	if w.kept == nil {
		return 0
	}
	return max(w.kept.due.Sub(r.clock.Now()), 0)
}
