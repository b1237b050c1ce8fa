package retrystore

import (
	"context"
	"errors"
	"strconv"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// A crash marker is stored before a handler starts, and removed when the handler returns. A marker
// that stays shows that the process crashed. The server's delivery count cannot show this, since it
// also rises when a message is handed back. The payload is the number of consecutive markers, in
// decimal.

// Crashes returns how many consecutive attempts at a message have left their crash marker behind.
func (s *Store) Crashes(ctx context.Context, o envelope.Origin) (int, error) {
	marker, err := s.stream.GetLastMsg(ctx, s.names.Marker(o), recordstream.FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(marker.Data))
}

// Mark stores a crash marker, which is the nth in a row for the message.
func (s *Store) Mark(ctx context.Context, o envelope.Origin, n int) error {
	_, err := s.stream.Publish(ctx, s.names.Marker(o), []byte(strconv.Itoa(n)), new(jetstream.PublishOptions), true)
	return err
}

// Unmark removes the markers of an original.
func (s *Store) Unmark(ctx context.Context, o envelope.Origin) error {
	return s.removeSubject(ctx, s.names.Marker(o))
}
