package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/wait"
)

// troubleBackoff gives the delays for a message that the worker itself could not deal with,
// such as one without a route.
var troubleBackoff = ack.Exponential{Base: 500 * time.Millisecond, Max: time.Minute, Jitter: 0.2}

// mustWait reports whether settling an attempt is likely to wait for the server.
func (r *run) mustWait(a *attempt) bool {
	return r.staysHere(a) || r.mayHaveNote(a) || a.result.Err != nil && (r.cfg.needsRetryStream() || a.failure.unrouted || r.needsFacts(a))
}

// settle acks, retries, parks or gives up a message after an attempt. Wherever it moves a message, the
// new copy is confirmed before the old one is released, so a crash in between can only repeat work.
func (r *run) settle(a *attempt) Outcome {
	if !errors.Is(a.result.Err, ErrCrashed) {
		r.unmark(a) // The handler has returned.
	}
	switch {
	case a.delivery.Acked():
		r.noteOwnAck(a)
		return Settled
	case a.ownAck != nil:
		return r.settleOwnAck(a)
	case a.result.Err == nil:
		return outcomeOf(r.release(a, ack.Ack), Acked)
	}

	if a.failure.unrouted {
		r.problems.report(noRouteProblem(a.view.Subject()))
	}
	known := r.gatherFacts(a)
	d := decide(a.route.cfg, &known)
	if d.action == park {
		if a.result.Delay = d.delay; r.park(a, d.delay) {
			_ = r.release(a, ack.Ack) // If this fails, the next delivery finds the message parked.
			return a.unlessSnoozed(Parked)
		}
		d.action, a.result.Delay = d.fallback, 0
	}
	switch d.action {
	case abandon:
		a.delivery.Abandon()
		return LeaseLost
	case handBack:
		return outcomeOf(r.tryAgain(a, d.delay), HandedBack)
	case keep:
		if a.result.Delay = d.delay; r.keep(a, d.delay) {
			return a.unlessSnoozed(Parked)
		}
		return a.unlessSnoozed(Retried)
	case deadLetter:
		return r.deadLetter(a)
	case drop:
		return outcomeOf(r.release(a, ack.Term), Dropped)
	case retry, park:
	}
	r.reportRetry(a, &known)
	a.result.Delay = d.delay
	r.note(a)
	return outcomeOf(a.delivery.HandBack(d.delay-time.Since(a.failedAt)), Retried)
}

func (a *attempt) unlessSnoozed(o Outcome) Outcome {
	if a.failure.snoozed {
		return Snoozed
	}
	return o
}

// settleOwnAck carries out the handler's own ack, which the worker has held back.
func (r *run) settleOwnAck(a *attempt) Outcome {
	if a.ownAck.Kind != ack.Nak {
		return outcomeOf(r.release(a, a.ownAck.Kind), Settled)
	}
	return outcomeOf(r.tryAgain(a, a.ownAck.Delay), Settled)
}

// tryAgain has the message come back after a delay, whatever the policy says.
func (r *run) tryAgain(a *attempt, delay time.Duration) error {
	switch {
	case !r.staysHere(a):
		r.note(a)
		return a.delivery.HandBack(delay)
	case a.lapsed():
		return ack.ErrLeaseLost
	}
	r.keep(a, delay)
	return nil
}

// reportRetry reports a NAK that is a poor outcome: the message will not come back, or its error was permanent.
func (r *run) reportRetry(a *attempt, f *facts) {
	switch {
	case f.atMaxDeliver, f.expires:
		limit := "the consumer's MaxDeliver"
		if f.expires {
			limit = "the stream's MaxAge or its own TTL"
		}
		r.problems.report(Problem{
			Kind: ProblemLost, Err: a.result.Err,
			Detail: fmt.Sprintf("message %d on %q has failed, and %s ends it before its retry", a.origin().Sequence, a.view.Subject(), limit),
			Cure:   "raise that limit, or give the worker a DeadLetter or a ParkAfter",
		})
	case f.permanent:
		r.problems.report(Problem{
			Kind: ProblemNoDeadLetter, Err: a.result.Err,
			Detail: "a handler's error is permanent, but there is nowhere to put the message, so it is retried",
			Cure:   "set DeadLetter, or DropExhausted if such messages may be lost",
		})
	}
}

// park stores the message as a parked retry, and reports whether the retry stream has confirmed that.
func (r *run) park(a *attempt, delay time.Duration) bool {
	err := r.parkRecord(r.recordAfterCall(a), a.failedAt, delay)
	if err != nil && r.requestCtx.Err() == nil {
		r.problems.report(r.retryStreamProblem("could not park a retry, so retries wait in the consumer", err))
	}
	return err == nil
}

func (r *run) deadLetter(a *attempt) Outcome {
	if r.putLetter(a) {
		_ = r.release(a, ack.Term) // If this fails, the next delivery's letter takes the place of this one.
		r.unmark(a)                // A replay starts afresh.
		return DeadLettered
	}
	tries := a.result.Attempt.N
	if limit := a.route.cfg.MaxAttempts; limit > 0 && tries >= limit {
		tries -= limit - 1
	}
	a.result.Delay = troubleBackoff.Delay(ack.Attempt{N: tries})
	return outcomeOf(r.tryAgain(a, a.result.Delay), Retried)
}

// putLetter stores the dead letter, and reports whether that has succeeded. It tries once if the server
// would deliver the message again. Otherwise it keeps trying until the run ends.
func (r *run) putLetter(a *attempt) bool {
	// The DeadLetterer's context has the values of the hooks' context, and ends with requestCtx.
	ctx, cancel := context.WithCancel(context.WithoutCancel(a.ctx))
	defer cancel()
	defer context.AfterFunc(r.requestCtx, cancel)()

	record := r.recordAfterFailure(a)
	m := a.view.With(record.Content(), a.metadata)
	failure := r.failureOf(a, record)
	for try := 1; ; try++ {
		var err error
		panicked := r.catchPanic(a, func() { err = r.cfg.DeadLetter.Put(ctx, m, failure) })
		if err = cmp.Or(panicked, err); err == nil {
			return true
		}
		r.problems.report(Problem{
			Kind: ProblemDeadLetter, Err: err,
			Detail: fmt.Sprintf("message %d could not be stored as a dead letter, so it is not terminated", record.Origin.Sequence),
			Cure:   "check that the dead-letter stream has a leader and room, and that the worker may publish to it",
		})
		pause := troubleBackoff.Delay(ack.Attempt{N: try})
		if a.comesBack() && !r.expiresWithin(a, pause) || wait.Sleep(ctx, pause) != nil {
			return false
		}
	}
}

// outcomeOf returns the intended outcome if the ack was sent. If no ack was, the end of the lease
// brings the message back.
func outcomeOf(ackErr error, intended Outcome) Outcome {
	switch {
	case ackErr == nil:
		return intended
	case errors.Is(ackErr, ack.ErrAlreadyAcked):
		return Settled
	}
	return LeaseLost
}
