package retries

import (
	"context"
	"errors"
	"fmt"

	"github.com/reprise-go/reprise/jetstream/internal/bulk"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// Cancel removes the retries that match f, and returns how many it cancelled. The count is valid
// even with an error. A cancelled message does not run again, and does not become a dead letter. If
// its key is ordered, the key's next message may then run.
//
// It is too late to cancel a retry that a worker has received, or that falls due within half a
// second. Cancel does not count such a retry, goes on with the others, and returns [ErrTooLate] at
// the end. The retry may still run, and if it fails it may come back.
//
// When ctx ends, Cancel finishes the retries that it has started on, and returns the context's
// error.
func (q *Queue) Cancel(ctx context.Context, f *Filter) (int, error) { return q.CancelEach(ctx, f, nil) }

// CancelEach is like [Queue.Cancel], but also calls onCancelled with the ID of each retry that it
// counts. onCancelled may be nil.
func (q *Queue) CancelEach(ctx context.Context, f *Filter, onCancelled func(id uint64)) (int, error) {
	c := &cancellation{run: bulk.Run{OnDone: onCancelled}, unresponsive: make(map[string]bool)}
	q.each(ctx, f, &c.run, func(r scanned) { c.take(ctx, r) })
	c.cancelQueued(ctx)
	c.cancelShelved(ctx)
	n, err := c.run.Wait()
	return n, errors.Join(err, c.changes.send(context.WithoutCancel(ctx), 1))
}

// cancellation is the state of one call of Cancel.
type cancellation struct {
	run   bulk.Run
	store *retrystore.Store
	// queued and shelved collect due retries, so that we can find out for many at once whether a
	// worker has received them.
	queued, shelved []*retrystore.Waiting
	// changes is sent last. Otherwise an ordered key whose first message was cancelled would go on
	// to run messages that are about to be cancelled too.
	changes shelfChanges
	// unresponsive has the workers that have failed to answer a notice. We do not wait for them
	// again.
	unresponsive map[string]bool
}

func (c *cancellation) take(ctx context.Context, r scanned) {
	c.store, r.Data = r.store, nil
	switch {
	case r.store.HasTimeLeft(r.Waiting), r.store.IsStranded(r.Waiting):
		c.run.Go(ctx, r.Sequence, 0, func(ctx context.Context) error {
			c.changes.add(r)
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

// cancelBeforeItsTime removes a retry that is not yet due. If the due time has passed once the
// removal is done, the server or a worker may have got to it first, so it is not counted.
func cancelBeforeItsTime(ctx context.Context, r scanned) error {
	if err := r.store.Remove(ctx, r.Waiting); err != nil {
		return removalError(r.Waiting, err)
	}
	if r.RunsAt.Before(r.store.Now()) {
		return tooLate(r.Waiting, "is removed, but was due and may run")
	}
	r.store.RemoveContent(ctx, r.Waiting)
	return nil
}

// cancelQueued removes the retries in c.queued. It also removes those that have been delivered,
// since that is the only way to end a retry that is NAKed again and again.
func (c *cancellation) cancelQueued(ctx context.Context) {
	retries := c.queued
	if c.queued = nil; len(retries) == 0 || c.run.Failed() {
		return
	}
	hold, err := c.store.HoldDue(ctx)
	if err != nil {
		c.run.Note(0, fmt.Errorf("retries: cancel the due retries: %w", err))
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
			c.run.Note(w.Sequence, tooLate(w, "is removed, but may have reached a worker"))
		default:
			c.countCancelled(ctx, w)
		}
	}
}

// removeAll removes retries and returns those for which that succeeded. It records the failures in
// c.run.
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

// countCancelled removes the parts of a retry that is removed and that no worker has, and counts
// the retry.
func (c *cancellation) countCancelled(ctx context.Context, w *retrystore.Waiting) {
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
