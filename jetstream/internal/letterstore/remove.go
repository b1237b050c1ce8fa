package letterstore

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// Delete removes the letter at a sequence, and then the parts of its record. A newer letter of the
// same message stays.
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

// Purge removes all letters and returns how many there were. One purge removes letters and parts
// together, so it cannot leave a letter without its parts.
func (s *Store) Purge(ctx context.Context) (int, error) {
	parts, _, err := s.stream.CountSubjects(ctx, s.names.Parts())
	if err != nil {
		return 0, err
	}
	purged, err := s.stream.Purge(ctx, nil)
	return max(int(purged)-parts, 0), err
}

// RemoveOrphans removes the parts that are at least age old and belong to no letter.
func (s *Store) RemoveOrphans(ctx context.Context, age time.Duration) error {
	return s.stream.RemoveOrphans(ctx, s.names.Parts(), age, func(set string, _ time.Time) (bool, error) {
		r, sequence, err := s.current(ctx, s.names.OwnerOf(set))
		if r == nil {
			return sequence != 0, err // A letter that we cannot read keeps its parts.
		}
		return r.Parts != nil && s.names.Set(r.Origin, r.Parts) == set, nil
	})
}
