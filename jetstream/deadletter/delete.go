package deadletter

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/internal/envelope"
	"github.com/reprise-go/reprise/jetstream"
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

// Purge removes the letters that match f, and returns how many. With no filter it empties
// the queue in one step. With one, letters that cannot be read are kept, and reported in an
// error that comes with the count.
func (q *Queue) Purge(ctx context.Context, f *Filter) (int, error) {
	if f == nil || *f == (Filter{}) {
		return q.purgeAll(ctx)
	}
	purged, err := q.each(ctx, f, false, func(e *entry) error { return q.remove(ctx, e) })
	if err != nil {
		return purged, err
	}
	return purged, q.sweep(ctx)
}

// purgeAll takes letters and parts at once, which cannot leave a letter without its parts.
func (q *Queue) purgeAll(ctx context.Context) (int, error) {
	parts, err := q.state(ctx, q.names.Parts())
	if err != nil {
		return 0, err
	}
	purged, err := q.stream.Purge(ctx, nil)
	if err != nil {
		return 0, fmt.Errorf("deadletter: purge %q: %w", q.Name(), err)
	}
	return max(int(purged)-len(parts.Subjects), 0), nil
}

// remove deletes by sequence, which spares a newer letter of the same message. Once begun it
// outlasts ctx, so that no parts are left behind.
func (q *Queue) remove(ctx context.Context, e *entry) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	err := q.stream.DeleteMsg(ctx, e.id)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return notFound(e.id)
	}
	if err == nil {
		err = q.names.Release(ctx, q.stream, e.record)
	}
	if err != nil {
		return fmt.Errorf("deadletter: delete letter %d: %w", e.id, err)
	}
	return nil
}

// sweep removes the parts that a crash has left without a letter.
func (q *Queue) sweep(ctx context.Context) error {
	if err := q.names.Sweep(ctx, q.stream, envelope.OrphanAge); err != nil {
		return fmt.Errorf("deadletter: remove stray parts from %q: %w", q.Name(), err)
	}
	return nil
}
