package retrystore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
)

// Pause stores a pause of a key, given as its envelope.KeyLabel. The caller must also send a
// [Notice].
func (s *Store) Pause(ctx context.Context, label string) error {
	const mostPaused, longestToken = 1000, 80
	most, token := min(mostPaused, s.stream.SubjectsInReply(s.names.Pause(""), longestToken)), envelope.TokenOfLabel(label)
	paused, err := s.PausedKeys(ctx)
	if err != nil || paused[token] {
		return err
	}
	if len(paused) >= most {
		return fmt.Errorf("%w: %d keys are paused already, which is the most; pause the consumer instead", jetstream.ErrInvalidConfig, len(paused))
	}
	_, err = s.stream.Publish(ctx, s.names.Pause(token), []byte(label), new(replacing()), true)
	return err
}

// Resume ends the pause of a key, and reports whether there was one.
func (s *Store) Resume(ctx context.Context, label string) (bool, error) {
	purged, err := s.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: s.names.Pause(envelope.TokenOfLabel(label))})
	return purged > 0, err
}

// PausedKeys returns the envelope.KeyToken of each key that is paused.
func (s *Store) PausedKeys(ctx context.Context) (map[string]bool, error) {
	_, subjects, err := s.stream.Subjects(ctx, s.names.Pause("*"), false)
	if err != nil {
		return nil, err
	}
	paused := make(map[string]bool)
	for subject := range subjects {
		paused[strings.TrimPrefix(subject, s.names.Pause(""))] = true
	}
	return paused, nil
}

// LabelOf returns the envelope.KeyLabel for a key's token. If paused is set, it reads the label
// from the key's pause. Otherwise it reads it from the shelved message at p, unless p is zero. If
// it finds no label, it returns the token.
func (s *Store) LabelOf(ctx context.Context, token string, paused bool, p envelope.Place) (string, error) {
	switch {
	case !strings.HasPrefix(token, "~"):
	case paused:
		stored, err := s.stream.GetLastMsg(ctx, s.names.Pause(token), recordstream.FromLeader)
		if err == nil {
			return string(stored.Data), nil
		} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
			return "", err
		}
	case p != envelope.Place{}:
		r, err := s.lastRecord(ctx, s.names.Aside(p))
		if r != nil && r.Key != "" && envelope.TokenOfLabel(r.Key) == token {
			return r.Key, nil
		} else if err != nil && !envelope.IsUnreadable(err) {
			return "", err
		}
	}
	return token, nil
}
