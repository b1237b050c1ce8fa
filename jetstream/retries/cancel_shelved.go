package retries

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
)

// The owner of a shelf reads a due message into memory before it starts it, and does not record the
// start. So a cancel first removes the message. It then sends a notice, on which the owner drops
// its copy and answers whether it had already started the message.

// answerTime is how long the owners have to answer a notice.
const answerTime = 3 * time.Second

// cancelShelved removes the retries in c.shelved.
func (c *cancellation) cancelShelved(ctx context.Context) {
	retries := c.shelved
	if c.shelved = nil; len(retries) == 0 || c.run.Failed() {
		return
	}
	// A shelf can change owners during the removal, so we ask the owners from before and after it.
	owners := make(shelfOwners)
	if err := owners.read(ctx, c.store, retries); err != nil {
		c.run.Note(0, fmt.Errorf("retries: cancel the retries that are set aside: %w", err))
		return
	}
	removed := c.removeAll(ctx, retries)
	ctx = context.WithoutCancel(ctx)
	notice := new(retrystore.Notice)
	for _, w := range retries { // A removal that has got no answer may have been made too.
		notice.Changed = append(notice.Changed, w.Origin.Sequence)
	}
	for _, w := range removed {
		notice.Removed = append(notice.Removed, w.Sequence)
	}
	unknownOwners := owners.read(ctx, c.store, removed)
	notice.AskedOf = owners.of(removed...)
	if err := cmp.Or(c.store.Notify(ctx, notice), unknownOwners); err != nil {
		c.run.Note(0, fmt.Errorf("retries: %d retries are removed, but their workers may run them, or wait for them until a restart: %w", len(removed), err))
		return
	}
	c.concludeShelved(ctx, removed, owners, c.awaitAnswers(ctx, notice))
}

// awaitAnswers returns the retries that the workers have started.
func (c *cancellation) awaitAnswers(ctx context.Context, notice *retrystore.Notice) (started []uint64) {
	deadline := time.Now().Add(answerTime)
	for _, worker := range notice.AskedOf {
		if c.unresponsive[worker] {
			continue
		}
		// Each worker gets some time, so that its answer is read even if an earlier worker has used
		// up the deadline.
		ctx, cancel := context.WithTimeout(ctx, max(time.Until(deadline), answerTime/6))
		some, err := c.store.AwaitAnswer(ctx, notice, worker)
		cancel()
		started, c.unresponsive[worker] = append(started, some...), err != nil
	}
	return started
}

func (c *cancellation) concludeShelved(ctx context.Context, retries []*retrystore.Waiting, owners shelfOwners, started []uint64) {
	for _, w := range retries {
		switch {
		case slices.Contains(started, w.Sequence):
			c.run.Note(w.Sequence, tooLate(w, "has been started"))
		case slices.ContainsFunc(owners.of(w), func(worker string) bool { return c.unresponsive[worker] }):
			c.run.Note(w.Sequence, tooLate(w, "is removed, but its worker does not answer and may have started it"))
		default:
			c.countCancelled(ctx, w)
		}
	}
}

// shelfOwners has the workers that have been seen to own each shelf.
type shelfOwners map[string][]string

func (o shelfOwners) read(ctx context.Context, store *retrystore.Store, retries []*retrystore.Waiting) error {
	read := make(map[string]bool)
	for _, w := range retries {
		shelf := w.Place.Shelf
		if read[shelf] {
			continue
		}
		read[shelf] = true
		if owner, err := store.OwnerOf(ctx, shelf); err != nil {
			return err
		} else if owner != "" {
			o[shelf] = append(o[shelf], owner)
		}
	}
	return nil
}

// of returns the owners of the shelves of some retries, each once.
func (o shelfOwners) of(retries ...*retrystore.Waiting) (workers []string) {
	for _, w := range retries {
		workers = append(workers, o[w.Place.Shelf]...)
	}
	slices.Sort(workers)
	return slices.Compact(workers)
}
