package letterstore

import (
	"context"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// Range returns the first and the last sequence that a letter may have at present.
func (s *Store) Range(ctx context.Context) (first, last uint64, err error) {
	info, err := s.stream.Info(ctx, nil)
	if err != nil {
		return 0, 0, err
	}
	return max(info.State.FirstSeq, 1), info.State.LastSeq, nil
}

// Get returns the message of the letter with a sequence, or fails with jetstream.ErrMsgNotFound.
func (s *Store) Get(ctx context.Context, sequence uint64) (*jetstream.StoredMsg, error) {
	stored, err := s.stream.GetMsg(ctx, sequence, recordstream.FromLeader)
	if err == nil && !wire.Covers(s.names.Of(""), stored.Subject) { // A part is no letter.
		return nil, jetstream.ErrMsgNotFound
	}
	return stored, err
}

// Next is Get for the first letter of a consumer, or for "" of any, from a sequence on.
func (s *Store) Next(ctx context.Context, consumer string, from uint64) (*jetstream.StoredMsg, error) {
	return s.stream.GetNextMsg(ctx, s.names.Of(consumer), from, recordstream.FromLeader)
}

// Load fills in the Header and Data of a decoded letter, if it is in parts.
func (s *Store) Load(ctx context.Context, r *envelope.Record) error {
	if r.Parts == nil {
		return nil
	}
	return s.stream.Load(ctx, r, s.names.Set(r.Origin, r.Parts))
}

// Count returns the number of a consumer's letters, or for "" of all. It reads none.
func (s *Store) Count(ctx context.Context, consumer string) (int, error) {
	if consumer != "" {
		letters, _, err := s.stream.CountSubjects(ctx, s.names.Of(consumer))
		return letters, err
	}
	// It is far cheaper for the server to count the parts, which are few.
	parts, info, err := s.stream.CountSubjects(ctx, s.names.Parts())
	return max(int(info.State.Msgs)-parts, 0), err
}
