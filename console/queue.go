package console

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/msg"
)

// queue is the dead letters of a stream, or the retries of a consumer. Pages treat the two alike.
type queue interface {
	// name returns the name of the stream that holds the messages, or "" if that stream is known
	// not to exist.
	name() string
	list(ctx context.Context, f filter, ids idRange) iter.Seq2[*message, error]
	get(ctx context.Context, id uint64) (*message, error)
	summarize(ctx context.Context, f filter, ids idRange) ([]cause, error)
	// apply carries out a change's action on the matching messages, and calls done for each.
	apply(ctx context.Context, o *changeSpec, f filter, ids idRange, done func(id uint64)) error
}

// idRange includes both ends.
type idRange struct{ first, last uint64 }

// message is a retry or a dead letter.
type message struct {
	ID, StreamSeq            uint64
	Subject, Consumer, Error string
	Published, Stored        time.Time
	FirstFailed, LastFailed  time.Time
	Attempts, Replays        int
	History                  []deadletter.Attempt
	Header                   msg.Header
	Data                     []byte

	// Only a retry has these.
	State   retries.State
	Due     time.Time
	Key     string
	Snoozes int
}

// cause is a group of messages whose errors have the same cause.
type cause struct {
	Cause       string
	Count       int
	First, Last time.Time
	Consumers   []string
	SampleID    uint64
}

func (c *console) openQueue(ctx context.Context, p place) (queue, error) {
	if p.HasLetters() {
		return c.openLetters(ctx, p.Stream)
	}
	return c.openRetries(ctx, p)
}

// queueEnd is where a queue ended at one moment. What is stored later has a higher ID.
type queueEnd struct {
	LastID uint64
	// Created distinguishes the queue from one that was deleted and created again, which would
	// repeat its IDs.
	Created int64
}

// queueState is a queue's end, and how many messages had been removed from its stream by then.
type queueState struct {
	queueEnd
	removed uint64
}

// onlyGrewSince reports whether every message that the queue held in an earlier state is still
// there.
func (s queueState) onlyGrewSince(earlier queueState) bool {
	return s.Created == earlier.Created && s.removed == earlier.removed && s.LastID >= earlier.LastID
}

// stateOf reads a queue's state. It returns the zero value if the queue's stream does not exist.
func (c *console) stateOf(ctx context.Context, q queue) (queueState, error) {
	ctx, cancel := c.withRequestTimeout(ctx)
	defer cancel()
	if q.name() == "" {
		return queueState{}, nil
	}
	stream, err := c.js.Stream(ctx, q.name())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return queueState{}, nil
	} else if err != nil {
		return queueState{}, err
	}
	info := stream.CachedInfo()
	return queueState{queueEnd{info.State.LastSeq, info.Created.UnixNano()}, info.State.LastSeq - info.State.Msgs}, nil
}

// within returns the last ID that a filter lets through.
func (e queueEnd) within(f filter) uint64 {
	if f.UpTo == 0 {
		return e.LastID
	}
	return min(e.LastID, f.UpTo)
}

// converted yields the items of a list as messages.
func converted[T any](list iter.Seq2[*T, error], convert func(*T) *message) iter.Seq2[*message, error] {
	return func(yield func(*message, error) bool) {
		for item, err := range list {
			var m *message
			if err == nil {
				m = convert(item)
			}
			if !yield(m, err) {
				return
			}
		}
	}
}
