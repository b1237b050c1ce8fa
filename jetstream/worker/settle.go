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

// afterTrouble paces the deliveries of a message that the worker itself could not deal with.
var afterTrouble = ack.Exponential{Base: 500 * time.Millisecond, Max: time.Minute, Jitter: 0.2}

// mustWait reports whether settling an attempt is likely to wait for the server.
func (r *run) mustWait(a *attempt) bool {
	return r.staysHere(a) || r.mayHaveNote(a) || a.result.Err != nil && (r.cfg.needsRetryStream() || a.failure.unrouted || r.needsFacts(a))
}

// settle carries out a message's fate. Wherever it moves a message, the new copy is
// confirmed before the old is let go, so a crash in between can only repeat work.
func (r *run) settle(a *attempt) Outcome {
	if !errors.Is(a.result.Err, ErrCrashed) {
		r.unmark(a) // The handler has returned.
	}
	switch {
	case a.delivery.Acked():
		r.noteOwnAck(a)
		return Settled
	case a.asked != nil:
		return r.settleAsAsked(a)
	case a.result.Err == nil:
		return outcomeOf(r.release(a, ack.Ack), Acked)
	}

	if a.failure.unrouted {
		r.problems.report(noRouteProblem(a.view.Subject()))
	}
	known := r.gatherFacts(a)
	f := decide(a.route.cfg, &known)
	if f.action == park {
		if a.result.Delay = f.delay; r.park(a, f.delay) {
			_ = r.release(a, ack.Ack) // If this fails, the next delivery finds the message parked.
			return a.unlessSnoozed(Parked)
		}
		f.action, a.result.Delay = f.unparked, 0
	}
	switch f.action {
	case abandon:
		a.delivery.Abandon()
		return LeaseLost
	case handBack:
		return outcomeOf(r.tryAgain(a, f.delay), HandedBack)
	case keep:
		if a.result.Delay = f.delay; r.keep(a, f.delay) {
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
	a.result.Delay = f.delay
	r.note(a)
	return outcomeOf(a.delivery.HandBack(f.delay-time.Since(a.failedAt)), Retried)
}

func (a *attempt) unlessSnoozed(o Outcome) Outcome {
	if a.failure.snoozed {
		return Snoozed
	}
	return o
}

// settleAsAsked carries out the handler's own ack.
func (r *run) settleAsAsked(a *attempt) Outcome {
	if a.asked.Kind != ack.Nak {
		return outcomeOf(r.release(a, a.asked.Kind), Settled)
	}
	return outcomeOf(r.tryAgain(a, a.asked.Delay), Settled)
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

// reportRetry reports a retry in the consumer that is not what the message needed.
func (r *run) reportRetry(a *attempt, f *facts) {
	switch {
	case f.last, f.expires:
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

// park reports whether the retry stream has confirmed a retry of the message.
func (r *run) park(a *attempt, delay time.Duration) bool {
	err := r.parkRecord(r.called(a), a.failedAt, delay)
	if err != nil && r.settling.Err() == nil {
		r.problems.report(r.retryStreamProblem("takes no retry, so retries wait in the consumer", err))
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
	a.result.Delay = afterTrouble.Delay(ack.Attempt{N: tries})
	return outcomeOf(r.tryAgain(a, a.result.Delay), Retried)
}

// putLetter insists for as long as it may if the server would not deliver the message again.
func (r *run) putLetter(a *attempt) bool {
	// The DeadLetterer gets the hooks' values, and the worker's own end.
	ctx, cancel := context.WithCancel(context.WithoutCancel(a.ctx))
	defer cancel()
	defer context.AfterFunc(r.settling, cancel)()

	record := r.failed(a)
	m := a.view.With(record.Content(), a.metadata)
	failure := r.failureOf(a, record)
	for try := 1; ; try++ {
		var err error
		panicked := r.protect(a, func() { err = r.cfg.DeadLetter.Put(ctx, m, failure) })
		if err = cmp.Or(panicked, err); err == nil {
			return true
		}
		r.problems.report(Problem{
			Kind: ProblemDeadLetter, Err: err,
			Detail: fmt.Sprintf("message %d could not be stored as a dead letter, so it is not terminated", record.Origin.Sequence),
			Cure:   "check that the dead-letter stream has a leader and room, and that the worker may publish to it",
		})
		pause := afterTrouble.Delay(ack.Attempt{N: try})
		if a.comesBack() && !r.expiresWithin(a, pause) || wait.Sleep(ctx, pause) != nil {
			return false
		}
	}
}

// outcomeOf is what an ack has achieved. Without one, the end of the lease brings the message back.
func outcomeOf(ackErr error, intended Outcome) Outcome {
	switch {
	case ackErr == nil:
		return intended
	case errors.Is(ackErr, ack.ErrAlreadyAcked):
		return Settled
	}
	return LeaseLost
}
