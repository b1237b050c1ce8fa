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

// Holder says where in the retry stream a retry waits.
type Holder uint8

const (
	// InSchedule means a parked retry, which the server releases at its due time.
	InSchedule Holder = iota + 1
	// OnShelf means a retry on a shelf, which the shelf's owner reads back.
	OnShelf
	// InQueue means a retry on the due subject, which the due consumer delivers.
	InQueue
)

// Waiting is a retry as [Store.Scan] finds it. The header and data of a large retry are empty until
// [Store.LoadContent] is called.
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

// Scan yields the retries with sequences from first to last, where 0 means no bound. It stops at
// the end of the stream as of the last Refresh. After the error for an unreadable retry it goes on.
// Any other error ends it.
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

// addNote updates a due retry from its note, which has the attempts that were NAKed after the retry
// was stored. noted returns the subjects of the notes.
func (s *Store) addNote(ctx context.Context, w *Waiting, noted func() (map[string]uint64, error)) error {
	subject := s.names.Note(true, envelope.Origin{Sequence: w.Sequence, Time: w.Stored})
	if subjects, err := noted(); subjects[subject] == 0 {
		return err
	}
	note, err := s.lastRecord(ctx, subject)
	if note != nil {
		w.TakeFailures(note)
		w.Attempts = note.Attempts
	} else if !envelope.IsUnreadable(err) {
		return err
	}
	return nil
}

// readWaiting decodes a stored message. It returns nil, nil if the message is not a retry.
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

// dueTime returns the due time of a parked retry. It reports false for any other message.
func (s *Store) dueTime(stored *jetstream.StoredMsg) (time.Time, bool) {
	if !s.names.IsSchedule(stored.Subject) {
		return time.Time{}, false
	}
	due, err := time.Parse(time.RFC3339Nano, strings.TrimPrefix(stored.Header.Get("Nats-Schedule"), "@at "))
	return due, err == nil
}

// LoadContent fills in the Header and Data of a large retry. It fails with jetstream.ErrMsgNotFound
// if the retry has been removed since the scan found it.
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
