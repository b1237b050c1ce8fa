package worker

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/reprise-go/reprise/ack"
)

// requeuesAtOnce is how many jobs are on their way to the retry stream at one time.
const requeuesAtOnce = 64

// requeueAll moves jobs that have not started to the retry stream, and tells the dispatcher of each.
func (r *run) requeueAll(jobs []job) {
	var next atomic.Int64
	var refused atomic.Bool // After one failure the others are not tried, since each could take a timeout.
	var all sync.WaitGroup
	for range min(len(jobs), requeuesAtOnce) {
		all.Go(func() {
			for i := next.Add(1); i <= int64(len(jobs)); i = next.Add(1) {
				if j := jobs[i-1]; !refused.Load() && r.requeue(j.Msg, &refused) {
					r.dispatch.settled(j)
				} else {
					r.dispatch.notStored(j)
				}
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
	case w.delivery.Lapsed() && w.delivery.ComesBack():
		return true
	case store == nil || !r.engine.Online() || a.identify(ctx) != nil:
		return false
	case r.passSchedule(ctx, &a), r.ackIfParked(ctx, &a):
		return true
	}
	if err := store.Enqueue(ctx, a.history(a.view.Data()), ""); err != nil {
		refused.Store(true)
		r.problems.report(r.retryStreamProblem("takes no message that is handed back, which may cost it an attempt", err))
		return false
	}
	_ = r.release(&a, ack.Ack) // If this fails, the message is handled twice.
	return true
}
