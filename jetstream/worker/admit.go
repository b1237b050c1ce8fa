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
	// scheduleNakDelay is the delay of the NAK for a message schedule that must stay unacked.
	scheduleNakDelay = 10 * time.Minute

	// A delivery count cannot tell a message that kills its worker from one that only shared a process
	// with the culprit. So a message that is redelivered beyond its last attempt is a suspect: while its
	// handler runs, it has a crash marker in the retry stream. A marker that is left behind shows a
	// crash. suspectAfter takes the place of MaxAttempts if that is 0.
	suspectAfter = 10
	// maxCrashes is how many markers in a row a message may leave behind before it becomes a dead letter. Messages
	// that have left a marker run solo, one at a time, so that an innocent one is not blamed twice.
	maxCrashes = 2
)

const scheduleHeader = "Nats-Schedule"

// admit makes the checks before the handler is called, and reports whether a job that the scheduler has
// started is an attempt. If it is not, admit has dealt with the job, and a.end says how it ends.
func (r *run) admit(ctx context.Context, a *attempt, j *job) bool {
	if a.lapsed() && a.comesBack() { // As when the process was suspended.
		return false
	}
	if err := a.identify(ctx); ctx.Err() != nil && err != nil {
		return a.interrupt(ctx)
	} else if err != nil {
		r.handBackUnreadable(a, err)
		return false
	}
	a.route = r.routeOf(a.view.Subject())
	if j.Duplicate {
		_ = r.release(a, ack.Ack) // If this fails, the message is handled again.
		return false
	}
	if r.skipSchedule(ctx, a) || r.ackIfParked(ctx, a) {
		return false
	}
	if needsSolo := r.markAttempt(ctx, a, j.Solo); needsSolo {
		a.end.how = endNotCalledSolo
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

// interrupt ends a job whose context has ended before its handler was called. It returns false,
// as the result for admit.
func (a *attempt) interrupt(ctx context.Context) bool {
	if !errors.Is(context.Cause(ctx), ack.ErrLeaseLost) {
		a.end.how = endNotCalled
	}
	return false
}

// handBackUnreadable NAKs a message of the retry stream that cannot be loaded or decoded. It stays
// there, for a later try or for a worker of a later release.
func (r *run) handBackUnreadable(a *attempt, err error) {
	_ = a.delivery.HandBack(troubleBackoff.Delay(ack.Attempt{N: clampCount(a.deliveries)})) // Or the lease brings it back.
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

// skipSchedule keeps a message schedule from the handler, which gets only the copy that the server
// stores at the due time. It reports whether the message was a schedule.
func (r *run) skipSchedule(ctx context.Context, a *attempt) bool {
	if a.earlier != nil || a.view.Header().Get(scheduleHeader) == "" {
		return false
	}
	stream := r.stream.last.Load()
	if stream != nil && !stream.Config.AllowMsgSchedules && stream.Timestamp.Before(a.view.Metadata().Timestamp) {
		stream, _ = r.stream.read(ctx) // Schedules may have been allowed since. Without the info, the schedule is kept.
	}
	switch {
	case stream == nil && !r.js.Conn().ServerInfo().AtLeast(2, 12), stream != nil && !stream.Config.AllowMsgSchedules:
		return false // The stream has no schedules, so this is an ordinary header.
	case stream != nil && stream.Config.Retention == jetstream.LimitsPolicy:
		_ = r.release(a, ack.Ack) // If this fails, the next delivery comes here again.
	default:
		// An ack would delete the schedule from this stream. When it fires, the server removes it, and
		// it ceases to count against MaxAckPending.
		_ = a.delivery.HandBack(scheduleNakDelay)
		r.problems.report(Problem{
			Kind:   ProblemSchedule,
			Detail: fmt.Sprintf("the schedule on %q was delivered to the consumer, and holds a MaxAckPending slot until it fires", a.view.Subject()),
			Cure:   "give the consumer filters that leave out the subjects of schedules",
		})
	}
	return true
}

// ackIfParked acks a redelivery whose retry is already parked, and reports whether it has. That happens
// when the ack after a park is lost, as in a crash. Running the handler would be too early, and would
// start a second series of retries.
func (r *run) ackIfParked(ctx context.Context, a *attempt) bool {
	store := r.store.Load()
	// For a rescue, the lookup would find the rescued retry itself.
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

// markAttempt stores a crash marker if the message is a suspect, or fails the attempt if the message has
// left too many. needsSolo says that the job must queue again to run solo. If the retry stream is in
// trouble, the handler runs without a marker.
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
		r.problems.report(r.retryStreamProblem("could not store a crash marker, so crashes are not counted", err))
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
	ctx, cancel := context.WithTimeout(r.requestCtx, lookupTime)
	defer cancel()
	if err := a.marker.Unmark(ctx, a.origin()); err != nil {
		r.problems.report(r.retryStreamProblem("could not remove the crash marker of an attempt that has ended", err))
	}
	a.marker = nil
}
