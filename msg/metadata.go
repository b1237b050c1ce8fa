package msg

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
)

// ErrNotJetStream reports a reply subject that is not the ack subject of a JetStream delivery.
var ErrNotJetStream = errors.New("msg: the reply subject is not a JetStream ack subject")

// Metadata says where a JetStream delivery comes from. Domain is empty unless
// the server has one and puts it in its ack subjects.
//
// NumDelivered starts at 1. NumPending is the server's running count of messages
// that the consumer has still to deliver after this one; it can drift, so 0 does
// not prove that the work is done. Timestamp is when the stream stored the message.
type Metadata struct {
	Stream, Consumer, Domain                         string
	StreamSeq, ConsumerSeq, NumDelivered, NumPending uint64
	Timestamp                                        time.Time
}

// ParseMetadata reads the reply subject of a JetStream delivery, which has 9
// tokens, or 11 and more. It allocates nothing.
func ParseMetadata(reply string) (Metadata, error) {
	const short, long = 9, 11

	rest, ok := strings.CutPrefix(reply, "$JS.ACK.")
	tokens := strings.Count(rest, ".") + 3
	if !ok || tokens != short && tokens < long {
		return Metadata{}, ErrNotJetStream
	}
	var m Metadata
	if tokens >= long {
		if m.Domain, rest = cutToken(rest); m.Domain == "_" {
			m.Domain = ""
		}
		_, rest = cutToken(rest) // The account's hash.
	}
	m.Stream, rest = cutToken(rest)
	m.Consumer, rest = cutToken(rest)

	var numbers [5]uint64
	for i := range numbers {
		if numbers[i], rest, ok = cutNumber(rest); !ok {
			return Metadata{}, ErrNotJetStream
		}
	}
	stored := numbers[3]
	if m.Stream == "" || m.Consumer == "" || stored > math.MaxInt64 {
		return Metadata{}, ErrNotJetStream
	}
	m.NumDelivered, m.StreamSeq, m.ConsumerSeq, m.NumPending = numbers[0], numbers[1], numbers[2], numbers[4]
	m.Timestamp = time.Unix(0, int64(stored))
	return m, nil
}

// cutNumber reads a token of digits in one pass.
func cutNumber(s string) (n uint64, rest string, ok bool) {
	const safeDigits = 19
	for i := range min(len(s), safeDigits+1) {
		digit := s[i] - '0'
		if digit > 9 {
			return n, s[i+1:], i > 0 && s[i] == '.'
		}
		n = n*10 + uint64(digit)
	}
	if len(s) <= safeDigits {
		return n, "", s != ""
	}
	token, rest := cutToken(s)
	n, ok = wire.ParseUint(token)
	return n, rest, ok
}

// cutToken is strings.Cut for tokens so short that a plain loop is faster.
func cutToken(s string) (token, rest string) {
	for i := range len(s) {
		if s[i] == '.' {
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}
