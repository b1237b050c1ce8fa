package retrystore

import (
	"context"
	"strconv"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// A NAK carries nothing to the next worker. So the history of a message that waits in a
// consumer is kept in a note: a record without the message's content.

// Noted names the message of a delivery.
type Noted struct {
	// Due says that it is from the retry stream. Origin is then its place there, and not the original's.
	Due    bool
	Origin envelope.Origin
}

// PutNote stores the history of a record in place of an earlier note.
func (s *Store) PutNote(ctx context.Context, of Noted, r *envelope.Record) error {
	subject := s.names.Note(of.Due, of.Origin)
	payload := envelope.EncodeHead(envelope.Retry, &envelope.Record{
		Origin: r.Origin, Attempts: r.Attempts, FirstFailed: r.FirstFailed, LastFailed: r.LastFailed, Error: r.Error, History: r.History,
	}, nil, s.stream.LargestPayload(subject))
	return s.write(ctx, len(payload), func() error {
		_, err := s.stream.Publish(ctx, subject, payload, new(replacing()), false)
		return err
	})
}

// Note returns nil, nil if a message has none.
func (s *Store) Note(ctx context.Context, of Noted) (note *envelope.Record, err error) {
	err = s.outage.guard(func() (err error) {
		note, err = s.waiting(ctx, s.names.Note(of.Due, of.Origin))
		return err
	})
	return note, err
}

// RemoveNote removes the note of a message that has left its consumer.
func (s *Store) RemoveNote(ctx context.Context, of Noted) error {
	return s.outage.guard(func() error { return s.removeSubject(ctx, s.names.Note(of.Due, of.Origin)) })
}

// RemoveStaleNotes removes the notes of the messages up to the ack floor of the source consumer,
// or of the stream's own. Of very many it looks at a thousand or so.
func (s *Store) RemoveStaleNotes(ctx context.Context, c *jetstream.Consumer) error {
	prefix := s.names.Notes(c.Stream() == s.Name())
	subjects, _, err := s.stream.SomeSubjects(ctx, prefix+">")
	if len(subjects) == 0 {
		return err
	}
	info, err := c.Info(ctx)
	if err != nil {
		return err
	}
	for subject := range subjects {
		digits, _, _ := strings.Cut(strings.TrimPrefix(subject, prefix), ".")
		if sequence, _ := strconv.ParseUint(digits, 10, 64); sequence <= info.AckFloor.Stream && err == nil {
			err = s.removeSubject(ctx, subject)
		}
	}
	return err
}

func (s *Store) removeSubject(ctx context.Context, subject string) error {
	_, err := s.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: subject})
	return err
}
