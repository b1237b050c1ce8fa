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

// ClaimTurn reports whether the worker with this id has the turn to run due retries, for
// TurnLength from the start of the call. It elects one worker of a pinned group while
// the server pins none, which it does only by delivering a message.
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
		_, _ = s.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: subject, Before: stored.Sequence}) // Or the next claim does.
	}
	return true, nil
}

// EndTurn lets another worker have the turn at once. Only the one that has it may call.
func (s *Store) EndTurn(ctx context.Context) error {
	return s.removeSubject(ctx, s.names.Turn())
}
