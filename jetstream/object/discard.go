package object

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

// discard cleans up after a record that was replaced or deleted. It purges the chunks of each
// version, and the infos on foreign subjects, which a write does not replace.
func (s *Store) discard(ctx context.Context, r *record) error {
	return s.discardVersions(ctx, r, func(version) bool { return true })
}

// discardSuperseded is like discard, for a write that has stored no new chunks. It keeps the chunks
// of keptID. It skips those of a tombstone, which the delete has already purged.
func (s *Store) discardSuperseded(ctx context.Context, r *record, keptID string) error {
	return s.discardVersions(ctx, r, func(v version) bool { return v.ID != keptID && !v.Deleted })
}

func (s *Store) discardVersions(ctx context.Context, r *record, withChunks func(version) bool) error {
	for _, v := range r.versions {
		if v.ID != "" && v.Link == nil && withChunks(v) {
			if err := s.purge(ctx, &jetstream.PurgeOptions{Subject: s.chunkSubject(v.ID)}); err != nil {
				return err
			}
		}
		// Before keeps the purge from removing an info that another client has written meanwhile.
		if v.isForeign() {
			if err := s.purge(ctx, &jetstream.PurgeOptions{Subject: v.foreignSubject, Before: v.Revision + 1}); err != nil {
				return err
			}
		}
	}
	return nil
}

// purge goes on after ctx has ended, because nothing else would ever remove these messages.
func (s *Store) purge(ctx context.Context, o *jetstream.PurgeOptions) error {
	return s.persist(ctx, func(ctx context.Context) error {
		_, err := s.stream.Purge(ctx, o)
		return err
	})
}

// persist retries a request through a reconnect or a leader election, for up to the client's
// timeout, even if ctx has ended.
func (s *Store) persist(ctx context.Context, request func(context.Context) error) error {
	const pause = 100 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.js.Timeout())
	defer cancel()
	for {
		err := request(ctx)
		if !errors.Is(err, reprise.ErrDisconnected) && !errors.Is(err, reprise.ErrNoResponders) && !errors.Is(err, jetstream.ErrUnavailable) {
			return err
		}
		if wait.Sleep(ctx, pause) != nil {
			return err
		}
	}
}
