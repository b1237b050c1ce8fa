package testkit

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"
)

// This file follows docs/stored-formats.md and shares no code with the library, so
// that the tests hold the library to that page.

// DueConsumer is the durable consumer of a retry stream.
const DueConsumer = "due"

// Retries names the retry stream of a consumer, and its subjects.
type Retries struct{ Stream, Consumer string }

// Name returns the name of the retry stream.
func (r Retries) Name() string {
	digest := sha256.Sum256([]byte(r.Stream + "." + r.Consumer))
	return fmt.Sprintf("REPRISE_RETRY_%s_%s_%x", cutName(r.Stream), cutName(r.Consumer), digest[:8])
}

// Subjects returns the filter of all its subjects.
func (r Retries) Subjects() string { return r.prefix() + ">" }

// Due returns the subject of the retries that are due.
func (r Retries) Due() string { return r.prefix() + "due" }

// Waiting returns the filter of the retries that wait.
func (r Retries) Waiting() string { return r.prefix() + "wait.>" }

func (r Retries) prefix() string { return "$REPRISE.RETRY." + r.Stream + "." + r.Consumer + "." }

func cutName(name string) string {
	end := min(len(name), 100)
	for end < len(name) && !utf8.RuneStart(name[end]) {
		end--
	}
	return name[:end]
}

// Record is a message that has no header, with its origin and its failed attempts.
type Record struct {
	Stream, Consumer string
	Sequence         uint64
	// Stored is when the original was stored, or zero if that is not known.
	Stored   time.Time
	Attempts int
	Subject  string
	Data     []byte
}

// Retry returns the record as a version 1 "reprise.retry".
func (r Record) Retry() []byte { return r.encode("reprise.retry") }

// Letter returns the record as a version 1 "reprise.letter".
func (r Record) Letter() []byte { return r.encode("reprise.letter") }

func (r Record) encode(format string) []byte {
	var stored int64
	if !r.Stored.IsZero() {
		stored = r.Stored.UnixNano()
	}
	head, _ := json.Marshal(map[string]any{ // Strings and integers always encode.
		"format": format, "version": 1, "stream": r.Stream, "consumer": r.Consumer,
		"sequence": r.Sequence, "stored_ns": stored, "attempts": r.Attempts, "generation": 0,
		"replayed_ns": 0, "first_failed_ns": 0, "last_failed_ns": 0, "error": "",
		"subject_size": len(r.Subject), "header_size": 0, "data_size": len(r.Data),
	})
	return fmt.Appendf(head, "\n%s%s", r.Subject, r.Data)
}
