package retries

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// RunNow makes the retries that match f due at once, and returns how many it changed. The count is
// valid even with an error. It skips retries that are already due, or will be within half a second.
//
// Each retry runs once, and keeps its count of attempts. It still waits if the consumer or its key
// is paused, and for its key's limits and order.
//
// When ctx ends, RunNow finishes the retries that it has started on, and returns the context's
// error.
func (q *Queue) RunNow(ctx context.Context, f *Filter) (int, error) { return q.RunNowEach(ctx, f, nil) }

// RunNowEach is like [Queue.RunNow], but also calls onDue with the former ID of each retry that it
// has made due. onDue may be nil.
func (q *Queue) RunNowEach(ctx context.Context, f *Filter, onDue func(id uint64)) (int, error) {
	run, changes := bulk.Run{OnDone: onDue}, new(shelfChanges)
	q.each(ctx, f, &run, func(r scanned) {
		if !r.store.HasTimeLeft(r.Waiting) {
			return
		}
		run.Go(ctx, r.Sequence, r.Size(), func(ctx context.Context) error {
			err := r.store.BringForward(ctx, r.Waiting)
			if errors.Is(err, retrystore.ErrMoved) {
				return bulk.ErrNothingToDo
			} else if err != nil {
				err = fmt.Errorf("retries: run retry %d now: %w", r.Sequence, err)
			}
			if !retrystore.LacksRoom(err) { // A write that has got no answer may have been stored.
				changes.add(r)
			}
			return cmp.Or(err, changes.send(ctx, retrystore.MaxNoticed))
		})
	})
	n, err := run.Wait()
	return n, errors.Join(err, changes.send(context.WithoutCancel(ctx), 1))
}
