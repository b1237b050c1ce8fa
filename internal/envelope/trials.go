package envelope

import (
	"context"
	"errors"
	"strconv"

	"github.com/reprise-go/reprise/jetstream"
)

// A trial is an attempt that is noted in the retry stream before it starts, and struck
// out when it ends. A note that stays tells a crash from a hand-back, which the
// server's delivery count does not. Its payload is the count of notes, in decimal.

// Trials returns the filter of the notes. They are no retries, so a count of the stream leaves them out.
func (r Retries) Trials() string { return r.prefix() + "trial.>" }

func (r Retries) trial(o Origin) string { return r.prefix() + "trial." + o.key() }

// OpenTrials returns how many trials of an original have begun and not ended. s is the retry stream.
func (r Retries) OpenTrials(ctx context.Context, s *jetstream.Stream, o Origin) (int, error) {
	note, err := s.GetLastMsg(ctx, r.trial(o), FromLeader)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(note.Data))
}

// BeginTrial notes the nth trial in a row.
func (r Retries) BeginTrial(ctx context.Context, s *jetstream.Stream, o Origin, n int) error {
	_, err := s.Client().Publish(ctx, r.trial(o), []byte(strconv.Itoa(n)), &jetstream.PublishOptions{ExpectStream: r.Name()})
	return err
}

// EndTrials strikes out the notes of an original.
func (r Retries) EndTrials(ctx context.Context, s *jetstream.Stream, o Origin) error {
	_, err := s.Purge(ctx, &jetstream.PurgeOptions{Subject: r.trial(o)})
	return err
}
