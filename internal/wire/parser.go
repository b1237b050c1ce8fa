package wire

import (
	"bytes"
	"fmt"
	"slices"
)

const (
	minBuffer = 4 << 10
	// maxBuffer is as far as traffic alone grows the buffer. Only a long INFO grows it more.
	maxBuffer = 256 << 10
	// largeBody is the size from which a body that has not arrived whole is read
	// straight into an allocation of its own.
	largeBody = 32 << 10
	// trustedBody is the most that is allocated for a body before it arrives, on the strength of the
	// size that the peer states. The rest of a larger body is allocated as it arrives.
	trustedBody = 4 << 20
	// shrinkAfterReads is how many small reads in a row shrink the buffer.
	shrinkAfterReads = 64
)

// Parser cuts a byte stream into frames, however the bytes are split. The caller
// reads into Space, reports the count to Filled, and calls Next until it returns
// false. The zero value is ready to use.
type Parser struct {
	buf        []byte
	start, end int // buf[start:end] is not parsed yet.
	scanned    int // So many bytes from start hold no line end.
	need       int // The frame at start is known to be so long.
	wasFull    bool
	smallReads int

	// A large message in progress. Its Body grows to bodySize.
	large    Frame
	bodySize int
}

// Space returns the buffer for the next read. It is never empty.
func (p *Parser) Space() []byte {
	if body := p.large.Body; len(body) < p.bodySize {
		if len(body) == cap(body) {
			body = slices.Grow(body, min(p.bodySize-len(body), len(body)))
			p.large.Body = body
		}
		return body[len(body):min(cap(body), p.bodySize)]
	}
	rest := p.buf[p.start:p.end]
	if size := p.bufferSize(len(rest)); size != len(p.buf) {
		p.buf = make([]byte, size)
	} else if p.start == 0 {
		return p.buf[p.end:]
	}
	p.start, p.end = 0, copy(p.buf, rest)
	return p.buf[p.end:]
}

// bufferSize lets the buffer follow the traffic, up and down.
func (p *Parser) bufferSize(unparsed int) int {
	size := len(p.buf)
	switch {
	case p.wasFull && size < maxBuffer:
		size *= 2
	case p.smallReads >= shrinkAfterReads:
		size, p.smallReads = size/2, 0
	}
	p.wasFull = false
	for size = max(size, minBuffer); size <= unparsed || size < p.need; {
		size *= 2
	}
	return size
}

// Filled records that n bytes were read into the last Space.
func (p *Parser) Filled(n int) {
	if body := p.large.Body; len(body) < p.bodySize {
		p.large.Body = body[:len(body)+n]
		return
	}
	p.end += n
	p.wasFull = p.end == len(p.buf)
	if p.smallReads++; n > len(p.buf)/8 {
		p.smallReads = 0
	}
}

// Shrink gives back the memory that a burst made the parser take.
func (p *Parser) Shrink() {
	if p.start == p.end && len(p.buf) > minBuffer {
		p.buf, p.start, p.end, p.wasFull = nil, 0, 0, false
	}
}

// InfoIsNext reports whether the next frame has begun to arrive, and is an INFO.
func (p *Parser) InfoIsNext() bool {
	return p.bodySize == 0 && bytes.HasPrefix(p.buf[p.start:p.end], []byte("INFO "))
}

// Next stores the next frame in f and reports whether there was a whole one.
// After an error the stream cannot be parsed further.
func (p *Parser) Next(f *Frame) (bool, error) {
	if p.bodySize > 0 {
		return p.finishLarge(f)
	}
	rest := p.buf[p.start:p.end]
	if len(rest) < p.need {
		return false, nil
	}
	lineEnd := bytes.IndexByte(rest[p.scanned:], '\n')
	if lineEnd < 0 {
		p.scanned = len(rest)
		if line := trimCR(rest); len(line) > lineLimit(line) {
			return false, lineTooLong(line)
		}
		return false, nil
	}
	lineEnd += p.scanned
	p.scanned, p.need = 0, 0

	size, err := f.parseLine(trimCR(rest[:lineEnd]))
	if err != nil {
		return false, err
	}
	bodyStart := lineEnd + 1
	if f.Op != OpMsg {
		p.start += bodyStart
		return true, nil
	}
	bodyEnd := bodyStart + size
	switch {
	case len(rest) >= bodyEnd+len(CRLF):
		f.Body = rest[bodyStart:bodyEnd]
		p.start += bodyEnd
		return p.endBody()
	case size >= largeBody && len(rest) < bodyEnd:
		p.startLarge(f, rest[bodyStart:], size)
	default:
		p.need = bodyEnd + len(CRLF)
	}
	return false, nil
}

func (p *Parser) startLarge(f *Frame, arrived []byte, size int) {
	p.large = Frame{
		Op: OpMsg, Owned: true, SID: f.SID, HeaderSize: f.HeaderSize,
		Subject: append(p.large.Subject[:0], f.Subject...),
		Reply:   append(p.large.Reply[:0], f.Reply...),
		Body:    append(make([]byte, 0, min(size, trustedBody)), arrived...),
	}
	p.bodySize, p.start = size, p.end
}

func (p *Parser) finishLarge(f *Frame) (bool, error) {
	if len(p.large.Body) < p.bodySize || p.end-p.start < len(CRLF) {
		return false, nil
	}
	*f = p.large
	f.Body = slices.Clip(f.Body)
	p.large.Body, p.bodySize = nil, 0
	return p.endBody()
}

func (p *Parser) endBody() (bool, error) {
	if string(p.buf[p.start:p.start+len(CRLF)]) != CRLF {
		return false, fmt.Errorf("%w: a message is longer than its line says", ErrProtocol)
	}
	p.start += len(CRLF)
	return true, nil
}

func trimCR(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\r' {
		return line[:n-1]
	}
	return line
}
