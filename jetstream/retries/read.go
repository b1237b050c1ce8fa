package retries

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// List yields the retries that match f and were there when it began, in the order of their IDs. It
// reads ahead, so it can yield one that has run a moment ago. It misses one that gets a new ID meanwhile.
//
// A retry that cannot be read yields [ErrUnknownVersion] or [ErrDamaged], with its ID in the
// text, and the list goes on if the loop does. Any other error is the last item.
func (q *Queue) List(ctx context.Context, f *Filter) iter.Seq2[*Retry, error] {
	return func(yield func(*Retry, error) bool) {
		for r, err := range q.scan(ctx, f) {
			if err == nil {
				err = q.readError(r.store.LoadContent(ctx, r.Waiting))
			}
			switch {
			case errors.Is(err, jetstream.ErrMsgNotFound):
			case err != nil:
				if !yield(nil, err) || !envelope.IsUnreadable(err) {
					return
				}
			case !yield(r.retry(), nil):
				return
			}
		}
	}
}

// Get returns the retry with an ID, or fails with [ErrRetryNotFound].
func (q *Queue) Get(ctx context.Context, id uint64) (*Retry, error) {
	if id != 0 {
		for r, err := range q.List(ctx, &Filter{MinID: id, MaxID: id}) {
			return r, err
		}
	}
	return nil, fmt.Errorf("%w: %d", ErrRetryNotFound, id)
}

// Count returns the number of retries that match f. With no filter it reads none. Otherwise those
// that cannot be read are left out, and reported in an error that comes with the count.
func (q *Queue) Count(ctx context.Context, f *Filter) (int, error) {
	if f != nil && *f != (Filter{}) {
		var run bulk.Run
		q.each(ctx, f, &run, func(r found) { run.Note(r.Sequence, nil) })
		return run.Wait()
	}
	store, err := q.refresh(ctx)
	if store == nil {
		return 0, err
	}
	n, err := store.Count(ctx)
	return int(n), q.readError(err)
}

// each calls do for the retries that match f, until the run fails. do tells the run of each result.
func (q *Queue) each(ctx context.Context, f *Filter, run *bulk.Run, do func(found)) {
	for r, err := range q.scan(ctx, f) {
		if err != nil {
			run.Note(0, err)
		} else {
			do(r)
		}
		if run.Failed() {
			return
		}
	}
}

// scan stops where the stream ended when it began, so it never meets a retry that it has had stored anew.
func (q *Queue) scan(ctx context.Context, f *Filter) iter.Seq2[found, error] {
	return func(yield func(found, error) bool) {
		filter, err := f.checked()
		if err != nil {
			yield(found{}, err)
			return
		}
		store, err := q.refresh(ctx)
		if err != nil {
			yield(found{}, err)
		}
		if store == nil {
			return
		}
		matches := filter.matcher()
		for w, err := range store.Scan(ctx, filter.MinID, filter.MaxID) {
			if r := (found{w, store}); (err != nil || matches(r)) && !yield(r, q.readError(err)) {
				return
			}
		}
	}
}
