package retries

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// RunNow makes the retries that match f due, and returns how many, with an error too. Those that
// are due already, or will be within half a second, are left alone and not counted. Each runs once,
// with the attempts that it has had. It still waits for a pause, and for its key's limits and order.
//
// When ctx ends it finishes the retries in hand, and returns the context's error.
func (q *Queue) RunNow(ctx context.Context, f *Filter) (int, error) { return q.RunNowEach(ctx, f, nil) }

// RunNowEach is RunNow that calls onDue, unless that is nil, with the former ID of each retry that it has made due.
func (q *Queue) RunNowEach(ctx context.Context, f *Filter, onDue func(id uint64)) (int, error) {
	run, news := bulk.Run{OnDone: onDue}, new(shelfNews)
	q.each(ctx, f, &run, func(r found) {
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
				news.add(r)
			}
			return cmp.Or(err, news.send(ctx, retrystore.MaxNoticed))
		})
	})
	n, err := run.Wait()
	return n, errors.Join(err, news.send(context.WithoutCancel(ctx), 1))
}
