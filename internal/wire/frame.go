package wire

import (
	"bytes"
	"fmt"
)

// Op is the kind of a frame from the server.
type Op uint8

// The frames that a server sends. OpMsg stands for both MSG and HMSG.
const (
	OpMsg Op = iota + 1
	OpPing
	OpPong
	OpInfo
	OpOK
	OpErr
)

// Frame is one frame from the server. Its slices are borrowed from the parser
// until the parser's next call, except for a Body that is Owned.
type Frame struct {
	Op Op
	// Owned says that Body was allocated for this frame, so the receiver may keep it.
	Owned bool

	SID            uint64
	Subject, Reply []byte
	// Body is the header block, HeaderSize bytes long, and then the payload.
	Body       []byte
	HeaderSize int

	// Text is the JSON of an INFO frame or the message of an -ERR frame. Other frames leave it as it was.
	Text []byte
}

// Header returns the header block of a message.
func (f *Frame) Header() []byte { return f.Body[:f.HeaderSize] }

// Data returns the payload of a message.
func (f *Frame) Data() []byte { return f.Body[f.HeaderSize:] }

// Size is the size of a message as the server counts it against a pull's byte limit.
func (f *Frame) Size() int { return len(f.Subject) + len(f.Reply) + len(f.Body) }

// parseLine fills f from a control line without its line end. For a message it
// returns the size of the body that follows.
func (f *Frame) parseLine(line []byte) (bodySize int, err error) {
	if len(line) > lineLimit(line) {
		return 0, lineTooLong(line)
	}
	if size, ok := f.parseUsualMsg(line); ok {
		return size, nil
	}
	op, args := cutWord(line)
	switch {
	case isOp(op, "MSG"):
		return f.parseMsg(args, false)
	case isOp(op, "HMSG"):
		return f.parseMsg(args, true)
	case isOp(op, "PING"):
		*f = Frame{Op: OpPing}
	case isOp(op, "PONG"):
		*f = Frame{Op: OpPong}
	case isOp(op, "+OK"):
		*f = Frame{Op: OpOK}
	case isOp(op, "INFO"):
		*f = Frame{Op: OpInfo, Text: args}
	case isOp(op, "-ERR"):
		*f = Frame{Op: OpErr, Text: bytes.Trim(args, "' \t")}
	default:
		return 0, fmt.Errorf("%w: unknown operation %s", ErrProtocol, excerpt(op))
	}
	return 0, nil
}

// parseUsualMsg reads a message line as every server writes it: in upper case, with
// one space between its words. For any other line it reports false.
func (f *Frame) parseUsualMsg(line []byte) (bodySize int, ok bool) {
	start := len("MSG ")
	hasHeader := len(line) > 0 && line[0] == 'H'
	if hasHeader {
		start++
	}
	if len(line) <= start || string(line[start-len("MSG "):start]) != "MSG " {
		return 0, false
	}
	end, size := numberBefore(line, len(line))
	headerSize := 0
	if hasHeader && end > start {
		end, headerSize = numberBefore(line, end)
	}
	if end <= start || headerSize > size || size > MaxBody {
		return 0, false
	}

	at := start
	for line[at] > ' ' {
		at++
	}
	subjectEnd, sid := at, uint64(0)
	for at++; at < end && line[at]-'0' <= 9; at++ {
		sid = sid*10 + uint64(line[at]-'0')
	}
	const maxDigits = 19
	digits := at - subjectEnd - 1
	if subjectEnd == start || line[subjectEnd] != ' ' || digits == 0 || digits > maxDigits || line[at] != ' ' {
		return 0, false
	}
	if at < end {
		reply := line[at+1 : end]
		if hasBlank(reply) {
			return 0, false
		}
		f.Reply = reply
	} else if len(f.Reply) > 0 {
		f.Reply = nil
	}
	f.Op, f.Owned, f.SID, f.Subject, f.HeaderSize = OpMsg, false, sid, line[start:subjectEnd], headerSize
	return size, true
}

// numberBefore reads a space and up to nine digits that end at line[end], and returns
// the place of the space, or 0 if they are not there.
func numberBefore(line []byte, end int) (space, n int) {
	const billion = 1_000_000_000
	unit := 1
	for space = end - 1; space > 0 && line[space]-'0' <= 9 && unit < billion; space-- {
		n += int(line[space]-'0') * unit
		unit *= 10
	}
	if unit == 1 || line[space] != ' ' {
		return 0, 0
	}
	return space, n
}

func hasBlank(b []byte) bool { return bytes.IndexByte(b, ' ') >= 0 || bytes.IndexByte(b, '\t') >= 0 }

// parseMsg reads "subject sid [reply] [header size] size". The sizes are taken
// from the right, so the long reply subject of JetStream is never walked.
func (f *Frame) parseMsg(args []byte, hasHeader bool) (bodySize int, err error) {
	rest, size, ok := cutLastNumber(args)
	var headerSize uint64
	if ok && hasHeader {
		rest, headerSize, ok = cutLastNumber(rest)
	}
	subject, rest := cutWord(rest)
	sid, reply := cutWord(rest)
	id, idOK := ParseUint(sid)
	if !ok || !idOK || headerSize > size || hasBlank(reply) {
		return 0, fmt.Errorf("%w: malformed message line %s", ErrProtocol, excerpt(args))
	}
	if size > MaxBody {
		return 0, fmt.Errorf("%w: a message of %d bytes, above the limit of %d", ErrFrameTooLarge, size, MaxBody)
	}
	f.Op, f.Owned, f.SID = OpMsg, false, id
	f.Subject, f.Reply, f.HeaderSize = subject, reply, int(headerSize)
	return int(size), nil
}

// cutWord splits b after its first word and drops the blanks that follow it.
func cutWord(b []byte) (word, rest []byte) {
	end := 0
	for end < len(b) && (b[end] > ' ' || !isSpace(b[end])) {
		end++
	}
	next := end
	for next < len(b) && isSpace(b[next]) {
		next++
	}
	return b[:end], b[next:]
}

func cutLastNumber(b []byte) (rest []byte, n uint64, ok bool) {
	b = trimEnd(b)
	start := len(b)
	for start > 0 && !isSpace(b[start-1]) {
		start--
	}
	n, ok = ParseUint(b[start:])
	return trimEnd(b[:start]), n, ok
}

func trimEnd(b []byte) []byte {
	for len(b) > 0 && isSpace(b[len(b)-1]) {
		b = b[:len(b)-1]
	}
	return b
}

// isOp compares without regard to case, as the protocol asks.
func isOp(word []byte, op string) bool {
	return len(word) == len(op) && (string(word) == op || bytes.EqualFold(word, []byte(op)))
}

func lineLimit(line []byte) int {
	if len(line) > MaxLine && isOp(line[:4], "INFO") {
		return MaxInfo
	}
	return MaxLine
}

func lineTooLong(line []byte) error {
	return fmt.Errorf("%w: a control line above the limit of %d bytes", ErrFrameTooLarge, lineLimit(line))
}
