package letterstore

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// mostTries is how often a letter's write may lose its compare-and-set to another writer.
const mostTries = 100

// Put stores a letter of any size. It replaces any letter of the same original and consumer. The
// new letter has a new sequence, so a replay that is about to delete the old letter leaves it
// alone. If the stream has been deleted, Put creates it again, unless the store was opened with
// MustExist.
func (s *Store) Put(ctx context.Context, r *envelope.Record) error {
	err := s.put(ctx, r)
	// If another client subscribes to the subject, a missing stream shows as a timeout instead of
	// "no responders".
	silent := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && s.Client().Conn().Status() == reprise.Connected
	if !s.mayCreate || !silent && !errors.Is(err, jetstream.ErrNoStreamResponse) {
		return err
	}
	if createErr := s.recreate(ctx); createErr != nil {
		return errors.Join(err, createErr)
	}
	return s.put(ctx, r)
}

func (s *Store) put(ctx context.Context, r *envelope.Record) error {
	// Most letters are the first for their original, so the first try expects an empty subject. If
	// that fails, we read the letter that we replace, because it may have parts to remove.
	var old *envelope.Record
	var expected uint64
	w := recordstream.Write{
		Format: envelope.Letter, Subject: s.names.Letter(r.Origin), Set: s.names.Set, ConfirmParts: true,
		Options: jetstream.PublishOptions{ExpectLastSubjectSeq: &expected},
	}
	for try := 1; ; try++ {
		_, err := s.stream.Put(ctx, r, &w)
		if err == nil && old != nil {
			_ = s.removeParts(ctx, old) // The letter is safe, and RemoveOrphans finds what is left.
		}
		if !errors.Is(err, jetstream.ErrWrongLastSeq) || try == mostTries {
			return err
		}
		tried := expected
		if old, expected, err = s.current(ctx, w.Subject); err != nil {
			return err
		}
		if expected == tried { // Another writer's letter is still being replicated.
			if err := wait.Sleep(ctx, 20*time.Millisecond); err != nil {
				return err
			}
		}
	}
}

// current returns the letter on a subject, which is nil if it cannot be read, and its
// sequence, which is 0 if there is none.
func (s *Store) current(ctx context.Context, subject string) (*envelope.Record, uint64, error) {
	stored, err := s.stream.GetLastMsg(ctx, subject, recordstream.FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	r, _ := envelope.Decode(envelope.Letter, stored.Data)
	return r, stored.Sequence, nil
}
