package letterstore

import (
	"context"
	"iter"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// Scan yields the stored messages of the letters that match q, oldest first. It reads the letters
// of one consumer, or of all if consumer is empty, and ignores q.Subject. Letters stored after the
// call are left out. An error ends the scan.
func (s *Store) Scan(ctx context.Context, consumer string, q recordstream.Query) iter.Seq2[*jetstream.StoredMsg, error] {
	info, err := s.stream.LeaderInfo(ctx)
	if err != nil {
		return func(yield func(*jetstream.StoredMsg, error) bool) { yield(nil, err) }
	}
	q.Subject, q.Selective = s.names.Of(consumer), consumer != ""
	return s.stream.Scan(ctx, info, &q)
}

// Get returns the message of the letter with a sequence, or fails with jetstream.ErrMsgNotFound.
func (s *Store) Get(ctx context.Context, sequence uint64) (*jetstream.StoredMsg, error) {
	stored, err := s.stream.GetMsg(ctx, sequence, recordstream.FromLeader)
	if err == nil && !wire.Covers(s.names.Of(""), stored.Subject) { // A part is no letter.
		return nil, jetstream.ErrMsgNotFound
	}
	return stored, err
}

// Load fills in the Header and Data of a decoded letter, if it is in parts.
func (s *Store) Load(ctx context.Context, r *envelope.Record) error {
	if r.Parts == nil {
		return nil
	}
	return s.stream.Load(ctx, r, s.names.Set(r.Origin, r.Parts))
}

// Count returns the number of a consumer's letters, or of all letters if consumer is empty. It
// reads no letter.
func (s *Store) Count(ctx context.Context, consumer string) (int, error) {
	if consumer != "" {
		letters, _, err := s.stream.CountSubjects(ctx, s.names.Of(consumer))
		return letters, err
	}
	// Subtract the parts from the total: they are few, so the server counts them far faster than
	// the letters.
	parts, info, err := s.stream.CountSubjects(ctx, s.names.Parts())
	return max(int(info.State.Msgs)-parts, 0), err
}
