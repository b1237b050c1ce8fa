package envelope

import (
	"bytes"
	"encoding/json"
	"math"
	"time"
)

// readQuickly is a fast path that parses a head in the exact form that this package writes. It is
// several times as fast as encoding/json, which would take half the time of listing records. For
// any other line, valid or not, it returns false and leaves h partly filled.
func (h *head) readQuickly(line []byte) bool {
	r := headReader{rest: line}
	for more := r.skip('{'); more; more = r.next('}') {
		switch string(r.key()) {
		case "format":
			h.Format = Format(r.text())
		case "version":
			h.Version = r.number(math.MaxInt64)
		case "stream":
			h.Stream = r.text()
		case "consumer":
			h.Consumer = r.text()
		case "domain":
			h.Domain = r.text()
		case "sequence":
			h.Sequence = uint64(r.number(math.MaxInt64))
		case "stored_ns":
			h.Stored = r.number(math.MaxInt64)
		case "attempts":
			h.Attempts = int(r.number(math.MaxInt))
		case "generation":
			h.Replays = int(r.number(math.MaxInt))
		case "replayed_ns":
			h.Replayed = r.number(math.MaxInt64)
		case "first_failed_ns":
			h.FirstFailed = r.number(math.MaxInt64)
		case "last_failed_ns":
			h.LastFailed = r.number(math.MaxInt64)
		case "error":
			h.Error = r.text()
		case "snoozes":
			h.Snoozes = int(r.number(math.MaxInt))
		case "due_ns":
			h.Due = r.number(math.MaxInt64)
		case "snooze_reason":
			h.SnoozeReason = r.text()
		case "key":
			h.Key = r.text()
		case "history":
			r.failed = r.failed || h.History != nil // encoding/json would merge the two.
			h.History = r.history()
		case "subject_size":
			h.SubjectSize = uint32(r.number(math.MaxUint32))
		case "header_size":
			h.HeaderSize = uint32(r.number(math.MaxUint32))
		case "data_size":
			h.DataSize = uint32(r.number(math.MaxUint32))
		default:
			return false
		}
	}
	return !r.failed && len(r.rest) == 0
}

func (r *headReader) history() (history []storedAttempt) {
	for more := r.skip('['); more; more = r.next(']') {
		var a storedAttempt
		for more := r.skip('{'); more; more = r.next('}') {
			switch string(r.key()) {
			case "attempt":
				a.N = int(r.number(math.MaxInt))
			case "failed_ns":
				a.Failed = r.number(math.MaxInt64)
			case "handler_ns":
				a.HandlerTime = time.Duration(r.number(math.MaxInt64))
			case "error":
				a.Error = new(r.text())
			case "worker":
				a.Worker = r.text()
			default:
				r.failed = true
			}
		}
		history = append(history, a)
	}
	return history
}

// headReader reads JSON that has no white space. Once failed is set, its methods return garbage.
type headReader struct {
	rest   []byte
	failed bool
}

// skip consumes the byte c, which must come next. It reports whether the reader has not failed.
func (r *headReader) skip(c byte) bool {
	if r.failed = r.failed || len(r.rest) == 0 || r.rest[0] != c; !r.failed {
		r.rest = r.rest[1:]
	}
	return !r.failed
}

// next consumes a comma or the closing bracket, and reports whether another element follows.
func (r *headReader) next(closing byte) bool {
	if len(r.rest) > 0 && r.rest[0] == closing {
		r.skip(closing)
		return false
	}
	return r.skip(',')
}

func (r *headReader) key() (key []byte) {
	r.skip('"')
	key, r.rest, _ = bytes.Cut(r.rest, []byte(`"`))
	r.skip(':')
	return key
}

// number reads an integer from 0 to most.
func (r *headReader) number(most uint64) int64 {
	const mostDigits = 19 // So many cannot overflow.
	var value uint64
	n := 0
	for ; n < len(r.rest) && '0' <= r.rest[n] && r.rest[n] <= '9'; n++ {
		value = value*10 + uint64(r.rest[n]-'0')
	}
	r.failed = r.failed || n == 0 || n > mostDigits || n > 1 && r.rest[0] == '0' || value > most
	r.rest = r.rest[n:]
	return int64(value)
}

// text reads a string. One that has escapes, or anything but printable ASCII, is decoded by
// encoding/json.
func (r *headReader) text() string {
	quoted, plain := r.rest, true
	for i := 1; i < len(quoted) && quoted[0] == '"'; i++ {
		switch c := quoted[i]; {
		case c == '"' && plain:
			r.rest = quoted[i+1:]
			return string(quoted[1:i])
		case c == '"':
			var text string
			r.rest, r.failed = quoted[i+1:], r.failed || json.Unmarshal(quoted[:i+1], &text) != nil
			return text
		case c == '\\':
			i++
			plain = false
		case c < ' ' || c > '~':
			plain = false
		}
	}
	r.failed = true
	return ""
}
