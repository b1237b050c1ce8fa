package envelope

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/msg"
)

// Format names one of the two stored forms.
type Format string

// The stored forms.
const (
	Retry  Format = "reprise.retry"
	Letter Format = "reprise.letter"
)

const version = 1

var (
	// ErrUnknownVersion reports a record that was written by a later release. The caller must leave
	// the record stored.
	ErrUnknownVersion = errors.New("reprise: unknown version of a stored format")
	// ErrDamaged reports a stored message that is not a valid record, or a record whose parts are
	// missing.
	ErrDamaged = errors.New("reprise: damaged stored message")
)

// IsUnreadable reports whether err concerns only one record, so that a scan can go on to the next.
func IsUnreadable(err error) bool {
	return errors.Is(err, ErrUnknownVersion) || errors.Is(err, ErrDamaged)
}

// versionTag holds the two fields that the head has in every version of the format.
type versionTag struct {
	Format  Format `json:"format"`
	Version int64  `json:"version"`
}

// head is the line of JSON that starts a record. The subject, header and data follow it as raw
// bytes, because they need not be UTF-8.
type head struct {
	versionTag
	Stream       string          `json:"stream"`
	Consumer     string          `json:"consumer"`
	Domain       string          `json:"domain,omitempty"`
	Sequence     uint64          `json:"sequence"`
	Stored       int64           `json:"stored_ns"`
	Attempts     int             `json:"attempts"`
	Replays      int             `json:"generation"`
	Replayed     int64           `json:"replayed_ns"`
	FirstFailed  int64           `json:"first_failed_ns"`
	LastFailed   int64           `json:"last_failed_ns"`
	Error        string          `json:"error"`
	Snoozes      int             `json:"snoozes,omitempty"`
	Due          int64           `json:"due_ns,omitempty"`
	SnoozeReason string          `json:"snooze_reason,omitempty"`
	Key          string          `json:"key,omitempty"`
	History      []storedAttempt `json:"history,omitempty"`
	SubjectSize  uint32          `json:"subject_size"`
	HeaderSize   uint32          `json:"header_size"`
	DataSize     uint32          `json:"data_size"`
	Parts        *Parts          `json:"parts,omitempty"`
}

// Encode returns the record as the payload of one message, whatever its size.
func Encode(f Format, r *Record) []byte {
	return slices.Concat(encodeHead(f, r, nil, MaxErrorText), []byte(r.Header.String()), r.Data)
}

// Reencode encodes a record that came from [Decode] and whose history or due time has changed. A
// record that is in parts goes on referring to the same parts.
func Reencode(f Format, r *Record) []byte {
	if r.Parts == nil {
		return Encode(f, r)
	}
	return encodeHead(f, r, r.Parts, MaxErrorText)
}

// EncodeHead returns the payload of a record whose header and data are in the parts p. It shortens
// the error text and the history until the payload fits in size bytes. With a very long subject the
// payload can still be larger.
func EncodeHead(f Format, r *Record, p *Parts, size int) []byte {
	for text := MaxErrorText; ; text /= 2 {
		if payload := encodeHead(f, r, p, text); len(payload) <= size || text == 0 {
			return payload
		}
	}
}

// encodeHead returns the line of JSON and the subject.
func encodeHead(f Format, r *Record, p *Parts, errorText int) []byte {
	headerSize, dataSize := uint32(len(r.Header.String())), uint32(len(r.Data))
	if p != nil {
		headerSize, dataSize = p.headerSize, p.dataSize
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(&head{ // Strings and integers always encode.
		versionTag: versionTag{f, version},
		Stream:     r.Origin.Stream, Consumer: r.Origin.Consumer, Domain: r.Origin.Domain,
		Sequence: r.Origin.Sequence, Stored: unixNano(r.Origin.Time),
		Attempts: max(r.Attempts, 0), Replays: max(r.Replays, 0), Replayed: unixNano(r.Replayed),
		FirstFailed: unixNano(r.FirstFailed), LastFailed: unixNano(r.LastFailed),
		Error: boundText(r.Error, errorText), Snoozes: max(r.Snoozes, 0), Due: unixNano(r.Due),
		SnoozeReason: boundText(r.SnoozeReason, min(errorText, longestPastError)), Key: r.Key,
		History:     encodeHistory(r, errorText*MaxHistory/MaxErrorText),
		SubjectSize: uint32(len(r.Subject)), HeaderSize: headerSize, DataSize: dataSize,
		Parts: p,
	})
	line.WriteString(r.Subject)
	return line.Bytes()
}

// Decode parses the payload of a record's main message. The record's Data points into payload. If
// the record is in parts, its Header and Data stay empty until [Record.Join] is called.
func Decode(f Format, payload []byte) (*Record, error) {
	line, rest, found := bytes.Cut(payload, []byte("\n"))
	var h head
	var err error
	if !h.readQuickly(line) {
		// Unmarshal skips a field of an unexpected type and goes on, so it finds the format and
		// version even in the head of a later version.
		h = head{}
		err = json.Unmarshal(line, &h)
	}
	if !found || h.Format != f || err != nil && json.Unmarshal(line, &h.versionTag) != nil {
		return nil, fmt.Errorf("%w: it does not start with a line of JSON of the format %s", ErrDamaged, f)
	}
	if h.Version != version {
		return nil, fmt.Errorf("%w: %s has version %d, and this release reads %d", ErrUnknownVersion, f, h.Version, version)
	}
	if err := errors.Join(err, h.check(len(rest))); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	r := &Record{
		Subject:  string(rest[:h.SubjectSize]),
		Origin:   Origin{Stream: h.Stream, Consumer: h.Consumer, Domain: h.Domain, Sequence: h.Sequence, Time: fromUnixNano(h.Stored)},
		Attempts: h.Attempts, Replays: h.Replays, Replayed: fromUnixNano(h.Replayed),
		FirstFailed: fromUnixNano(h.FirstFailed), LastFailed: fromUnixNano(h.LastFailed),
		Error: boundText(h.Error, MaxErrorText), Snoozes: h.Snoozes, Due: fromUnixNano(h.Due), Parts: h.Parts,
		SnoozeReason: h.SnoozeReason, Key: h.Key,
	}
	r.History = decodeHistory(h.History, r.Error)
	if r.Parts == nil {
		r.setContent(rest[h.SubjectSize:], h.HeaderSize)
	} else {
		r.Parts.headerSize, r.Parts.dataSize = h.HeaderSize, h.DataSize
	}
	return r, nil
}

// check validates the sizes, the counts, and each field that becomes a token of a subject.
// following is the number of bytes after the line of JSON.
func (h *head) check(following int) error {
	size := uint64(h.SubjectSize)
	if h.Parts == nil {
		size += uint64(h.HeaderSize) + uint64(h.DataSize)
	} else if err := wire.CheckName("part set", h.Parts.Set); err != nil {
		return err
	}
	switch {
	case size != uint64(following):
		return fmt.Errorf("%d bytes follow its first line, which announces %d", following, size)
	case h.Attempts < 0 || h.Replays < 0 || h.Snoozes < 0:
		return errors.New("a count is negative")
	}
	return errors.Join(wire.CheckName("stream", h.Stream), wire.CheckName("consumer", h.Consumer))
}

func (r *Record) setContent(content []byte, headerSize uint32) {
	r.Header, r.Data = msg.ParseHeader(string(content[:headerSize])), content[headerSize:]
}
