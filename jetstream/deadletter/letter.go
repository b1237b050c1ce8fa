package deadletter

import (
	"time"

	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/msg"
)

// Letter is a message that a consumer gave up on.
type Letter struct {
	// ID identifies the letter in its queue. Later letters have higher IDs.
	ID uint64
	// Stored is when the queue stored the letter.
	Stored time.Time

	// Subject, Header and Data are those of the original message, byte for byte.
	Subject string
	Header  msg.Header
	Data    []byte

	// Stream, Domain and StreamSeq identify the original message. Published is when its stream
	// stored it.
	Stream, Domain string
	StreamSeq      uint64
	Published      time.Time
	// Consumer is the consumer that failed.
	Consumer string

	// Attempts counts the attempts since the last replay, and Replays the replays.
	Attempts, Replays int
	// FirstFailed and LastFailed are when the first and the last of those attempts failed.
	// FirstFailed is zero if it was not known.
	FirstFailed, LastFailed time.Time
	// Error is the start of the last error's text. It may hold line breaks and control characters.
	Error string
	// History has the most recent failures, oldest first, including the final one. The worker's
	// Config.History sets how many are kept.
	History []Attempt
}

// entry is a letter as it is stored. The header and data of a large one are loaded on demand.
type entry struct {
	id     uint64
	stored time.Time
	record *envelope.Record
}

func (e *entry) letter() *Letter {
	r, o := e.record, &e.record.Origin
	var history []Attempt
	for _, a := range r.Failures() {
		history = append(history, Attempt(a))
	}
	return &Letter{
		ID: e.id, Stored: e.stored, Subject: r.Subject, Header: r.Header, Data: r.Data,
		Stream: o.Stream, Domain: o.Domain, StreamSeq: o.Sequence, Published: o.Time, Consumer: o.Consumer,
		Attempts: r.Attempts, Replays: r.Replays, FirstFailed: r.FirstFailed, LastFailed: r.LastFailed, Error: r.Error,
		History: history,
	}
}
