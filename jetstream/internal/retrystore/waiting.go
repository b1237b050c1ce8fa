package retrystore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// Holder is what keeps a retry until it runs.
type Holder uint8

const (
	// InSchedule is a retry that the server releases at its time.
	InSchedule Holder = iota + 1
	// OnShelf is one that the owner of its shelf reads back.
	OnShelf
	// InQueue is one that is due, for the retry stream's consumer to deliver.
	InQueue
)

// Waiting is a retry as an operator finds it. The content of a large one is not loaded.
type Waiting struct {
	*envelope.Record
	Sequence uint64
	Holder   Holder
	// Stored is when the retry stream stored it. RunsAt is its due time, or Stored if it has none.
	Stored, RunsAt time.Time
	// Place is zero unless it is on a shelf.
	Place envelope.Place

	subject string
}

// Scan yields the retries with sequences from first to last, where 0 sets no bound, as far as the
// last Refresh has shown. The error of one that cannot be read does not end it, but any other does.
func (s *Store) Scan(ctx context.Context, first, last uint64) iter.Seq2[*Waiting, error] {
	return func(yield func(*Waiting, error) bool) {
		noted := sync.OnceValues(func() (map[string]uint64, error) {
			subjects, _, err := s.stream.SomeSubjects(ctx, s.names.Notes(true)+">")
			return subjects, err
		})
		for stored, err := range s.stream.Scan(ctx, s.Info(), &recordstream.Query{MinSeq: first, MaxSeq: last}) {
			var w *Waiting
			if err == nil {
				w, err = s.readWaiting(stored)
			}
			if w != nil && w.Holder == InQueue {
				err = s.addNote(ctx, w, noted)
			}
			if (w != nil || err != nil) && (!yield(w, err) || err != nil && !envelope.IsUnreadable(err)) {
				return
			}
		}
	}
}

// addNote tells a due retry of the attempts that have been NAKed since it was stored. noted returns the subjects of the notes.
func (s *Store) addNote(ctx context.Context, w *Waiting, noted func() (map[string]uint64, error)) error {
	subject := s.names.Note(true, envelope.Origin{Sequence: w.Sequence, Time: w.Stored})
	if subjects, err := noted(); subjects[subject] == 0 {
		return err
	}
	note, err := s.waiting(ctx, subject)
	if note != nil {
		w.TakeFailures(note)
		w.Attempts = note.Attempts
	} else if !envelope.IsUnreadable(err) {
		return err
	}
	return nil
}

// readWaiting returns nil, nil for a message that is no retry.
func (s *Store) readWaiting(stored *jetstream.StoredMsg) (w *Waiting, err error) {
	w = &Waiting{Sequence: stored.Sequence, Stored: stored.Time, RunsAt: stored.Time, subject: stored.Subject}
	var onShelf bool
	if due, scheduled := s.dueTime(stored); scheduled {
		w.Holder, w.RunsAt = InSchedule, due
	} else if stored.Subject == s.names.Due() {
		w.Holder = InQueue
	} else if w.Place, onShelf = s.names.PlaceOf(stored.Subject); onShelf {
		w.Holder = OnShelf
	} else {
		return nil, nil
	}
	if w.Record, err = envelope.Decode(envelope.Retry, stored.Data); err != nil {
		return nil, fmt.Errorf("retry %d: %w", stored.Sequence, err)
	}
	if onShelf && !w.Due.IsZero() {
		w.RunsAt = w.Due
	}
	return w, nil
}

// dueTime reports false for a message that is no parked retry.
func (s *Store) dueTime(stored *jetstream.StoredMsg) (time.Time, bool) {
	if !s.names.IsSchedule(stored.Subject) {
		return time.Time{}, false
	}
	due, err := time.Parse(time.RFC3339Nano, strings.TrimPrefix(stored.Header.Get("Nats-Schedule"), "@at "))
	return due, err == nil
}

// LoadContent fills in the Header and Data of a large retry. It fails with
// jetstream.ErrMsgNotFound if that has been removed since it was found.
func (s *Store) LoadContent(ctx context.Context, w *Waiting) error {
	if w.Parts == nil {
		return nil
	}
	err := s.stream.Load(ctx, w.Record, s.partsOf(w))
	if errors.Is(err, envelope.ErrDamaged) {
		if _, gone := s.stream.GetMsg(ctx, w.Sequence, recordstream.FromLeader); gone != nil {
			return gone
		}
		return fmt.Errorf("retry %d: %w", w.Sequence, err)
	}
	return err
}

func (s *Store) partsOf(w *Waiting) string {
	if w.Holder == OnShelf {
		return s.names.AsideSet(w.Place, w.Parts)
	}
	return s.names.Set(w.Origin, w.Parts)
}
