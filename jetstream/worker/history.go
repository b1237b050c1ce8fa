package worker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/jetstream/worker/internal/sched"
)

// A record in the retry stream carries its message's history. A NAK cannot. So with a History above 1,
// the worker stores the history as a "note" in the retry stream before each NAK. The worker that next
// stores the message, or gives it up, reads that note.

// tidyNotesEvery is the time between two searches for the notes of messages that other clients have acked.
const tidyNotesEvery = 30 * time.Second

var process = sync.OnceValue(func() string {
	host, _ := os.Hostname() // Without it, the rest still tells workers apart.
	return fmt.Sprintf("%s:%d", host, os.Getpid())
})

// name identifies the run in a history, as host:process/run.
func (r *run) name() string { return process() + "/" + r.id }

// keepsNotes reports whether the history must include failures from before a NAK.
func (cfg *Config) keepsNotes() bool { return cfg.History > 1 }

// takesNote reports whether a NAK of this job needs a note. Only deliveries of a consumer can be NAKed.
func (r *run) takesNote(a *attempt) bool {
	return r.cfg.keepsNotes() && (a.feed.source == sched.Consumer || a.feed.source == sched.Due)
}

func (r *run) mayHaveNote(a *attempt) bool { return a.deliveries > 1 && r.takesNote(a) }

func (a *attempt) noted() retrystore.Noted {
	return retrystore.Noted{Due: a.feed.source == sched.Due, Origin: envelope.OriginOf(a.delivery.Metadata())}
}

// recordWithNote returns the message as a record, with all that is known of its earlier attempts.
// complete is false if the note could not be fetched.
func (r *run) recordWithNote(a *attempt, body []byte) (_ *envelope.Record, complete bool) {
	record := a.baseRecord(body)
	record.Key = cmp.Or(a.keyLabel(), record.Key)
	store := r.store.Load()
	if !r.mayHaveNote(a) || a.kept != nil || store == nil { // A kept message has had its note read already.
		return record, true
	}
	ctx, cancel := context.WithTimeout(r.requestCtx, lookupTime)
	defer cancel()
	note, err := store.Note(ctx, a.noted())
	if err != nil {
		r.reportRequest(r.retryStreamProblem("could not return a message's history, so the history will lack some attempts", err))
	} else if note != nil {
		record.TakeFailures(note)
	}
	return record, err == nil || envelope.IsUnreadable(err)
}

// recordBeforeCall returns the record of a message that is stored before its handler is called.
func (r *run) recordBeforeCall(a *attempt) *envelope.Record {
	record, _ := r.recordWithNote(a, a.view.Data())
	return record
}

// recordAfterCall returns the record of a message after this call, which may have failed or snoozed.
func (r *run) recordAfterCall(a *attempt) *envelope.Record {
	record, _ := r.recordWithNote(a, a.body)
	if !a.failure.snoozed {
		return r.addFailure(a, record)
	}
	record.Snoozes, record.SnoozeReason, record.Due = record.Snoozes+1, a.result.Err.Error(), time.Time{}
	return record
}

// recordAfterFailure is like recordAfterCall, but counts the call as a failed attempt even if it was a snooze.
func (r *run) recordAfterFailure(a *attempt) *envelope.Record {
	record, _ := r.recordWithNote(a, a.body)
	return r.addFailure(a, record)
}

// addFailure adds this attempt to a record's history, and returns the record.
func (r *run) addFailure(a *attempt, record *envelope.Record) *envelope.Record {
	earlier := record.History
	if len(earlier) == 0 && a.earlier != nil {
		earlier = a.earlier.Failures() // The first release kept only the last.
	}
	if record.Attempts == 0 { // Otherwise the first failure is known already, or was never recorded.
		record.FirstFailed = a.failedAt
	}
	record.Attempts, record.LastFailed, record.Due, record.SnoozeReason = a.result.Attempt.N, a.failedAt, time.Time{}, ""
	last := envelope.Attempt{N: record.Attempts, Failed: a.failedAt, HandlerTime: a.result.HandlerTime, Worker: r.name()}
	if a.result.Err != nil { // It is nil if the handler has sent a NAK itself.
		last.Error = a.result.Err.Error()
		record.Error = last.Error
	}
	remembered := min(len(earlier), max(r.cfg.History, 1)-1)
	record.History = slices.Concat(earlier[len(earlier)-remembered:], []envelope.Attempt{last})
	return record
}

// note stores the history of a failed message that goes back to its consumer.
func (r *run) note(a *attempt) {
	store := r.store.Load()
	if store == nil || !r.takesNote(a) {
		return
	}
	record, complete := r.recordWithNote(a, nil)
	if !complete { // Do not overwrite a note that may know of more attempts.
		return
	}
	ctx, cancel := context.WithTimeout(r.requestCtx, lookupTime)
	defer cancel()
	if err := store.PutNote(ctx, a.noted(), r.addFailure(a, record)); err != nil {
		r.reportRequest(r.retryStreamProblem("could not store a message's history, so the history will lack some attempts", err))
	}
}

// noteOwnAck stores or removes the note after the handler has sent a final ack itself.
func (r *run) noteOwnAck(a *attempt) {
	if !a.delivery.Naked() {
		r.dropNote(a)
		return
	}
	a.failedAt = time.Now()
	r.note(a)
}

// dropNote removes the note of a message that has left its consumer.
func (r *run) dropNote(a *attempt) {
	if store := r.store.Load(); store != nil && r.mayHaveNote(a) {
		ctx, cancel := context.WithTimeout(r.requestCtx, lookupTime)
		defer cancel()
		_ = store.RemoveNote(ctx, a.noted()) // Or tidyNotes does.
	}
}

// tidyNotes removes the notes of messages that another client has acked, or that have expired.
func (r *run) tidyNotes(ctx context.Context, s *retryStream) {
	if s.store.Info().State.Msgs == 0 {
		return
	}
	// Errors are ignored: a stale note only takes up room until the next search.
	_ = s.store.RemoveStaleNotes(ctx, r.consumer)
	_ = s.store.RemoveStaleNotes(ctx, s.due)
}

// failureOf returns what a DeadLetterer is told. A user's own DeadLetterer gets a history only
// if Config.History is set.
func (r *run) failureOf(a *attempt, record *envelope.Record) deadletter.Failure {
	f := deadletter.Failure{Err: a.result.Err, Attempts: record.Attempts, FirstFailed: record.FirstFailed, Replays: record.Replays}
	if _, ours := r.cfg.DeadLetter.(*deadletter.Queue); ours || r.cfg.History > 0 {
		f.History = new([]deadletter.Attempt)
		for _, failed := range record.History {
			*f.History = append(*f.History, deadletter.Attempt(failed))
		}
	}
	return f
}
