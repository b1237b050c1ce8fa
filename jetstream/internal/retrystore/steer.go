package retrystore

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// ErrMoved reports a retry that has run, or has been stored again, since a scan found it.
var ErrMoved = errors.New("reprise: the retry is no longer where it was")

// The server reads a schedule and then stores its copy, even if the schedule has been removed in
// between. So an operator must not change a retry just before its due time. The margin is
// releaseMargin plus removalMargins times the duration of the last removal.
const releaseMargin, removalMargins = 500 * time.Millisecond, 4

// HasTimeLeft reports whether a retry is far enough from its due time that neither the server nor a
// worker can be about to run it.
func (s *Store) HasTimeLeft(w *Waiting) bool {
	return w.Holder != InQueue && w.RunsAt.Sub(s.Now()) > releaseMargin+removalMargins*time.Duration(s.removalTime.Load())
}

// IsStranded reports whether a retry is an overdue schedule, going by the stream's info as last
// read.
func (s *Store) IsStranded(w *Waiting) bool {
	before := overdueCutoff(s.Info())
	return w.Holder == InSchedule && w.RunsAt.Before(before) && w.Stored.Before(before)
}

// BringForward makes a parked or shelved retry due now, or fails with [ErrMoved]. For a shelved
// retry, the caller must also send a [Notice].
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

// Remove deletes a retry but not its parts, or fails with [ErrMoved]. It deletes by sequence, so a
// later retry of the same message stays.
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

// RemoveContent removes the parts of a removed retry. Call it only if no worker has started the
// retry.
func (s *Store) RemoveContent(ctx context.Context, w *Waiting) {
	if w.Parts != nil {
		_ = s.stream.RemoveSet(ctx, s.partsOf(w)) // The sweeper finds what this leaves.
	}
}
