package retries

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// Cancel removes the retries that match f, and returns how many, with an error too. A message that
// it counts does not run again, and becomes no dead letter. The next message of an ordered key goes on.
//
// A retry that a worker has taken up, or that falls due within half a second, is not counted. Cancel
// goes on past it, and fails with [ErrTooLate] at the end. That one may run, and fail and come back.
//
// When ctx ends it finishes the retries in hand, and returns the context's error.
func (q *Queue) Cancel(ctx context.Context, f *Filter) (int, error) { return q.CancelEach(ctx, f, nil) }

// CancelEach is Cancel that calls onCancelled, unless that is nil, with the ID of each retry that it counts.
func (q *Queue) CancelEach(ctx context.Context, f *Filter, onCancelled func(id uint64)) (int, error) {
	c := &cancellation{run: bulk.Run{OnDone: onCancelled}, silent: make(map[string]bool)}
	q.each(ctx, f, &c.run, func(r found) { c.take(ctx, r) })
	c.cancelQueued(ctx)
	c.cancelShelved(ctx)
	n, err := c.run.Wait()
	return n, errors.Join(err, c.news.send(context.WithoutCancel(ctx), 1))
}

// cancellation is the state of one call of Cancel.
type cancellation struct {
	run   bulk.Run
	store *retrystore.Store
	// Whether a worker has taken up one of these is found out for many at once.
	queued, shelved []*retrystore.Waiting
	// news goes out last, or an ordered key that has lost its first message would run what is still to be cancelled.
	news shelfNews
	// silent has the workers that have left a notice unanswered, and are not waited for again.
	silent map[string]bool
}

func (c *cancellation) take(ctx context.Context, r found) {
	c.store, r.Data = r.store, nil
	switch {
	case r.store.HasTimeLeft(r.Waiting), r.store.IsStranded(r.Waiting):
		c.run.Go(ctx, r.Sequence, 0, func(ctx context.Context) error {
			c.news.add(r)
			return cancelBeforeItsTime(ctx, r)
		})
	case r.Holder == retrystore.InSchedule:
		c.run.Note(r.Sequence, tooLate(r.Waiting, "is falling due"))
	case r.Holder == retrystore.InQueue:
		if c.queued = append(c.queued, r.Waiting); len(c.queued) == retrystore.MaxNoticed {
			c.cancelQueued(ctx)
		}
	default:
		if c.shelved = append(c.shelved, r.Waiting); len(c.shelved) == retrystore.MaxNoticed {
			c.cancelShelved(ctx)
		}
	}
}

// cancelBeforeItsTime removes a retry. If it turns out to be due, the server or a worker may have taken it up.
func cancelBeforeItsTime(ctx context.Context, r found) error {
	if err := r.store.Remove(ctx, r.Waiting); err != nil {
		return removalError(r.Waiting, err)
	}
	if r.RunsAt.Before(r.store.Now()) {
		return tooLate(r.Waiting, "is removed, but was due and may run")
	}
	r.store.RemoveContent(ctx, r.Waiting)
	return nil
}

// cancelQueued removes the due retries that it has gathered. One that has been delivered goes
// too, which is the only way to end one that is NAKed again and again.
func (c *cancellation) cancelQueued(ctx context.Context) {
	retries := c.queued
	if c.queued = nil; len(retries) == 0 || c.run.Failed() {
		return
	}
	hold, err := c.store.HoldDue(ctx)
	if err != nil {
		c.run.Note(0, fmt.Errorf("retries: cancel those that are due: %w", err))
		return
	}
	removed := c.removeAll(ctx, retries)
	ctx = context.WithoutCancel(ctx)
	delivered, err := hold.End(ctx)
	for _, w := range removed {
		switch {
		case err != nil:
			c.run.Note(w.Sequence, fmt.Errorf("retries: retry %d is removed, but a worker may have it: %w", w.Sequence, err))
		case w.Sequence <= delivered:
			c.run.Note(w.Sequence, tooLate(w, "is removed, but a worker has had it and may be running it"))
		default:
			c.count(ctx, w)
		}
	}
}

// removeAll returns those that it has removed. It tells the run of the others.
func (c *cancellation) removeAll(ctx context.Context, retries []*retrystore.Waiting) (removed []*retrystore.Waiting) {
	results := make([]error, len(retries))
	var removing bulk.Run
	for i, w := range retries {
		started := removing.Go(ctx, w.Sequence, 0, func(ctx context.Context) error {
			if results[i] = c.store.Remove(ctx, w); errors.Is(results[i], retrystore.ErrMoved) {
				return nil
			}
			return results[i]
		})
		if !started {
			retries = retries[:i]
			break
		}
	}
	_, stopped := removing.Wait()
	for i, w := range retries {
		if results[i] == nil {
			removed = append(removed, w)
		} else {
			c.run.Note(w.Sequence, removalError(w, results[i]))
		}
	}
	if stopped != nil {
		c.run.Note(0, stopped)
	}
	return removed
}

// count concludes for a retry that is removed, and that no worker has.
func (c *cancellation) count(ctx context.Context, w *retrystore.Waiting) {
	c.store.RemoveContent(ctx, w)
	c.run.Note(w.Sequence, nil)
}

func removalError(w *retrystore.Waiting, err error) error {
	if errors.Is(err, retrystore.ErrMoved) {
		return tooLate(w, "has run, or has been stored anew")
	}
	return fmt.Errorf("retries: cancel retry %d: %w", w.Sequence, err)
}

func tooLate(w *retrystore.Waiting, why string) error {
	return bulk.PassOver(fmt.Errorf("%w: retry %d, of message %d, %s", ErrTooLate, w.Sequence, w.Origin.Sequence, why))
}
