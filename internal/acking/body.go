package acking

import (
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
)

// Ack is an ack on its way out. Its body is built when it is sent.
type Ack struct {
	kind ack.Kind
	// due is when a delayed NAK's message is to come back, and 0 for any other ack.
	due clock.Instant
	// offset is added to a NAK's delay, to make up for the consumer's BackOff.
	offset time.Duration
	reason string
	// confirmID is the id of the request that waits for the server's confirmation, or 0 if nobody waits.
	confirmID uint64
}

// Kind returns the kind of the ack.
func (a *Ack) Kind() ack.Kind { return a.kind }

// Awaited reports whether someone waits for the server to confirm the ack.
func (a *Ack) Awaited() bool { return a.confirmID != 0 }

// frame is an ack with the subject that it is published to.
type frame struct {
	subject string
	Ack
}

// appendBody appends the ack's body as of the instant now. A delayed NAK carries what remains of its
// delay, and becomes a plain NAK if nothing remains. With the offset added, the delay that is sent can
// be zero or negative, since the server adds the consumer's BackOff to it.
func (a *Ack) appendBody(dst []byte, now clock.Instant) []byte {
	dst = append(dst, a.kind.String()...)
	switch {
	case a.due > now:
		delay := ack.MaxDelay
		if a.due != clock.Never {
			delay = a.due.Sub(now)
		}
		dst = strconv.AppendInt(append(dst, ` {"delay": `...), int64(clock.Sum(delay, a.offset)), 10)
		return append(dst, '}')
	case a.reason != "":
		return appendReason(append(dst, ' '), a.reason)
	}
	return dst
}

// appendReason appends a TERM's reason as one line of valid UTF-8, cut to 1024 bytes.
func appendReason(dst []byte, reason string) []byte {
	const maxReason = 1024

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
