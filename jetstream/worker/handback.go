package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/ack"
)

// requeueAll moves jobs that have not started to the retry stream, and tells the dispatcher of each.
func (r *run) requeueAll(jobs []job) {
	var refused atomic.Bool // After one failure the others are not tried, since each could take a timeout.
	var all crew
	for _, j := range jobs {
		all.do(func() {
			if !refused.Load() && r.requeue(j.Msg, &refused) {
				r.dispatch.ended(j, new(ending))
			} else {
				r.dispatch.notStored(j)
			}
		})
	}
	all.Wait()
}

// requeue stores a message as a retry that is due, with the attempts that it has had, and acks
// the delivery. A NAK would raise the server's delivery count, which cannot go down.
func (r *run) requeue(w work, refused *atomic.Bool) bool {
	ctx, cancel := context.WithTimeout(r.settling, lookupTime)
	defer cancel()
	a, store := attempt{work: w}, r.store.Load()
	switch {
	case w.lapsed() && w.comesBack():
		return true
	case store == nil || !r.engine.Online() || a.identify(ctx) != nil:
		return false
	case r.passSchedule(ctx, &a), r.ackIfParked(ctx, &a):
		return true
	}
	var err error
	switch record, delay := r.uncalled(&a), r.delayLeft(&w); {
	case delay == 0:
		err = store.Enqueue(ctx, record, "", nil)
	case store.Info().Config.AllowMsgSchedules:
		err = store.Park(ctx, record, time.Now(), delay)
	default:
		return false
	}
	if err != nil {
		refused.Store(true)
		r.problems.report(r.retryStreamProblem("takes no message that is handed back, which may cost it an attempt", err))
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
		_ = w.delivery.HandBack(0) // Until it is back, the next active worker could start no key.
	case w.kept != nil && w.kept.isNew():
		_ = w.delivery.HandBack(0) // A worker that gets it before its time counts no attempt.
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
