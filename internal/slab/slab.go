// Package slab copies messages out of the read buffer with about one allocation
// for every twenty small ones. Memory is handed out once and never reused, so a
// message belongs to its holder for good.
package slab

import (
	"slices"
	"unsafe"

	"github.com/reprise-go/reprise/internal/wire"
)

const (
	// Size is the most bytes in one slab, of payloads or of structs.
	Size = 8 << 10
	// MaxShared is the size above which a message is allocated alone.
	MaxShared = 2 << 10

	// typeHeader is what the runtime adds to an allocation that holds pointers.
	typeHeader = 8
)

// Text holds the subject, the reply subject and the header block of a message, end to end. The string
// shares memory with the payload. The payload's slice starts after it and has no spare capacity, so no
// write to the payload can change the string.
type Text string

// Split takes apart the text of the frame f.
func (t Text) Split(f *wire.Frame) (subject, reply, header string) {
	replyAt, headerAt := len(f.Subject), len(f.Subject)+len(f.Reply)
	return string(t[:replyAt]), string(t[replyAt:headerAt]), string(t[headerAt:])
}

// Slab allocates messages whose struct type is T from shared blocks of memory. The zero value is ready
// to use. It is not safe for concurrent use.
type Slab[T any] struct {
	bytes   []byte
	structs []T
	// Advancing indexes, in place of reslicing, saves two pointer writes for each message, which are
	// work for the garbage collector.
	nextByte, nextStruct int
}

// Cut copies f into the slab. It returns a zero T, and the copied text and payload, from which the
// caller fills the T.
func (s *Slab[T]) Cut(f *wire.Frame) (*T, Text, []byte) {
	size := f.Size()
	if size > MaxShared {
		text, data := Alone(f)
		return new(T), text, data
	}
	if s.nextStruct == len(s.structs) || len(s.bytes)-s.nextByte < size {
		s.renew(size)
	}
	t := &s.structs[s.nextStruct]
	text, data := fill(s.bytes[s.nextByte:s.nextByte+size], f)
	s.nextStruct++
	s.nextByte += size
	return t, text, data
}

// renew replaces both slabs at once. The structs of one slab then point into one
// slab of bytes, so a message that is kept pins two slabs and no more.
func (s *Slab[T]) renew(size int) {
	var t T
	size += size/16 + 1 // Sequence numbers and payloads vary a little.
	count := min(Size/size, (Size-typeHeader)/int(unsafe.Sizeof(t)))
	s.bytes = make([]byte, min(Size, count*size))
	s.structs = make([]T, count)
	s.nextByte, s.nextStruct = 0, 0
}

// Alone copies f so that it shares memory with no other message.
func Alone(f *wire.Frame) (Text, []byte) {
	if len(f.Data()) <= MaxShared {
		return fill(make([]byte, f.Size()), f)
	}
	// Allocate a large payload apart from the text. Cloning it avoids zeroing the memory first, and a
	// payload whose size is a power of two stays in that size class.
	data := f.Data()
	if !f.Owned {
		data = slices.Clone(data)
	}
	return Text(string(f.Subject) + string(f.Reply) + string(f.Header())), slices.Clip(data)
}

func fill(b []byte, f *wire.Frame) (Text, []byte) {
	n := copy(b, f.Subject)
	if len(f.Reply) > 0 {
		n += copy(b[n:], f.Reply)
	}
	copy(b[n:], f.Body)
	n += f.HeaderSize
	text := Text(unsafe.String(unsafe.SliceData(b), n)) //nolint:gosec // These bytes are never written again.
	if n == len(b) {
		return text, nil
	}
	return text, slices.Clip(b[n:])
}
