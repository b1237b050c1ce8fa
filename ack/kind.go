// Package ack decides the answer to a JetStream delivery: the kinds of ack, the
// backoff policies, and the errors by which a handler steers its own retry. It does no I/O.
package ack

import (
	"math"
	"strconv"
	"time"
)

// Kind is a kind of acknowledgement.
type Kind uint8

const (
	// Ack says that the message is done.
	Ack Kind = iota + 1
	// Nak asks for the message again, at once or after a delay.
	Nak
	// Term gives the message up: it is not delivered again.
	Term
	// Progress renews the message's lease: the server's wait for an ack starts again. It is the only
	// kind that is not final.
	Progress
)

// Final reports whether k ends a delivery, as every kind but Progress does.
func (k Kind) Final() bool { return k != Progress }

// String returns the kind's body on the wire, such as "+ACK".
func (k Kind) String() string {
	switch k {
	case Ack:
		return "+ACK"
	case Nak:
		return "-NAK"
	case Term:
		return "+TERM"
	case Progress:
		return "+WPI"
	}
	return "Kind(" + strconv.Itoa(int(k)) + ")"
}

// MaxDelay is the longest delay that a NAK can carry: the most whole milliseconds
// in an int64 of nanoseconds, about 292 years. A server redelivers at once when
// it is sent a larger number.
const MaxDelay = math.MaxInt64 / time.Millisecond * time.Millisecond

// Clamp converts milliseconds to a duration, limited to the range from 0 to MaxDelay.
func Clamp(ms int64) time.Duration {
	return time.Duration(min(max(ms, 0), MaxDelay.Milliseconds())) * time.Millisecond
}

// Millis rounds d up to whole milliseconds, so that a retry is never early.
func Millis(d time.Duration) int64 {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}
