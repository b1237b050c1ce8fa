package worker

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/jetstream"
)

// Try makes one attempt at each message as Run would, and returns what Run would do about it. It
// is for unit tests, with the messages of package jstest: it needs no server, sends no ack, stores
// nothing, and leaves [Worker.Stats] alone.
//
// Routes, middleware, hooks, timeouts and policies take part. Limits and NotBefore hold nothing
// back. A message's NumDelivered is its attempt. A worker from [NewBatch] takes the messages as one batch.
func (w *Worker) Try(ctx context.Context, msgs ...*jetstream.Msg) []Result {
	attempts := make([]*attempt, len(msgs))
	for i, m := range msgs {
		a := &attempt{work: work{delivery: (*receive.Delivery)(m)}, view: m, metadata: m.Metadata(), route: w.routeOf(m.Subject()), ctx: ctx}
		w.callKey(a)
		a.result.Attempt = Attempt{N: count(a.metadata.NumDelivered), Key: a.key}
		_ = w.prepareCall(a) // The result has that error too.
		attempts[i] = a
	}
	if w.batchHandler != nil && len(msgs) > 0 {
		b := &batchCall{attempts: attempts, ctx: ctx}
		w.callBatch(b, nil)
		w.judge(b)
		defer w.finishBatchHooks(b)
	}
	results := make([]Result, len(msgs))
	for i, a := range attempts {
		if w.batchHandler == nil {
			w.call(a, nil)
			a.sealAcks()
		}
		a.result.Outcome, a.result.Delay = w.foresee(a)
		w.finishHooks(a)
		results[i] = a.result
	}
	return results
}

// foresee returns how an attempt ends when the consumer and the retry stream are in no trouble.
func (w *Worker) foresee(a *attempt) (Outcome, time.Duration) {
	switch {
	case a.again:
		return Snoozed, 0
	case a.isSettled():
		return Settled, 0
	case a.result.Err == nil:
		return Acked, 0
	}
	w.examineFailure(a, nil)
	known := facts{failure: a.failure, attempt: a.result.Attempt.N, age: a.age(time.Now()), canPark: true, staysHere: w.cfg.PerKey.Ordered}
	switch f := decide(a.route.cfg, &known); f.action {
	case deadLetter:
		return DeadLettered, 0
	case drop:
		return Dropped, 0
	case park, keep:
		return a.unlessSnoozed(Parked), f.delay
	default:
		return Retried, f.delay
	}
}
