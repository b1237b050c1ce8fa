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

// serveBatches is the life of a handler goroutine of a worker from NewBatch.
func (r *run) serveBatches(s *slot) {
	defer r.engine.EnterLoop()()
	var last ending
	for {
		if _, ok := r.dispatch.next(s, &last); !ok {
			return
		}
		last = r.runBatch(s)
	}
}

func (r *run) runBatch(s *slot) (end ending) {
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

	if !r.apart(func() { r.callBatch(b, &s.overrun) }) {
		b.failWith(b.attempts, r.panicked(b.attempts[0], goexitValue))
	}
	end.split = r.judge(b)
	r.apart(func() {
		r.examineBatch(b, *originals, context.Cause(s.ctx))
		end.called, end.verdict = true, r.verdict(b.decisive(), s.job.Probe)
		r.concludeBatch(b)
	})
	return end
}

// apart runs the user's code on a goroutine of its own. It reports false if that has called runtime.Goexit.
func (r *run) apart(call func()) (returned bool) {
	var running sync.WaitGroup
	running.Go(func() {
		defer r.engine.EnterLoop()() // A drain that a handler starts must not wait for that handler.
		call()
		returned = true
	})
	running.Wait()
	return returned
}

// admitBatch fills in an attempt for each job of the slot, and returns those that are to be made.
func (r *run) admitBatch(s *slot) []*attempt {
	s.attempts = slices.Grow(s.attempts[:0], len(s.batch))[:len(s.batch)]
	admitted := make([]*attempt, len(s.batch))
	var asking crew
	for i := range s.batch {
		a, j := &s.attempts[i], &s.batch[i]
		a.work, a.ctx = j.Msg, s.ctx
		if a.feed.source == sched.Consumer && a.identify(s.ctx) == nil && a.deliveries == 1 { // It takes no request.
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
		blocked = blocked || r.keys.Ordered && admitted[i] == nil && a.end.how != finished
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
	if a.end.how = notCalled; !errors.Is(a.result.Err, ErrCrashed) {
		r.unmark(a)
	}
}

// examineBatch prepares the messages that need another call. originals has the payloads as they came.
func (r *run) examineBatch(b *batchCall, originals []byte, cause error) {
	now := time.Now()
	for _, a := range b.attempts {
		data := a.view.Data()
		original := originals[:len(data)]
		switch originals = originals[len(data):]; {
		case a.again && !bytes.Equal(data, original):
			copy(data, original)
		case a.again:
		case a.result.Err != nil:
			r.examineFailure(a, cause)
			fallthrough
		case a.asked != nil:
			a.failedAt, a.body = now, bytes.Clone(original)
		}
	}
}

// decisive returns the attempt that speaks for the batch to its key's breaker: one that has
// succeeded, or else one that has failed, or else one that has snoozed.
func (b *batchCall) decisive() *attempt {
	precedence := []limit.Result{limit.Succeeded, limit.Failed, limit.Snoozed, limit.Inconclusive}
	return slices.MinFunc(b.attempts, func(x, y *attempt) int {
		return cmp.Compare(slices.Index(precedence, x.breakerResult()), slices.Index(precedence, y.breakerResult()))
	})
}

// concludeBatch settles the messages, those that must wait for the server side by side. Then it tells the counters and the hooks.
func (r *run) concludeBatch(b *batchCall) {
	var settling crew
	for _, a := range b.attempts {
		switch {
		case a.again && a.marker == nil:
			a.result.Outcome, a.end.how = Snoozed, notCalled
		case !a.again && a.result.Err == nil && !r.mustWait(a) && a.marker == nil:
			a.result.Outcome = r.settle(a)
		case r.keys.Ordered:
			// The acks leave in order, so that a crash repeats only the end of the batch.
			sent := make(chan struct{})
			a.ackSent = sync.OnceFunc(func() { close(sent) })
			settling.do(func() {
				defer a.ackSent()
				r.settleApart(a)
			})
			<-sent
		default:
			settling.do(func() { r.settleApart(a) })
		}
	}
	r.engine.EndLinger() // The next batch may wait for the MaxAckPending slots that these acks free.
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

func (r *run) settleApart(a *attempt) {
	if a.again {
		r.putBack(a)
		a.result.Outcome = Snoozed
		return
	}
	if a.result.Err != nil {
		defer r.engine.EnterLoop()() // The DeadLetterer is the user's code.
	}
	a.result.Outcome = LeaseLost // If that ends the goroutine.
	a.result.Outcome = r.settle(a)
}
