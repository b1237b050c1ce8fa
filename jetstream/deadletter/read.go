package deadletter

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// List yields the letters that match f, oldest first. It covers the letters that were stored when
// it began, and the loop may delete them. It reads ahead, so it can yield a letter that was removed
// a moment ago.
//
// For a letter that cannot be read, List yields [ErrUnknownVersion] or [ErrDamaged] with the ID in
// the error's text, and goes on unless the loop breaks. Any other error ends the list.
func (q *Queue) List(ctx context.Context, f *Filter) iter.Seq2[*Letter, error] {
	return func(yield func(*Letter, error) bool) {
		for e, err := range q.scan(ctx, f, true) {
			var letter *Letter
			if err == nil {
				letter = e.letter()
			}
			if !yield(letter, err) {
				return
			}
		}
	}
}

// Get returns the letter with an ID, or fails with [ErrLetterNotFound].
func (q *Queue) Get(ctx context.Context, id uint64) (*Letter, error) {
	stored, err := q.find(ctx, id)
	if err != nil {
		return nil, err
	}
	e, err := decode(stored)
	if err != nil {
		return nil, err
	}
	if err := q.load(ctx, e); err != nil {
		return nil, err
	}
	return e.letter(), nil
}

// Count returns the number of letters that match f. If f is empty or sets only Consumer, it reads
// no letter. With any other filter it reads them, and leaves out those that are unreadable. It then
// returns both the count and an error.
func (q *Queue) Count(ctx context.Context, f *Filter) (int, error) {
	filter, err := f.checked()
	switch {
	case err != nil:
		return 0, err
	case filter == Filter{Consumer: filter.Consumer}:
		n, err := q.store.Count(ctx, filter.Consumer)
		return n, q.readError(err)
	}
	var run bulk.Run
	return q.each(ctx, f, false, &run, func(e *entry) { run.Note(e.id, nil) })
}

// each calls do for the letters that match f, until run fails. do must record each result in run.
func (q *Queue) each(ctx context.Context, f *Filter, withContent bool, run *bulk.Run, do func(*entry)) (int, error) {
	for e, err := range q.scan(ctx, f, withContent) {
		if err != nil {
			run.Note(0, err)
		} else {
			do(e)
		}
		if run.Failed() {
			break
		}
	}
	return run.Wait()
}

// scan yields the letters that match f. It stops at the sequence that was last when it began, so
// that a replay does not meet the letters of replayed messages that fail again.
func (q *Queue) scan(ctx context.Context, f *Filter, withContent bool) iter.Seq2[*entry, error] {
	return func(yield func(*entry, error) bool) {
		filter, err := f.checked()
		if err != nil {
			yield(nil, err)
			return
		}
		matches := filter.matcher()
		for stored, err := range q.store.Scan(ctx, filter.Consumer, filter.query()) {
			if err != nil {
				yield(nil, q.readError(err))
				return
			}
			e, err := decode(stored)
			if err == nil && !matches(e.record) {
				continue
			} else if err == nil && withContent {
				err = q.load(ctx, e)
			}
			if !errors.Is(err, ErrLetterNotFound) && (!yield(e, err) || err != nil && !envelope.IsUnreadable(err)) {
				return
			}
		}
	}
}

// find returns the message of a letter.
func (q *Queue) find(ctx context.Context, id uint64) (*jetstream.StoredMsg, error) {
	stored, err := q.store.Get(ctx, id)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, notFound(id)
	}
	return stored, q.readError(err)
}

func decode(stored *jetstream.StoredMsg) (*entry, error) {
	record, err := envelope.Decode(envelope.Letter, stored.Data)
	if err != nil {
		return nil, letterError(stored.Sequence, err)
	}
	return &entry{id: stored.Sequence, stored: stored.Time, record: record}, nil
}

func (q *Queue) load(ctx context.Context, e *entry) error {
	err := q.store.Load(ctx, e.record)
	if err == nil {
		return nil
	}
	// Parts are also missing if the letter has been deleted since it was read, which is not damage.
	if errors.Is(err, ErrDamaged) {
		if _, err := q.find(ctx, e.id); err != nil {
			return err
		}
	}
	return letterError(e.id, err)
}

// readError adds context to a read's error. It returns nil for nil.
func (q *Queue) readError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("deadletter: read %q: %w", q.Name(), err)
}
