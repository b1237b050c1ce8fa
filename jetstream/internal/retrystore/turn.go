package retrystore

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// TurnLength is how long a turn lasts unless it is claimed again.
const TurnLength = 5 * time.Second

// ClaimTurn tries to give the worker with this id the turn to run due retries, and reports whether
// it has the turn. A turn lasts for TurnLength from the start of the call.
//
// The server pins a member of a pinned group only when it delivers a message. While no member is
// pinned, the turn elects one.
func (s *Store) ClaimTurn(ctx context.Context, id string) (bool, error) {
	subject := s.names.Turn()
	var expected uint64
	last, err := s.stream.GetLastMsg(ctx, subject, recordstream.FromLeader)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
	case err != nil:
		return false, err
	case string(last.Data) != id && s.Now().Sub(last.Time) < TurnLength:
		return false, nil
	default:
		expected = last.Sequence
	}
	stored, err := s.stream.Publish(ctx, subject, []byte(id), &jetstream.PublishOptions{ExpectLastSubjectSeq: &expected}, true)
	if errors.Is(err, jetstream.ErrWrongLastSeq) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if expected != 0 {
		_, _ = s.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: subject, Before: stored.Sequence}) // If this fails, the next claim purges.
	}
	return true, nil
}

// EndTurn gives up the turn, so that another worker can claim it at once. Only the worker that has
// the turn may call it.
func (s *Store) EndTurn(ctx context.Context) error {
	return s.removeSubject(ctx, s.names.Turn())
}
