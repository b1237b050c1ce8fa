package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/envelope"
)

const (
	// longestPark keeps a due time within the nanoseconds since 1970 that the server
	// counts in 64 bits. A later one would wrap around, and be due at once.
	longestPark = 100 * 365 * 24 * time.Hour
	// lookupTime bounds a request to the retry stream that an attempt can do without.
	lookupTime = 2 * time.Second
)

// park reports whether the retry stream has confirmed a retry of the message.
func (r *run) park(a *attempt, failed time.Time, delay time.Duration) bool {
	m := a.view
	record := &envelope.Record{
		Subject: m.Subject(), Header: m.Header(), Data: m.Data(), Origin: a.origin(),
		Attempts: a.result.Attempt.N, Replays: a.result.Attempt.Replays,
		FirstFailed: a.firstFailed(failed), LastFailed: failed, Error: a.result.Err.Error(),
	}
	if a.record != nil {
		record.Replayed = a.record.Replayed
	}
	err := r.retries.Park(a.ctx, r.js, record, failed.Add(min(delay, longestPark)))
	if err != nil && !errors.Is(err, envelope.ErrTooLarge) && a.ctx.Err() == nil {
		r.report(r.retryStreamProblem("takes no retry, so retries wait in the consumer", err))
	}
	return err == nil
}

// ackIfParked finishes a park whose ack was lost, as to a crash. To run the handler
// would be sooner than was asked for, and would start a second line of retries.
func (r *run) ackIfParked(a *attempt) bool {
	if a.deliveries == 1 || r.cfg.ParkAfter == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(a.ctx, lookupTime)
	defer cancel()
	stored, err := r.store.Load().stream.GetLastMsg(ctx, r.retries.Schedule(a.origin()), envelope.FromLeader)
	if err != nil {
		return false
	}
	waiting, err := envelope.Decode(envelope.Retry, stored.Data)
	if err != nil || !follows(waiting, a.record) {
		return false
	}
	_ = r.release(a, ack.Ack) // If this fails, the next delivery comes here again.
	return true
}

// follows reports whether a record has more history than another, which is nil for the original.
func follows(later, earlier *envelope.Record) bool {
	return earlier == nil || later.Replays > earlier.Replays ||
		later.Replays == earlier.Replays && later.Attempts > earlier.Attempts
}

// keepUnread leaves a due message in the retry stream.
func (r *run) keepUnread(a *attempt, err error) {
	if a.ctx.Err() != nil {
		a.handBack()
		return
	}
	_ = nak(a.msg, afterTrouble.Delay(ack.Attempt{N: count(a.deliveries)})) // Or the lease brings it back.
	if !errors.Is(err, envelope.ErrUnknownVersion) && !errors.Is(err, envelope.ErrDamaged) {
		r.report(r.retryStreamProblem("cannot be read", err))
		return
	}
	r.report(Problem{
		Kind: ProblemUnreadable, Err: err,
		Detail: fmt.Sprintf("message %d of the retry stream %s cannot be read, and stays there", a.msg.Metadata().StreamSeq, r.retries.Name()),
		Cure:   "upgrade this worker if a later release wrote it, or else inspect and delete it",
	})
}
