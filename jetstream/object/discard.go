package object

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
)

// discard removes what is left of a record that was replaced or deleted: the chunks of
// each version, and the infos that no rollup has removed.
func (s *Store) discard(ctx context.Context, r *record) error {
	return s.discardVersions(ctx, r, func(version) bool { return true })
}

// discardSuperseded is discard after a write that has stored no chunks. It spares those of
// an id, and makes no request for a tombstone's, which its delete has purged.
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
		// The bound spares an info that the other client has written meanwhile.
		if v.isForeign() {
			if err := s.purge(ctx, &jetstream.PurgeOptions{Subject: v.foreignSubject, Before: v.Revision + 1}); err != nil {
				return err
			}
		}
	}
	return nil
}

// purge outlasts ctx, since nothing else would ever remove these messages.
func (s *Store) purge(ctx context.Context, o *jetstream.PurgeOptions) error {
	return s.persist(ctx, func(ctx context.Context) error {
		_, err := s.stream.Purge(ctx, o)
		return err
	})
}

// persist repeats a request through a reconnect or an election, for the client's
// timeout, whether or not ctx has ended.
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
