package retrystore

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// ErrMoved reports a retry that has run, or has been stored anew, since it was found.
var ErrMoved = errors.New("reprise: the retry is no longer where it was")

// The server reads a schedule, and then stores its copy whatever has become of the schedule meanwhile. So a
// retry is left alone from releaseMargin before its time, and earlier by some times what the last removal took.
const releaseMargin, removalMargins = 500 * time.Millisecond, 4

// HasTimeLeft reports whether neither the server nor a worker can be about to take a retry up.
func (s *Store) HasTimeLeft(w *Waiting) bool {
	return w.Holder != InQueue && w.RunsAt.Sub(s.Now()) > releaseMargin+removalMargins*time.Duration(s.removalTime.Load())
}

// IsStranded reports whether the server, as last read, had failed to release a schedule.
func (s *Store) IsStranded(w *Waiting) bool {
	before := cutoff(s.Info())
	return w.Holder == InSchedule && w.RunsAt.Before(before) && w.Stored.Before(before)
}

// BringForward makes a retry that is in a schedule or on a shelf due, or fails with [ErrMoved].
// The owner of a shelf needs a [Notice] of it.
func (s *Store) BringForward(ctx context.Context, w *Waiting) error {
	defer s.stream.NoteRemoval()
	record, o := *w.Record, replacing()
	if record.Due = (time.Time{}); w.Holder == InSchedule {
		o = jetstream.PublishOptions{Schedule: &jetstream.Schedule{Target: s.names.Due(), At: s.Now()}}
	}
	err := s.stream.Replace(ctx, w.Sequence, w.subject, envelope.Reencode(envelope.Retry, &record), &o)
	if errors.Is(err, jetstream.ErrWrongLastSeq) {
		return ErrMoved
	}
	return err
}

// Remove removes a retry without its parts, or fails with [ErrMoved]. It spares a later one of the same message.
func (s *Store) Remove(ctx context.Context, w *Waiting) error {
	defer s.stream.NoteRemoval()
	began := time.Now()
	err := s.stream.DeleteMsg(ctx, w.Sequence)
	if err == nil {
		s.removalTime.Store(int64(time.Since(began)))
	} else if errors.Is(err, jetstream.ErrMsgNotFound) {
		return ErrMoved
	}
	return err
}

// RemoveContent removes the parts of a retry that has been removed, and that no worker has taken up.
func (s *Store) RemoveContent(ctx context.Context, w *Waiting) {
	if w.Parts != nil {
		_ = s.stream.RemoveSet(ctx, s.partsOf(w)) // The sweeper finds what this leaves.
	}
}
