package deadletter

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// Delete removes the letter with an ID, even one that cannot be read, or fails with
// [ErrLetterNotFound].
func (q *Queue) Delete(ctx context.Context, id uint64) error {
	stored, err := q.find(ctx, id)
	if err != nil {
		return err
	}
	e, err := decode(stored)
	if err != nil {
		e = &entry{id: id, record: new(envelope.Record)}
	}
	return q.remove(ctx, e)
}

// Purge removes the letters that match f, and returns how many it removed. With an empty filter it
// empties the queue in one step. With any other filter it keeps the letters that cannot be read,
// and then returns both the count and an error.
func (q *Queue) Purge(ctx context.Context, f *Filter) (int, error) {
	if f == nil || *f == (Filter{}) {
		return q.purgeAll(ctx)
	}
	return q.PurgeEach(ctx, f, nil)
}

// PurgeEach is like [Queue.Purge], but also calls onPurged with the ID of each letter that it has
// removed. onPurged may be nil. PurgeEach reads the letters even with an empty filter, so it always
// keeps those that cannot be read.
func (q *Queue) PurgeEach(ctx context.Context, f *Filter, onPurged func(id uint64)) (int, error) {
	run := bulk.Run{OnDone: onPurged}
	purged, err := q.each(ctx, f, true, &run, func(e *entry) {
		run.Go(ctx, e.id, e.record.Size(), func(ctx context.Context) error { return unlessGone(q.remove(ctx, e)) })
	})
	if err != nil {
		return purged, err
	}
	return purged, q.removeOrphans(ctx)
}

func (q *Queue) purgeAll(ctx context.Context) (int, error) {
	purged, err := q.store.Purge(ctx)
	if err != nil {
		return 0, fmt.Errorf("deadletter: purge %q: %w", q.Name(), err)
	}
	return purged, nil
}

// remove deletes a letter and its parts. Once it has begun, it ignores the end of ctx, so that no
// parts are left behind.
func (q *Queue) remove(ctx context.Context, e *entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	err := q.store.Delete(context.WithoutCancel(ctx), e.id, e.record)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return notFound(e.id)
	} else if err != nil {
		return fmt.Errorf("deadletter: delete letter %d: %w", e.id, err)
	}
	return nil
}

// unlessGone turns ErrLetterNotFound into bulk.ErrNothingToDo: it is no failure that someone else
// has removed a letter first.
func unlessGone(err error) error {
	if errors.Is(err, ErrLetterNotFound) {
		return bulk.ErrNothingToDo
	}
	return err
}

// removeOrphans removes the parts that a crash has left without a letter.
func (q *Queue) removeOrphans(ctx context.Context) error {
	if err := q.store.RemoveOrphans(ctx, recordstream.OrphanAge); err != nil {
		return fmt.Errorf("deadletter: remove stray parts from %q: %w", q.Name(), err)
	}
	return nil
}
