package worker

import (
	"cmp"
	"context"

	"github.com/reprise-go/reprise/ack"
)

// A delivery count cannot tell a message that kills its worker from one that was
// handed back, or that shared a process with such a message. So a delivery beyond the
// last attempt is put on trial: it is noted in the retry stream while its handler
// runs. Only notes that are left behind make it a dead letter.
const (
	// suspectAfter stands in for a MaxAttempts of 0.
	suspectAfter = 10
	// maxCrashes is the count of trials without an end that makes a dead letter. Those
	// after the first take turns, so that a bystander does not share the blame.
	maxCrashes = 2
)

type trial struct {
	noted   bool // There may be a note to strike out when the handler returns.
	alone   bool
	crashed bool
}

// beginTrial returns the failure that takes the place of a call of the handler, if any.
// Trouble with the retry stream only means that the attempt goes without a note.
func (r *run) beginTrial(a *attempt) error {
	if a.deliveries == 1 || r.cfg.DeadLetter == nil || a.result.Attempt.N <= cmp.Or(r.cfg.MaxAttempts, suspectAfter) {
		return nil
	}
	stream, origin := r.store.Load().stream, a.origin()
	ctx, cancel := context.WithTimeout(a.ctx, lookupTime)
	crashes, err := r.retries.OpenTrials(ctx, stream, origin)
	cancel()
	switch {
	case err != nil:
		return context.Cause(a.ctx)
	case crashes >= maxCrashes, crashes > 0 && a.isLastDelivery():
		a.trial.crashed = true
		return ack.Permanent(ErrCrashed)
	case crashes > 0:
		select {
		case r.alone <- struct{}{}:
			a.trial.alone = true
		case <-a.ctx.Done():
			return context.Cause(a.ctx)
		}
	}

	ctx, cancel = context.WithTimeout(a.ctx, lookupTime)
	defer cancel()
	a.trial.noted = true
	if err := r.retries.BeginTrial(ctx, stream, origin, crashes+1); err != nil && a.ctx.Err() == nil {
		r.report(r.retryStreamProblem("takes no note of an attempt, so crashes are not counted", err))
	}
	return context.Cause(a.ctx)
}

func (r *run) endTrial(a *attempt) {
	if a.trial.noted {
		r.strikeOut(a)
	}
	if a.trial.alone {
		<-r.alone
	}
}

// forgetCrashes gives the replay of a dead letter a fresh start.
func (r *run) forgetCrashes(a *attempt) {
	if a.trial.crashed {
		r.strikeOut(a)
	}
}

func (r *run) strikeOut(a *attempt) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(a.ctx), lookupTime)
	defer cancel()
	if err := r.retries.EndTrials(ctx, r.store.Load().stream, a.origin()); err != nil {
		r.report(r.retryStreamProblem("keeps the note of an attempt that has ended", err))
	}
}
