package retrystore

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// Workers with keys keep some state in memory: when each message on a shelf is due, which keys are
// paused, and the keys' breakers. So after an operator has changed what is stored, the operator
// also stores a notice. Workers poll for notices.

const (
	// NoticePoll is the longest time between two polls for notices by a worker.
	NoticePoll = 250 * time.Millisecond
	// NoticeLife is the TTL of a notice. It is longer than the lease on a shelf, so a worker that
	// misses a notice has also lost its shelves.
	NoticeLife = time.Minute
	// MaxNoticed is the most retries that one notice names. A notice of that size still crosses any
	// leaf node.
	MaxNoticed = 400
)

// Notice tells workers of a change.
type Notice struct {
	Sequence uint64 `json:"-"`
	// Changed has the original's sequence of each message on a shelf that has been brought forward or removed.
	Changed []uint64 `json:"changed,omitempty"`
	// Removed has the retry stream's sequences of messages that were removed. Each worker in
	// AskedOf must answer which of them it has already started.
	Removed []uint64 `json:"removed,omitempty"`
	AskedOf []string `json:"asked_of,omitempty"`
	// Pauses says that a key has been paused or resumed.
	Pauses bool `json:"pauses,omitempty"`
	// CloseBreaker is the envelope.KeyLabel of a key whose breaker is to close.
	CloseBreaker string `json:"close_breaker,omitempty"`
}

type answer struct {
	Started []uint64 `json:"started"`
}

// Notify stores a notice, and sets its Sequence. It retries through a leader election, because the
// change has already been made and workers must hear of it.
func (s *Store) Notify(ctx context.Context, n *Notice) error {
	payload, _ := json.Marshal(n) // Strings and integers always encode.
	stored, err := startup.Do(ctx, s.stream.Client(), func(ctx context.Context) (jetstream.PubAck, error) {
		return s.stream.Publish(ctx, s.names.Notices(), payload, &jetstream.PublishOptions{TTL: NoticeLife}, true)
	})
	n.Sequence = stored.Sequence
	return err
}

// NextNotice returns the first notice after a sequence, or nil if there is none. A notice that
// cannot be decoded is returned with only its Sequence.
func (s *Store) NextNotice(ctx context.Context, after uint64) (*Notice, error) {
	// Look at the last notice first: the server finds that without a search, and usually nothing is
	// new.
	stored, err := s.stream.GetLastMsg(ctx, s.names.Notices(), recordstream.FromLeader)
	if err == nil && stored.Sequence > after {
		stored, err = s.stream.GetNextMsg(ctx, s.names.Notices(), after+1, recordstream.FromLeader)
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && stored.Sequence <= after {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	n := &Notice{Sequence: stored.Sequence}
	_ = json.Unmarshal(stored.Data, n) // A later release may mean something else by a field.
	return n, nil
}

// Answer stores a worker's answer to a notice: which of the removed messages it has already
// started.
func (s *Store) Answer(ctx context.Context, n *Notice, worker string, started []uint64) error {
	payload, _ := json.Marshal(answer{started}) // Integers always encode.
	_, err := s.stream.Publish(ctx, s.names.Answer(n.Sequence, worker), payload, &jetstream.PublishOptions{TTL: NoticeLife}, true)
	return err
}

// AwaitAnswer returns what a worker has answered to a notice. It waits until ctx ends.
func (s *Store) AwaitAnswer(ctx context.Context, n *Notice, worker string) (started []uint64, _ error) {
	const between = 10 * time.Millisecond
	for {
		stored, err := s.stream.GetLastMsg(ctx, s.names.Answer(n.Sequence, worker), recordstream.FromLeader)
		if err == nil {
			var a answer
			err = json.Unmarshal(stored.Data, &a)
			return a.Started, err
		}
		if !errors.Is(err, jetstream.ErrMsgNotFound) && !jetstream.IsTransient(err) || wait.Sleep(ctx, between) != nil {
			return nil, err
		}
	}
}

// OwnerOf returns the worker whose lease on a shelf holds, or "".
func (s *Store) OwnerOf(ctx context.Context, shelf string) (string, error) {
	last, stored, err := (&Claim{store: s, shelf: shelf}).read(ctx)
	if stored == nil || s.Now().Sub(stored.Time) > last.Lease {
		return "", err
	}
	return last.Owner, nil
}
