package retrystore

import (
	"context"
	"strconv"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
)

// A NAK carries no data to the worker that gets the redelivery. So the failure history of a NAKed
// message is kept in a note: a record without the message's subject, header and data.

// Noted identifies the message that a note is about.
type Noted struct {
	// Due is true for a message from the retry stream. Origin then identifies that message in the
	// retry stream, not the original.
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

// Note returns the note of a message, or nil, nil if there is none.
func (s *Store) Note(ctx context.Context, of Noted) (note *envelope.Record, err error) {
	err = s.outage.guard(func() (err error) {
		note, err = s.lastRecord(ctx, s.names.Note(of.Due, of.Origin))
		return err
	})
	return note, err
}

// RemoveNote removes the note of a message that has left its consumer.
func (s *Store) RemoveNote(ctx context.Context, of Noted) error {
	return s.outage.guard(func() error { return s.removeSubject(ctx, s.names.Note(of.Due, of.Origin)) })
}

// RemoveStaleNotes removes the notes of the messages at or below the ack floor of c, which is the
// source consumer or the due consumer. If there are very many notes, it looks at only a thousand or
// so.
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
