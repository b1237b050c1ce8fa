package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream/deadletter"
)

// afterTrouble paces the deliveries of a message that the worker itself could not deal with.
var afterTrouble = ack.Exponential{Base: 500 * time.Millisecond, Max: time.Minute, Jitter: 0.2}

// settle decides a message's fate. Wherever it moves a message, the new copy is
// confirmed before the old is let go, so a crash in between can only repeat work.
func (r *run) settle(a *attempt) Outcome {
	failure := a.result.Err
	switch {
	case a.msg.Acked():
		return Settled
	case failure == nil:
		return outcomeOf(r.release(a, ack.Ack), Acked)
	}

	cause := context.Cause(a.ctx)
	if a.lost || errors.Is(cause, ack.ErrLeaseLost) || lapsed(a.msg) {
		a.msg.Abandon()
		return LeaseLost
	}
	last, try := a.isLastDelivery(), ack.Attempt{N: a.result.Attempt.N, Err: failure}
	if errors.Is(cause, ErrStopped) && !last {
		// The stop is the likely cause, so only a delay that was asked for stands.
		_, asked := ack.Decide(ack.Schedule{}, try)
		return outcomeOf(nak(a.msg, asked), HandedBack)
	}

	kind, delay := ack.Decide(r.cfg.Backoff, try)
	if r.cfg.givesUp() && (kind == ack.Term || last || r.exhausted(a, delay)) {
		return r.giveUp(a)
	}
	if kind == ack.Term {
		r.report(Problem{
			Kind: ProblemNoDeadLetter, Err: failure,
			Detail: "a handler's error is permanent, but there is nowhere to put the message, so it is retried",
			Cure:   "set DeadLetter, or DropExhausted if such messages may be lost",
		})
		delay = max(r.cfg.Backoff.Delay(try), 0)
	}
	return r.retry(a, delay)
}

func (r *run) exhausted(a *attempt, delay time.Duration) bool {
	return r.cfg.MaxAttempts > 0 && a.result.Attempt.N >= r.cfg.MaxAttempts ||
		r.cfg.MaxAge > 0 && delay > r.cfg.MaxAge-max(time.Since(a.born()), 0)
}

func (r *run) retry(a *attempt, delay time.Duration) Outcome {
	a.result.Delay = delay
	if r.cfg.ParkAfter > 0 && delay > r.cfg.ParkAfter {
		failed := time.Now()
		if r.park(a, failed, delay) {
			_ = r.release(a, ack.Ack) // If this fails, the next delivery finds the message parked.
			return Parked
		}
		delay -= time.Since(failed)
	}
	r.naks.Add(1)
	return outcomeOf(nak(a.msg, delay), Retried)
}

func (r *run) giveUp(a *attempt) Outcome {
	if r.cfg.DeadLetter == nil {
		return outcomeOf(r.release(a, ack.Term), Dropped)
	}
	if !r.putLetter(a) {
		tries := a.result.Attempt.N
		if limit := r.cfg.MaxAttempts; limit > 0 && tries >= limit {
			tries -= limit - 1
		}
		a.result.Delay = afterTrouble.Delay(ack.Attempt{N: tries})
		r.naks.Add(1)
		return outcomeOf(nak(a.msg, a.result.Delay), Retried)
	}
	_ = r.release(a, ack.Term) // If this fails, the next delivery's letter takes the place of this one.
	r.forgetCrashes(a)
	return DeadLettered
}

// putLetter insists for as long as it may if the server would not deliver the message again.
func (r *run) putLetter(a *attempt) bool {
	at, last := a.result.Attempt, a.isLastDelivery()
	failure := deadletter.Failure{Err: a.result.Err, Attempts: at.N, FirstFailed: a.firstFailed(time.Now()), Replays: at.Replays}
	ctx := a.ctx
	if last {
		ctx = context.WithoutCancel(ctx)
	}
	for try := 1; ; try++ {
		err := r.cfg.DeadLetter.Put(ctx, a.view, failure)
		if err == nil {
			return true
		}
		if a.ctx.Err() == nil || last {
			r.report(Problem{
				Kind: ProblemDeadLetter, Err: err,
				Detail: fmt.Sprintf("message %d could not be stored as a dead letter, so it is not terminated", a.origin().Sequence),
				Cure:   "check that the dead-letter stream exists, has a leader and room, and that the worker may publish to it",
			})
		}
		if !last || wait.Sleep(a.ctx, afterTrouble.Delay(ack.Attempt{N: try})) != nil {
			return false
		}
	}
}

// release lets go of the delivery for good, with an Ack or a Term.
func (r *run) release(a *attempt, kind ack.Kind) error {
	switch {
	case a.record != nil && a.record.InParts():
		return r.releaseWithParts(a, kind)
	case kind == ack.Ack:
		return a.msg.Ack()
	case lapsed(a.msg):
		return ack.ErrLeaseLost
	}
	return a.msg.TermWithReason(a.result.Err.Error())
}

// releaseWithParts removes the parts of a large replay only when no delivery can need them.
func (r *run) releaseWithParts(a *attempt, kind ack.Kind) (err error) {
	ctx := context.WithoutCancel(a.ctx)
	if kind == ack.Ack {
		err = a.msg.AckConfirmed(ctx)
	} else {
		err = a.msg.TermConfirmed(ctx, a.result.Err.Error())
	}
	if err == nil {
		_ = r.retries.Release(ctx, r.js, a.record) // The next release sweeps up what this one leaves.
	}
	return err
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
