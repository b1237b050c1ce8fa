package worker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream/worker/internal/limit"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// serveBatches is the loop of a slot's goroutine in a worker from NewBatch.
func (r *run) serveBatches(s *slot) {
	defer r.engine.EnterLoop()()
	var last jobEnd
	for {
		if _, ok := r.dispatch.next(s, &last); !ok {
			return
		}
		last = r.runBatch(s)
	}
}

func (r *run) runBatch(s *slot) (end jobEnd) {
	b := &batchCall{attempts: r.admitBatch(s), ctx: s.ctx, isHalf: s.job.IsHalf}
	if len(b.attempts) == 0 {
		return end
	}
	r.counters.started.Add(uint64(len(b.attempts)))
	originals := bodyBuffers.Get().(*[]byte)
	defer bodyBuffers.Put(originals)
	*originals = (*originals)[:0]
	for _, a := range b.attempts {
		*originals = append(*originals, a.view.Data()...)
	}

	if !r.onOwnGoroutine(func() { r.callBatch(b, &s.overrun) }) {
		b.failWith(b.attempts, r.panicked(b.attempts[0], goexitValue))
	}
	end.split = r.markReruns(b)
	r.onOwnGoroutine(func() {
		r.examineBatch(b, *originals, context.Cause(s.ctx))
		end.called, end.verdict = true, r.verdict(b.representative(), s.job.Probe)
		r.concludeBatch(b)
	})
	return end
}

// onOwnGoroutine runs the user's code on another goroutine, and waits for it. It reports false if that
// code has called runtime.Goexit.
func (r *run) onOwnGoroutine(call func()) (returned bool) {
	var running sync.WaitGroup
	running.Go(func() {
		defer r.engine.EnterLoop()() // A drain that a handler starts must not wait for that handler.
		call()
		returned = true
	})
	running.Wait()
	return returned
}

// admitBatch prepares an attempt for each job of the slot, and returns those that are admitted. Under
// Ordered, the batch ends before a job that is neither admitted nor finished.
func (r *run) admitBatch(s *slot) []*attempt {
	s.attempts = slices.Grow(s.attempts[:0], len(s.batch))[:len(s.batch)]
	admitted := make([]*attempt, len(s.batch))
	var asking boundedGroup
	for i := range s.batch {
		a, j := &s.attempts[i], &s.batch[i]
		a.work, a.ctx = j.Msg, s.ctx
		if a.feed.source == sched.Consumer && a.identify(s.ctx) == nil && a.deliveries == 1 { // Admitting a first delivery takes no request.
			r.admitTo(s.ctx, &admitted[i], a, j)
		} else {
			asking.do(func() { r.admitTo(s.ctx, &admitted[i], a, j) })
		}
	}
	asking.Wait()

	var blocked bool
	for i := range s.attempts {
		a := &s.attempts[i]
		if blocked && admitted[i] != nil {
			r.putBack(a)
			admitted[i] = nil
		}
		blocked = blocked || r.keys.Ordered && admitted[i] == nil && a.end.how != endFinished
	}
	return slices.DeleteFunc(admitted, func(a *attempt) bool { return a == nil })
}

func (r *run) admitTo(ctx context.Context, place **attempt, a *attempt, j *job) {
	if r.admit(ctx, a, j) {
		*place = a
	}
}

// putBack has a message queue again as it was, in its old place.
func (r *run) putBack(a *attempt) {
	if a.end.how = endNotCalled; !errors.Is(a.result.Err, ErrCrashed) {
		r.unmark(a)
	}
}

// examineBatch examines the failures, and restores or saves the payloads of the messages that need
// another call. originals has all payloads as they were before the call, one after the other.
func (r *run) examineBatch(b *batchCall, originals []byte, cause error) {
	now := time.Now()
	for _, a := range b.attempts {
		data := a.view.Data()
		original := originals[:len(data)]
		switch originals = originals[len(data):]; {
		case a.rerun && !bytes.Equal(data, original):
			copy(data, original)
		case a.rerun:
		case a.result.Err != nil:
			r.examineFailure(a, cause)
			fallthrough
		case a.ownAck != nil:
			a.failedAt, a.body = now, bytes.Clone(original)
		}
	}
}

// representative returns the attempt whose result counts for the whole batch in its key's breaker: one
// that has succeeded, or else one that has failed, or else one that has snoozed.
func (b *batchCall) representative() *attempt {
	precedence := []limit.Result{limit.Succeeded, limit.Failed, limit.Snoozed, limit.Inconclusive}
	return slices.MinFunc(b.attempts, func(x, y *attempt) int {
		return cmp.Compare(slices.Index(precedence, x.breakerResult()), slices.Index(precedence, y.breakerResult()))
	})
}

// concludeBatch settles the messages of a batch, concurrently where that means waiting for the server.
// Then it updates the counters and runs the hooks.
func (r *run) concludeBatch(b *batchCall) {
	var settling boundedGroup
	for _, a := range b.attempts {
		switch {
		case a.rerun && a.marker == nil:
			a.result.Outcome, a.end.how = Snoozed, endNotCalled
		case !a.rerun && a.result.Err == nil && !r.mustWait(a) && a.marker == nil:
			a.result.Outcome = r.settle(a)
		case r.keys.Ordered:
			// The acks leave in order, so that a crash repeats only the end of the batch.
			sent := make(chan struct{})
			a.ackSent = sync.OnceFunc(func() { close(sent) })
			settling.do(func() {
				defer a.ackSent()
				r.settleInGroup(a)
			})
			<-sent
		default:
			settling.do(func() { r.settleInGroup(a) })
		}
	}
	r.engine.EndLinger() // Send the acks now: until they arrive, MaxAckPending may hold up the next batch.
	settling.Wait()
	r.counters.handlerTime.Add(int64(b.took))
	for _, a := range b.attempts {
		r.counters.outcomes[a.result.Outcome].Add(1)
	}
	for _, a := range b.attempts {
		r.finishHooks(a)
	}
	r.finishBatchHooks(b)
}

// settleInGroup settles one message of a batch, on a goroutine of a boundedGroup.
func (r *run) settleInGroup(a *attempt) {
	if a.rerun {
		r.putBack(a)
		a.result.Outcome = Snoozed
		return
	}
	if a.result.Err != nil {
		defer r.engine.EnterLoop()() // The DeadLetterer is the user's code.
	}
	a.result.Outcome = LeaseLost // This stands if the DeadLetterer calls runtime.Goexit.
	a.result.Outcome = r.settle(a)
}
