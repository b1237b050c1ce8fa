// Package bulk carries out one action on many stored records. It works on several records at a
// time, in bounded memory, and goes on after an error that concerns only one record.
package bulk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/internal/queue"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// At most maxTasks actions run at once, on records of at most maxBytes in all. That is enough for
// thousands of records a second over a slow link, and far below what a server queues for its API.
const maxTasks, maxBytes = 128, 8 << 20

// ErrNothingToDo is the result for a record that is gone, or that needs no action. It is not counted.
var ErrNothingToDo = errors.New("nothing to do")

type passedOverError struct{ error }

func (e *passedOverError) Unwrap() error { return e.error }

// PassOver marks an error that concerns only one record, so that the run goes on with the next. An
// error for which envelope.IsUnreadable is true needs no mark.
func PassOver(err error) error { return &passedOverError{err} }

// Run runs actions and counts their results. The zero value is ready to use. It is not safe for
// concurrent use.
type Run struct {
	// OnDone, unless it is nil, is called for each success, on the goroutine that uses the Run.
	OnDone func(id uint64)

	tasks queue.Queue[*task]
	bytes int

	done, passed int
	// firstPassed is the first error marked with PassOver, and firstUnreadable the first error for
	// an unreadable record. fatal is the first error of any other kind, which ends the run.
	firstPassed, firstUnreadable, fatal error
}

type task struct {
	id    uint64
	size  int
	err   error
	ended chan struct{}
}

// Note records the result for one record.
func (r *Run) Note(id uint64, err error) {
	_, passed := errors.AsType[*passedOverError](err)
	switch {
	case err == nil:
		if r.done++; r.OnDone != nil {
			r.OnDone(id)
		}
	case errors.Is(err, ErrNothingToDo):
	case passed:
		r.passed, r.firstPassed = r.passed+1, cmp.Or(r.firstPassed, err)
	case envelope.IsUnreadable(err):
		r.passed, r.firstUnreadable = r.passed+1, cmp.Or(r.firstUnreadable, err)
	case r.fatal == nil:
		r.fatal = err
	}
}

// Done returns the number of successes so far.
func (r *Run) Done() int { return r.done }

// Failed reports whether an error has ended the run.
func (r *Run) Failed() bool { return r.fatal != nil }

// Go waits until there is room, and then starts action in a goroutine, unless the run has failed or
// ctx has ended. The end of ctx does not cancel an action that has started, so none is left half
// done.
//
// At first only one action runs at a time, and each success allows one more. So an error that every
// record would meet occurs only once.
func (r *Run) Go(ctx context.Context, id uint64, size int, action func(context.Context) error) (started bool) {
	for r.tasks.Len() > min(r.done, maxTasks-1) || r.tasks.Len() > 0 && r.bytes+size > maxBytes {
		r.endOldest()
	}
	if err := ctx.Err(); err != nil {
		r.Note(id, err)
	}
	if r.Failed() {
		return false
	}
	t := &task{id: id, size: size, ended: make(chan struct{})}
	r.tasks.Push(t)
	r.bytes += size
	go func() {
		defer close(t.ended)
		t.err = action(context.WithoutCancel(ctx))
	}()
	return true
}

func (r *Run) endOldest() {
	t := r.tasks.Pop()
	<-t.ended
	r.bytes -= t.size
	r.Note(t.id, t.err)
}

// Sleep waits for d, or until ctx ends or the run fails. Meanwhile it records the results of
// actions that finish.
func (r *Run) Sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	over := time.After(d)
	for !r.Failed() {
		var oldestEnded chan struct{}
		if r.tasks.Len() > 0 {
			oldestEnded = (*r.tasks.At(0)).ended
		}
		select {
		case <-oldestEnded:
			r.endOldest()
		case <-over:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Wait waits for the running actions, and returns the number of successes so far. The error joins
// the one that ended the run, the first that was marked with PassOver, and the first for an
// unreadable record.
func (r *Run) Wait() (int, error) {
	for r.tasks.Len() > 0 {
		r.endOldest()
	}
	passed, more := cmp.Or(r.firstPassed, r.firstUnreadable), r.passed-1
	if r.firstPassed != nil && r.firstUnreadable != nil {
		passed, more = errors.Join(r.firstUnreadable, r.firstPassed), more-1
	}
	if more > 0 {
		passed = fmt.Errorf("%w (and %d more were passed over)", passed, more)
	}
	if r.fatal != nil {
		return r.done, errors.Join(r.fatal, passed)
	}
	return r.done, passed
}
