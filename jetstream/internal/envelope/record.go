// Package envelope is the codec of a parked retry and of a dead letter, and
// the names of the streams that keep them. It does no I/O.
// docs/stored-formats.md is the specification:
// what is released there never changes.
//
// The original's header travels in the payload, where no server acts on it or strips it.
package envelope

import (
	"cmp"
	"strings"
	"time"

	"github.com/reprise-go/reprise/msg"
)

// MaxErrorText is the most bytes of an error that are stored.
const MaxErrorText = 4096

// Origin is the place of an original message, and the consumer that failed on it.
type Origin struct {
	Stream, Consumer, Domain string
	Sequence                 uint64
	// Time is when the stream stored the original.
	Time time.Time
}

// OriginOf returns the origin of a delivery.
func OriginOf(m msg.Metadata) Origin {
	return Origin{Stream: m.Stream, Consumer: m.Consumer, Domain: m.Domain, Sequence: m.StreamSeq, Time: m.Timestamp}
}

// Record is an original message with the history of its failures.
type Record struct {
	Subject string
	Header  msg.Header
	Data    []byte
	Origin  Origin

	// Attempts counts the attempts that have failed since the last replay.
	Attempts int
	// Replays counts the replays, and Replayed is the time of the last, or zero.
	Replays  int
	Replayed time.Time
	// FirstFailed and LastFailed are zero where they are not known.
	FirstFailed, LastFailed time.Time
	// Error is the text of the last failure. Encoding bounds it.
	Error string
	// Snoozes counts the calls that have ended in a snooze, which are no attempts.
	Snoozes int
	// SnoozeReason is empty unless the last call was such a one.
	SnoozeReason string
	// History has the last failures, oldest first. Encoding bounds it.
	History []Attempt
	// Key is the KeyLabel of the message's key, or empty if the worker has no keys.
	Key string
	// Due is the time, on the server's clock, before which a record on a shelf must not run, or zero.
	Due time.Time

	// Parts is set in a decoded record whose Header and Data are in messages of their own.
	Parts *Parts
}

// Content returns the original, as jetstream.Msg.With takes it.
func (r *Record) Content() *msg.Msg {
	return &msg.Msg{Subject: r.Subject, Header: r.Header, Data: r.Data}
}

// Metadata returns the metadata that a handler sees for a due message's delivery: the
// origin's, with the deliveries counted on from the attempts that have failed.
func (r *Record) Metadata(due msg.Metadata) msg.Metadata {
	o := r.Origin
	due.Stream, due.Consumer, due.Domain, due.StreamSeq, due.Timestamp = o.Stream, o.Consumer, o.Domain, o.Sequence, o.Time
	due.NumDelivered += uint64(max(r.Attempts, 0))
	return due
}

// Size returns the size of the original's header and data.
func (r *Record) Size() int { return len(r.Header.String()) + len(r.Data) }

// Follows reports whether r has more history than an earlier record, which is nil for the original.
func (r *Record) Follows(earlier *Record) bool {
	return earlier == nil || cmp.Or(r.Replays-earlier.Replays, r.Attempts-earlier.Attempts, r.Snoozes-earlier.Snoozes) > 0
}

// Born returns when the message's age began: at its last replay, or else when it was first stored.
func (r *Record) Born() time.Time {
	if r.Replayed.IsZero() {
		return r.Origin.Time
	}
	return r.Replayed
}

// boundText makes s valid UTF-8 of at most n bytes.
func boundText(s string, n int) string {
	return cut(strings.ToValidUTF8(cut(s, 2*n), "\uFFFD"), n)
}

func unixNano(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func fromUnixNano(ns int64) time.Time {
	if ns == 0 {
		return time.Time{}
	}
	return time.Unix(0, ns)
}
