package worker

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
)

// Try makes one attempt at each message, as Run would, and returns what Run would do with the result. It
// is for unit tests, with messages from package jstest. It needs no server, sends no ack, stores
// nothing, and does not change [Worker.Stats].
//
// Routes, middleware, hooks, timeouts and backoff policies all apply. Limits and a message's NotBefore
// delay nothing. A message's NumDelivered is the number of its attempt. A worker from [NewBatch] takes
// all the messages as one batch.
func (w *Worker) Try(ctx context.Context, msgs ...*jetstream.Msg) []Result {
	attempts := make([]*attempt, len(msgs))
	for i, m := range msgs {
		a := &attempt{work: work{delivery: (*receive.Delivery)(m)}, view: m, metadata: m.Metadata(), route: w.routeOf(m.Subject()), ctx: ctx}
		w.callKey(a)
		a.result.Attempt = Attempt{N: clampCount(a.metadata.NumDelivered), Key: a.key}
		_ = w.prepareCall(a) // The result has that error too.
		attempts[i] = a
	}
	if w.batchHandler != nil && len(msgs) > 0 {
		b := &batchCall{attempts: attempts, ctx: ctx}
		w.callBatch(b, nil)
		w.markReruns(b)
		defer w.finishBatchHooks(b)
	}
	results := make([]Result, len(msgs))
	for i, a := range attempts {
		if w.batchHandler == nil {
			w.call(a, nil)
			a.sealAcks()
		}
		a.result.Outcome, a.result.Delay = w.predictOutcome(a)
		w.finishHooks(a)
		results[i] = a.result
	}
	return results
}

// predictOutcome returns how an attempt would end if the consumer and the retry stream were in no trouble.
func (w *Worker) predictOutcome(a *attempt) (Outcome, time.Duration) {
	switch {
	case a.rerun:
		return Snoozed, 0
	case a.isSettled():
		return Settled, 0
	case a.result.Err == nil:
		return Acked, 0
	}
	w.examineFailure(a, nil)
	known := facts{failure: a.failure, attempt: a.result.Attempt.N, age: a.age(time.Now()), canPark: true, staysHere: w.cfg.PerKey.Ordered}
	switch d := decide(a.route.cfg, &known); d.action {
	case deadLetter:
		return DeadLettered, 0
	case drop:
		return Dropped, 0
	case park, keep:
		return a.unlessSnoozed(Parked), d.delay
	default:
		return Retried, d.delay
	}
}
