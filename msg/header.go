package msg

import (
	"iter"
	"strings"

	"github.com/reprise-go/reprise/internal/wire"
)

// ErrInvalidHeader reports a field that cannot be sent: a key that is empty or
// holds anything but printable ASCII without space and colon, or a value with a
// line break.
var ErrInvalidHeader = wire.ErrInvalidHeader

// Header is the header of a message: fields in order, whose keys are
// case-sensitive and may repeat. It keeps the block as it is on the wire and
// reads it on demand, without allocating.
//
// The zero value is empty. A Header is a value: changing a copy leaves the
// original as it was.
type Header struct {
	block   string
	invalid *invalidField
}

// invalidField holds the error of Header.Err. A pointer to it is one word smaller than an error value.
type invalidField struct{ err error }

// ParseHeader wraps a header block in its wire form, as String returns it. Lines
// that are not fields are ignored when the header is read.
func ParseHeader(block string) Header { return Header{block: block} }

// String returns the block in its wire form, or "" for an empty header.
func (h Header) String() string { return h.block }

// Status returns the status code and description on the header's first line, such as 503, or 0 if there
// is none. The status is not a field, so Get("Status") does not return it.
func (h Header) Status() (code int, description string) { return wire.Status(h.block) }

// Get returns the first value of key, or "" if there is none.
func (h Header) Get(key string) string {
	value, _ := wire.Field(h.block, key)
	return value
}

// Values returns every value of key, in order.
func (h Header) Values(key string) []string {
	var values []string
	for k, v := range h.All() {
		if k == key {
			values = append(values, v)
		}
	}
	return values
}

// All yields each field's key and value, in order.
func (h Header) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		_, rest := wire.SplitHeader(h.block)
		for {
			var key, value string
			if key, value, rest = wire.NextField(rest); key == "" || !yield(key, value) {
				return
			}
		}
	}
}

// Set makes value the only value of key. See Err for a field that cannot be sent.
func (h *Header) Set(key, value string) {
	if h.accepts(key, value) {
		h.Del(key)
		h.Add(key, value)
	}
}

// Add appends a field. Readers drop the blanks around a value. See Err for a
// field that cannot be sent.
func (h *Header) Add(key, value string) {
	if !h.accepts(key, value) {
		return
	}
	if !h.endsCleanly() {
		h.rebuild("")
	}
	open := wire.HeaderStart
	if h.block != "" {
		open = h.block[:len(h.block)-len(wire.CRLF)]
	}
	h.block = open + key + ": " + value + blockEnd
}

// Del removes every value of key.
func (h *Header) Del(key string) {
	if _, found := wire.Field(h.block, key); found {
		h.rebuild(key)
	}
}

// Err returns an error that wraps ErrInvalidHeader if Set or Add was ever given a
// field that cannot be sent. That field is left out, and publishing the message
// fails with the same error.
func (h Header) Err() error {
	if h.invalid == nil {
		return nil
	}
	return h.invalid.err
}

func (h *Header) accepts(key, value string) bool {
	err := wire.CheckField(key, value)
	if err != nil && h.invalid == nil {
		h.invalid = &invalidField{err}
	}
	return err == nil
}

const blockEnd = wire.CRLF + wire.CRLF

// endsCleanly reports whether the block ends with its only blank line, so that Add can insert a field
// before that line. A block from another publisher can have an earlier blank line, or none.
func (h Header) endsCleanly() bool {
	if h.block == "" {
		return true
	}
	first, _ := wire.SplitHeader(h.block)
	return strings.HasPrefix(h.block, first) && strings.HasSuffix(h.block, blockEnd) &&
		strings.Index(h.block, "\n\r\n") == len(h.block)-len("\n\r\n") && !strings.Contains(h.block, "\n\n")
}

// rebuild writes the block anew from its status and fields, less those of one key.
func (h *Header) rebuild(without string) {
	first, _ := wire.SplitHeader(h.block)
	block := append(make([]byte, 0, len(h.block)), first+wire.CRLF...)
	for key, value := range h.All() {
		if key != without {
			block = wire.AppendField(block, key, value)
		}
	}
	if string(block) == wire.HeaderStart {
		h.block = ""
		return
	}
	h.block = string(append(block, wire.CRLF...))
}
