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
	// Parked has failed, and waits for its delay.
	Parked State = "parked"
	// Snoozed waits for the time that its handler has asked for, or for a worker with a route for it.
	Snoozed State = "snoozed"
	// Delayed has not run yet, and waits for its NotBefore.
	Delayed State = "delayed"
	// SetAside is due, and waits for its key. It stays so while it is handled.
	SetAside State = "set-aside"
	// Ready is due, and waits for a worker. It stays so while it is handled, and if it is then NAKed.
	Ready State = "ready"
)

// Attempt is one call of a handler that has failed.
type Attempt = deadletter.Attempt

// Retry is a message that waits in the retry stream.
type Retry struct {
	// ID names the retry in its queue. It gets a higher one whenever it is stored anew: when it
	// falls due, is brought forward or fails again. StreamSeq stays the same.
	ID    uint64
	State State
	// Stored is when the queue stored it. Due is the time before which it does not run, or Stored if it has none.
	Stored, Due time.Time

	// Subject, Header and Data are those of the original, byte for byte.
	Subject string
	Header  msg.Header
	Data    []byte

	// Stream, Domain and StreamSeq are the original's place, and Published is when it got there.
	Stream, Domain string
	StreamSeq      uint64
	Published      time.Time
	Consumer       string
	// Key names its key as [HeldKey.Key] does. It is empty if a worker without a Key has
	// stored the retry, and for a replay that has not run yet.
	Key string

	// Attempts counts those that have failed since the last replay, and Snoozes the other calls.
	Attempts, Snoozes, Replays int
	// FirstFailed and LastFailed span those attempts. They are zero where they are not known.
	FirstFailed, LastFailed time.Time
	// Error is the start of the last error's text, which may be a snooze's reason. It may
	// hold line breaks and control characters.
	Error string
	// History has the last failures, oldest first. How many is up to the worker's Config.History.
	History []Attempt
}

// found is a retry as a scan has met it.
type found struct {
	*retrystore.Waiting
	store *retrystore.Store
}

func (f found) state() State {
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

func (f found) errorText() string { return cmp.Or(f.SnoozeReason, f.Error) }

func (f found) key() string { return cmp.Or(f.Key, f.Place.Key) }

func (f found) retry() *Retry {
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
