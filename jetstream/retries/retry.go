package retries

import (
	"cmp"
	"time"

	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/internal/retrystore"
	"github.com/reprise-go/reprise/msg"
)

// State says what a retry waits for.
type State string

const (
	// Parked is a message that has failed and waits for its retry delay to pass.
	Parked State = "parked"
	// Snoozed is a message that waits for the time that its handler asked for, or for a worker that
	// has a route for it.
	Snoozed State = "snoozed"
	// Delayed is a message that has not run yet and waits for its NotBefore time.
	Delayed State = "delayed"
	// SetAside is a message that is due, but whose key is held up. It keeps this state while it is
	// being handled.
	SetAside State = "set-aside"
	// Ready is a message that is due and waits for a worker. It keeps this state while it is being
	// handled, and also if the worker then NAKs it.
	Ready State = "ready"
)

// Attempt is one call of a handler that has failed.
type Attempt = deadletter.Attempt

// Retry is a message that waits in the retry stream.
type Retry struct {
	// ID identifies the retry in its queue. The retry gets a new, higher ID whenever it is stored
	// again: when it falls due, is brought forward or fails again. StreamSeq stays the same.
	ID    uint64
	State State
	// Stored is when the retry was stored under this ID. Due is the earliest time at which it runs,
	// and equals Stored if it has no due time.
	Stored, Due time.Time

	// Subject, Header and Data are those of the original message, byte for byte.
	Subject string
	Header  msg.Header
	Data    []byte

	// Stream, Domain and StreamSeq identify the original message. Published is when its stream
	// stored it.
	Stream, Domain string
	StreamSeq      uint64
	Published      time.Time
	Consumer       string
	// Key is the name of the message's key, as in [HeldKey.Key]. It is empty if the worker that
	// stored the retry has no Key function, and for a replay that has not run yet.
	Key string

	// Attempts counts the failed attempts since the last replay. Snoozes counts the handler calls
	// that ended in a snooze or found no route. Replays counts the replays from the dead-letter
	// queue.
	Attempts, Snoozes, Replays int
	// FirstFailed and LastFailed are when the first and the last of those attempts failed, or zero
	// if that is not known.
	FirstFailed, LastFailed time.Time
	// Error is the start of the last error's text, which may be a snooze's reason. It may
	// hold line breaks and control characters.
	Error string
	// History has the most recent failures, oldest first. The worker's Config.History sets how many
	// are kept.
	History []Attempt
}

// scanned is a retry that a scan has found, with the store that holds it.
type scanned struct {
	*retrystore.Waiting
	store *retrystore.Store
}

func (f scanned) state() State {
	switch {
	case f.Holder == retrystore.InQueue:
		return Ready
	case f.Holder == retrystore.OnShelf && (f.Due.IsZero() || f.Due.Before(f.store.Now())):
		return SetAside
	case f.SnoozeReason != "", f.Attempts == 0 && f.Snoozes > 0:
		return Snoozed
	case f.Attempts == 0:
		return Delayed
	}
	return Parked
}

func (f scanned) errorText() string { return cmp.Or(f.SnoozeReason, f.Error) }

func (f scanned) key() string { return cmp.Or(f.Key, f.Place.Key) }

func (f scanned) retry() *Retry {
	o := &f.Origin
	var history []Attempt
	for _, a := range f.Failures() {
		history = append(history, Attempt(a))
	}
	return &Retry{
		ID: f.Sequence, State: f.state(), Stored: f.Stored, Due: f.RunsAt, Subject: f.Subject, Header: f.Header, Data: f.Data,
		Stream: o.Stream, Domain: o.Domain, StreamSeq: o.Sequence, Published: o.Time, Consumer: o.Consumer, Key: f.key(),
		Attempts: f.Attempts, Snoozes: f.Snoozes, Replays: f.Replays, FirstFailed: f.FirstFailed, LastFailed: f.LastFailed,
		Error: f.errorText(), History: history,
	}
}
