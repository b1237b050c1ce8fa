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

// List yields the retries that match f, in the order of their IDs. It covers the retries that were
// stored when it began, so it misses one that gets a new ID meanwhile. It reads ahead, so it can
// yield a retry that ran a moment ago.
//
// For a retry that cannot be read, List yields [ErrUnknownVersion] or [ErrDamaged] with the ID in
// the error's text, and goes on unless the loop breaks. Any other error ends the list.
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

// Count returns the number of retries that match f. With an empty filter it reads no retry. With
// any other filter it reads them, and leaves out those that are unreadable. It then returns both
// the count and an error.
func (q *Queue) Count(ctx context.Context, f *Filter) (int, error) {
	if f != nil && *f != (Filter{}) {
		var run bulk.Run
		q.each(ctx, f, &run, func(r scanned) { run.Note(r.Sequence, nil) })
		return run.Wait()
	}
	store, err := q.refresh(ctx)
	if store == nil {
		return 0, err
	}
	n, err := store.Count(ctx)
	return int(n), q.readError(err)
}

// each calls do for the retries that match f, until run fails. do must record each result in run.
func (q *Queue) each(ctx context.Context, f *Filter, run *bulk.Run, do func(scanned)) {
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

// scan yields the retries that match f. It stops at the sequence that was last when it began, so it
// never meets a retry that its caller has stored again.
func (q *Queue) scan(ctx context.Context, f *Filter) iter.Seq2[scanned, error] {
	return func(yield func(scanned, error) bool) {
		filter, err := f.checked()
		if err != nil {
			yield(scanned{}, err)
			return
		}
		store, err := q.refresh(ctx)
		if err != nil {
			yield(scanned{}, err)
		}
		if store == nil {
			return
		}
		matches := filter.matcher()
		for w, err := range store.Scan(ctx, filter.MinID, filter.MaxID) {
			if r := (scanned{w, store}); (err != nil || matches(r)) && !yield(r, q.readError(err)) {
				return
			}
		}
	}
}
