package pull

import (
	"strconv"
	"time"
)

// Priority is a client's place in a consumer's priority group. The group's name
// has been checked, so it needs no escaping.
type Priority struct {
	Group                            string
	MinPending, MinAckPending, Level int
}

// Request is one pull to send.
type Request struct {
	// ID ends the pull's reply subject, on which its statuses come back.
	ID              uint64
	Batch, MaxBytes int
	Expiry          time.Duration
	Heartbeat       time.Duration
	NoWait          bool
	Priority        Priority
	PinID           string
}

// AppendJSON appends the body of the pull.
func (r *Request) AppendJSON(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, `{"batch":`...), int64(r.Batch), 10)
	dst = appendNumber(dst, `,"expires":`, int64(r.Expiry))
	dst = appendNumber(dst, `,"max_bytes":`, int64(r.MaxBytes))
	dst = appendNumber(dst, `,"idle_heartbeat":`, int64(r.Heartbeat))
	if r.NoWait {
		dst = append(dst, `,"no_wait":true`...)
	}
	if p := &r.Priority; p.Group != "" {
		dst = appendWord(dst, `,"group":"`, p.Group)
		dst = appendWord(dst, `,"id":"`, r.PinID)
		dst = appendNumber(dst, `,"min_pending":`, int64(p.MinPending))
		dst = appendNumber(dst, `,"min_ack_pending":`, int64(p.MinAckPending))
		dst = appendNumber(dst, `,"priority":`, int64(p.Level))
	}
	return append(dst, '}')
}

func appendNumber(dst []byte, key string, n int64) []byte {
	if n == 0 {
		return dst
	}
	return strconv.AppendInt(append(dst, key...), n, 10)
}

func appendWord(dst []byte, key, word string) []byte {
	if word == "" {
		return dst
	}
	return append(append(append(dst, key...), word...), '"')
}

// IsWord reports whether s has only the characters of a group's name or a pin's id.
func IsWord(s string) bool {
	for _, c := range []byte(s) {
		letter := c|0x20 >= 'a' && c|0x20 <= 'z'
		if digit := c >= '0' && c <= '9'; !letter && !digit && c != '/' && c != '_' && c != '=' && c != '-' {
			return false
		}
	}
	return s != ""
}
