// Package acking holds what sending an ack takes: its body on the wire, and the
// guard that lets one final ack through. It does no I/O.
package acking

import (
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/reprise-go/reprise/ack"
)

// AppendDelayedNak appends the body of a NAK with a delay. The delay goes out as
// it is, even at zero or below: the server adds a consumer's BackOff to it.
func AppendDelayedNak(dst []byte, delay time.Duration) []byte {
	dst = append(dst, `-NAK {"delay": `...)
	dst = strconv.AppendInt(dst, int64(delay), 10)
	return append(dst, '}')
}

// AppendTerm appends the body of a TERM. The reason, which may be empty, becomes
// one line of valid UTF-8 of at most 1024 bytes.
func AppendTerm(dst []byte, reason string) []byte {
	const maxReason = 1024

	dst = append(dst, ack.Term.String()...)
	if reason == "" {
		return dst
	}
	dst = append(dst, ' ')
	limit := len(dst) + maxReason
	for _, r := range reason {
		if unicode.IsControl(r) {
			r = ' '
		}
		if len(dst)+utf8.RuneLen(r) > limit {
			break
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst
}
