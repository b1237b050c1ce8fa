// Package envelope encodes and decodes records, the stored form of retries and dead letters. It
// also builds the names and subjects of the streams that hold them. It does no I/O.
// docs/stored-formats.md is the specification, and a format that has been released never changes.
//
// The "original" is the message that a record was made from. Its header is stored inside the
// record's payload, so that no server acts on the header or strips it.
package envelope

import (
	"cmp"
	"strings"
	"time"

	"github.com/reprise-go/reprise/msg"
)

// MaxErrorText is the most bytes of an error that are stored.
const MaxErrorText = 4096

// Origin identifies an original message and the consumer that failed on it.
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
	// Snoozes counts the handler calls that ended in a snooze. They do not count as attempts.
	Snoozes int
	// SnoozeReason is empty unless the last handler call ended in a snooze.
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

// Metadata returns the metadata that a handler sees for a retry, given that of the due message
// which carried it. The result names the original message, and its delivery count includes the
// attempts that have already failed.
func (r *Record) Metadata(due msg.Metadata) msg.Metadata {
	o := r.Origin
	due.Stream, due.Consumer, due.Domain, due.StreamSeq, due.Timestamp = o.Stream, o.Consumer, o.Domain, o.Sequence, o.Time
	due.NumDelivered += uint64(max(r.Attempts, 0))
	return due
}

// Size returns the size of the original's header and data.
func (r *Record) Size() int { return len(r.Header.String()) + len(r.Data) }

// Follows reports whether r is a later state of the message than earlier, going by the counts of
// replays, attempts and snoozes. A nil earlier stands for the original message.
func (r *Record) Follows(earlier *Record) bool {
	return earlier == nil || cmp.Or(r.Replays-earlier.Replays, r.Attempts-earlier.Attempts, r.Snoozes-earlier.Snoozes) > 0
}

// Born returns the time from which the message's age counts: its last replay, or else the time when
// the original was stored.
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
