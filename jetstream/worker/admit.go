package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

const (
	// lookupTime bounds a request to the retry stream that an attempt can do without.
	lookupTime = 2 * time.Second
	// scheduleRest is how long a schedule that cannot be acked stays away.
	scheduleRest = 10 * time.Minute

	// A delivery count cannot tell a message that kills its worker from one that shared a
	// process with it. So beyond its last attempt, a message has a crash marker in the retry
	// stream while its handler runs. suspectAfter stands in for a MaxAttempts of 0.
	suspectAfter = 10
	// maxCrashes is how many markers, left behind in a row, make a dead letter. Messages that
	// have left one run solo, so that a bystander does not share the blame.
	maxCrashes = 2
)

const scheduleHeader = "Nats-Schedule"

// admit reports whether a job that the scheduler has started is an attempt. If it is
// not, the job has been dealt with, and ends as a.end says.
func (r *run) admit(ctx context.Context, a *attempt, j *job) bool {
	if a.lapsed() && a.comesBack() { // As when the process was suspended.
		return false
	}
	if err := a.identify(ctx); ctx.Err() != nil && err != nil {
		return a.interrupt(ctx)
	} else if err != nil {
		r.keepUnread(a, err)
		return false
	}
	a.route = r.routeOf(a.view.Subject())
	if j.Repeat {
		_ = r.release(a, ack.Ack) // If this fails, the message is handled again.
		return false
	}
	if r.passSchedule(ctx, a) || r.ackIfParked(ctx, a) {
		return false
	}
	if needsSolo := r.markAttempt(ctx, a, j.Solo); needsSolo {
		a.end.how = notCalledSolo
		return false
	}
	if ctx.Err() != nil && a.comesBack() {
		r.unmark(a)
		return a.interrupt(ctx)
	}
	if malformed := r.prepareCall(a); malformed != nil {
		r.problems.report(malformedNotBeforeProblem(a, malformed))
	}
	return true
}

// interrupt ends a job whose context has ended before its handler was called. It returns false.
func (a *attempt) interrupt(ctx context.Context) bool {
	if !errors.Is(context.Cause(ctx), ack.ErrLeaseLost) {
		a.end.how = notCalled
	}
	return false
}

// keepUnread leaves a due message in the retry stream, for a later try or a later release.
func (r *run) keepUnread(a *attempt, err error) {
	_ = a.delivery.HandBack(afterTrouble.Delay(ack.Attempt{N: count(a.deliveries)})) // Or the lease brings it back.
	if !errors.Is(err, envelope.ErrUnknownVersion) && !errors.Is(err, envelope.ErrDamaged) {
		r.problems.report(r.retryStreamProblem("cannot be read", err))
		return
	}
	r.problems.report(unreadableProblem(fmt.Sprint("message ", a.delivery.Metadata().StreamSeq), a.feed.store, err))
}

func unreadableProblem(which string, store *retrystore.Store, err error) Problem {
	return Problem{
		Kind: ProblemUnreadable, Err: err,
		Detail: fmt.Sprintf("%s of the retry stream %s cannot be read, and stays there", which, store.Name()),
		Cure:   "upgrade this worker if a later release wrote it, or else inspect and delete it",
	}
}

// passSchedule keeps a message schedule from the handler, which gets its copy when that is due.
func (r *run) passSchedule(ctx context.Context, a *attempt) bool {
	if a.earlier != nil || a.view.Header().Get(scheduleHeader) == "" {
		return false
	}
	stream := r.stream.last.Load()
	if stream != nil && !stream.Config.AllowMsgSchedules && stream.Timestamp.Before(a.view.Metadata().Timestamp) {
		stream, _ = r.stream.read(ctx) // Schedules may have been allowed since. Without the info, the schedule is kept.
	}
	switch {
	case stream == nil && !r.js.Conn().ServerInfo().AtLeast(2, 12), stream != nil && !stream.Config.AllowMsgSchedules:
		return false // It is only a header.
	case stream != nil && stream.Config.Retention == jetstream.LimitsPolicy:
		_ = r.release(a, ack.Ack) // If this fails, the next delivery comes here again.
	default:
		// An ack would delete it. The server removes it, and frees its slot, when it fires.
		_ = a.delivery.HandBack(scheduleRest)
		r.problems.report(Problem{
			Kind:   ProblemSchedule,
			Detail: fmt.Sprintf("the schedule on %q was delivered to the consumer, and holds a MaxAckPending slot until it fires", a.view.Subject()),
			Cure:   "give the consumer filters that leave out the subjects of schedules",
		})
	}
	return true
}

// ackIfParked finishes a park whose ack was lost, as to a crash. To run the handler
// would be sooner than was asked for, and would start a second line of retries.
func (r *run) ackIfParked(ctx context.Context, a *attempt) bool {
	store := r.store.Load()
	// A rescue is itself the retry that waits.
	if a.deliveries == 1 || a.kept != nil || a.feed.source == sched.Rescue || store == nil || !store.Info().Config.AllowMsgSchedules {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	parked, _ := store.HasSuccessor(ctx, a.origin(), a.record, a.delivery.Size()) // In doubt, the handler runs.
	if parked {
		_ = r.release(a, ack.Ack) // If this fails, the next delivery comes here again.
	}
	return parked
}

// markAttempt stores a crash marker if the message is suspect, or fails the attempt if it has left
// too many. If the retry stream is in trouble, the handler runs without a marker.
func (r *run) markAttempt(ctx context.Context, a *attempt, solo bool) (needsSolo bool) {
	if r.cfg.DeadLetter == nil || !solo && !r.isSuspect(a) {
		return false
	}
	lookup, cancel := context.WithTimeout(ctx, 2*lookupTime)
	defer cancel()
	store := r.store.Load()
	crashes, err := store.Crashes(lookup, a.origin())
	switch {
	case err != nil:
	case crashes >= maxCrashes, crashes > 0 && !a.comesBack():
		a.marker, a.result.Err = store, ack.Permanent(ErrCrashed)
	case crashes > 0 && !solo:
		return true
	default:
		a.marker, err = store, store.Mark(lookup, a.origin(), crashes+1)
	}
	if err != nil && ctx.Err() == nil {
		r.problems.report(r.retryStreamProblem("takes no crash marker, so crashes are not counted", err))
	}
	return false
}

func (r *run) isSuspect(a *attempt) bool {
	if a.shelved != nil {
		return a.feed.shelf.takeSuspect(a.shelved.Place.Key)
	}
	return a.deliveries > 1 && a.result.Attempt.N > cmp.Or(a.route.cfg.MaxAttempts, suspectAfter)
}

// unmark removes the message's crash markers, if it may have any.
func (r *run) unmark(a *attempt) {
	if a.marker == nil {
		return
	}
	ctx, cancel := context.WithTimeout(r.settling, lookupTime)
	defer cancel()
	if err := a.marker.Unmark(ctx, a.origin()); err != nil {
		r.problems.report(r.retryStreamProblem("keeps the crash marker of an attempt that has ended", err))
	}
	a.marker = nil
}
