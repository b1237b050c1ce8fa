package letterstore

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// Delete removes a letter by its sequence, which spares a newer letter of the same message,
// and then the parts of its record.
func (s *Store) Delete(ctx context.Context, sequence uint64, r *envelope.Record) error {
	defer s.stream.NoteRemoval()
	if err := s.stream.DeleteMsg(ctx, sequence); err != nil {
		return err
	}
	return s.removeParts(ctx, r)
}

func (s *Store) removeParts(ctx context.Context, r *envelope.Record) error {
	if r.Parts == nil {
		return nil
	}
	return s.stream.RemoveSet(ctx, s.names.Set(r.Origin, r.Parts))
}

// Purge removes all letters and returns how many. It takes their parts in the same step,
// which cannot leave a letter without them.
func (s *Store) Purge(ctx context.Context) (int, error) {
	parts, _, err := s.stream.CountSubjects(ctx, s.names.Parts())
	if err != nil {
		return 0, err
	}
	purged, err := s.stream.Purge(ctx, nil)
	return max(int(purged)-parts, 0), err
}

// RemoveOrphans removes the parts of at least an age that belong to no letter.
func (s *Store) RemoveOrphans(ctx context.Context, age time.Duration) error {
	return s.stream.RemoveOrphans(ctx, s.names.Parts(), age, func(set string, _ time.Time) (bool, error) {
		r, sequence, err := s.current(ctx, s.names.OwnerOf(set))
		if r == nil {
			return sequence != 0, err // A letter that we cannot read keeps its parts.
		}
		return r.Parts != nil && s.names.Set(r.Origin, r.Parts) == set, nil
	})
}
