package wire

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// Frames that take no argument.
const (
	Ping = "PING" + CRLF
	Pong = "PONG" + CRLF
)

// Pub is a message to encode. Its subjects and header have been checked.
type Pub struct {
	Subject string
	// Reply is the reply subject. A ReplyID above zero is appended to it in
	// decimal, which spares a request the allocation of its subject.
	Reply   string
	ReplyID uint64
	// Header is a whole header block, or empty.
	Header string
	Data   []byte
}

// BodySize is the size that counts against the server's max_payload.
func (p *Pub) BodySize() int { return len(p.Header) + len(p.Data) }

// AppendPub appends a PUB frame, or an HPUB frame if p has a header.
func AppendPub(dst []byte, p *Pub) []byte {
	if p.Header != "" {
		dst = append(dst, 'H')
	}
	dst = append(dst, "PUB "...)
	dst = append(dst, p.Subject...)
	if p.Reply != "" {
		dst = append(dst, ' ')
		dst = append(dst, p.Reply...)
		if p.ReplyID != 0 {
			dst = strconv.AppendUint(dst, p.ReplyID, 10)
		}
	}
	if p.Header != "" {
		dst = appendSize(dst, len(p.Header))
	}
	dst = appendSize(dst, p.BodySize())
	dst = append(dst, CRLF...)
	if p.Header != "" {
		dst = append(dst, p.Header...)
	}
	dst = append(dst, p.Data...)
	return append(dst, CRLF...)
}

// appendSize appends a space and n. Small sizes are most of the traffic.
func appendSize(dst []byte, n int) []byte {
	const digits = "0123456789"
	switch {
	case n < 10:
		return append(dst, ' ', digits[n])
	case n < 100:
		return append(dst, ' ', digits[n/10], digits[n%10])
	case n < 1000:
		return append(dst, ' ', digits[n/100], digits[n/10%10], digits[n%10])
	}
	return strconv.AppendInt(append(dst, ' '), int64(n), 10)
}

// AppendSub appends a SUB frame. The queue may be empty.
func AppendSub(dst []byte, subject, queue string, sid uint64) []byte {
	dst = append(dst, "SUB "...)
	dst = append(dst, subject...)
	if queue != "" {
		dst = append(dst, ' ')
		dst = append(dst, queue...)
	}
	dst = strconv.AppendUint(append(dst, ' '), sid, 10)
	return append(dst, CRLF...)
}

// AppendUnsub appends an UNSUB frame. With after above zero, the server ends the
// subscription once it has delivered that many messages on it.
func AppendUnsub(dst []byte, sid, after uint64) []byte {
	dst = strconv.AppendUint(append(dst, "UNSUB "...), sid, 10)
	if after > 0 {
		dst = strconv.AppendUint(append(dst, ' '), after, 10)
	}
	return append(dst, CRLF...)
}

// AppendConnect appends a CONNECT frame.
func AppendConnect(dst []byte, c *Connect) []byte {
	body, _ := json.Marshal(c)
	dst = append(dst, "CONNECT "...)
	dst = append(dst, body...)
	return append(dst, CRLF...)
}

// Measure returns the length of the first frame in b, which holds whole frames
// from this package's encoders, and whether that frame is a publish.
func Measure(b []byte) (length int, publish bool) {
	lineEnd := bytes.IndexByte(b, '\r')
	length = lineEnd + len(CRLF)
	if !bytes.HasPrefix(b, []byte("PUB ")) && !bytes.HasPrefix(b, []byte("HPUB ")) {
		return length, false
	}
	size, _ := ParseUint(b[bytes.LastIndexByte(b[:lineEnd], ' ')+1 : lineEnd])
	return length + int(size) + len(CRLF), true
}

// PubSize returns the BodySize of the message in a frame from AppendPub, and whether it has a header.
func PubSize(frame []byte) (bodySize int, hasHeader bool) {
	return len(frame) - bytes.IndexByte(frame, '\r') - 2*len(CRLF), frame[0] == 'H'
}

// PubSubjects returns the subject and the reply subject in a frame from AppendPub.
func PubSubjects(frame []byte) (subject, reply string) {
	words := strings.Split(string(frame[:bytes.IndexByte(frame, '\r')]), " ")
	withReply := 4 // The operation, both subjects and the size.
	if frame[0] == 'H' {
		withReply++
	}
	if len(words) == withReply {
		reply = words[2]
	}
	return words[1], reply
}
