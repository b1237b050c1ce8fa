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

// A record carries its message's history. A NAK does not, so under a History above 1 the
// worker stores a note before it, and whoever next stores the message reads that.

// tidyNotesEvery is the time between two looks for notes whose messages others have acked.
const tidyNotesEvery = 30 * time.Second

var process = sync.OnceValue(func() string {
	host, _ := os.Hostname() // Without it, the rest still tells workers apart.
	return fmt.Sprintf("%s:%d", host, os.Getpid())
})

// name says in a history who has made an attempt.
func (r *run) name() string { return process() + "/" + r.id }

// keepsNotes reports whether the history reaches beyond the failure that a worker has seen itself.
func (cfg *Config) keepsNotes() bool { return cfg.History > 1 }

// takesNote reports whether a job's message waits in a consumer after a NAK.
func (r *run) takesNote(a *attempt) bool {
	return r.cfg.keepsNotes() && (a.feed.source == sched.Consumer || a.feed.source == sched.Due)
}

func (r *run) mayHaveNote(a *attempt) bool { return a.deliveries > 1 && r.takesNote(a) }

func (a *attempt) noted() retrystore.Noted {
	return retrystore.Noted{Due: a.feed.source == sched.Due, Origin: envelope.OriginOf(a.delivery.Metadata())}
}

// recall returns the message with all that is known of its earlier attempts. The bool is false if its note cannot be read.
func (r *run) recall(a *attempt, body []byte) (_ *envelope.Record, complete bool) {
	record := a.history(body)
	record.Key = cmp.Or(a.keyLabel(), record.Key)
	store := r.store.Load()
	if !r.mayHaveNote(a) || a.kept != nil || store == nil { // What is kept has had its note read.
		return record, true
	}
	ctx, cancel := context.WithTimeout(r.settling, lookupTime)
	defer cancel()
	note, err := store.Note(ctx, a.noted())
	if err != nil {
		r.reportRequest(r.retryStreamProblem("does not give a message's history, which then lacks some attempts", err))
	} else if note != nil {
		record.TakeFailures(note)
	}
	return record, err == nil || envelope.IsUnreadable(err)
}

// uncalled returns a message that is stored before its handler is called.
func (r *run) uncalled(a *attempt) *envelope.Record {
	record, _ := r.recall(a, a.view.Data())
	return record
}

// called returns the message with the history that includes this call, which may have been a snooze.
func (r *run) called(a *attempt) *envelope.Record {
	record, _ := r.recall(a, a.body)
	if !a.failure.snoozed {
		return r.addFailure(a, record)
	}
	record.Snoozes, record.SnoozeReason, record.Due = record.Snoozes+1, a.result.Err.Error(), time.Time{}
	return record
}

// failed returns the message with the history that includes this call as an attempt.
func (r *run) failed(a *attempt) *envelope.Record {
	record, _ := r.recall(a, a.body)
	return r.addFailure(a, record)
}

func (r *run) addFailure(a *attempt, record *envelope.Record) *envelope.Record {
	earlier := record.History
	if len(earlier) == 0 && a.earlier != nil {
		earlier = a.earlier.Failures() // The first release kept only the last.
	}
	if record.Attempts == 0 { // Otherwise it stays unknown if an earlier attempt has left no record.
		record.FirstFailed = a.failedAt
	}
	record.Attempts, record.LastFailed, record.Due, record.SnoozeReason = a.result.Attempt.N, a.failedAt, time.Time{}, ""
	last := envelope.Attempt{N: record.Attempts, Failed: a.failedAt, HandlerTime: a.result.HandlerTime, Worker: r.name()}
	if a.result.Err != nil { // Or the handler has NAKed it.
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
	record, complete := r.recall(a, nil)
	if !complete { // The note that is there may know of more attempts than this one.
		return
	}
	ctx, cancel := context.WithTimeout(r.settling, lookupTime)
	defer cancel()
	if err := store.PutNote(ctx, a.noted(), r.addFailure(a, record)); err != nil {
		r.reportRequest(r.retryStreamProblem("takes no history, which then lacks some attempts", err))
	}
}

// noteOwnAck follows a final ack that the handler has sent by itself.
func (r *run) noteOwnAck(a *attempt) {
	if !a.delivery.Naked() {
		r.dropNote(a)
		return
	}
	a.failedAt = time.Now()
	r.note(a)
}

// dropNote is for a message that has left its consumer.
func (r *run) dropNote(a *attempt) {
	if store := r.store.Load(); store != nil && r.mayHaveNote(a) {
		ctx, cancel := context.WithTimeout(r.settling, lookupTime)
		defer cancel()
		_ = store.RemoveNote(ctx, a.noted()) // Or tidyNotes does.
	}
}

// tidyNotes removes the notes of messages that another client has acked, or that have expired.
func (r *run) tidyNotes(ctx context.Context, s *retryStream) {
	if s.store.Info().State.Msgs == 0 {
		return
	}
	// They cost only room, until the next time.
	_ = s.store.RemoveStaleNotes(ctx, r.consumer)
	_ = s.store.RemoveStaleNotes(ctx, s.due)
}

// failureOf returns what a DeadLetterer is told. One of the user's gets a history only if the config asks for it.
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
