// Package slab copies messages out of the read buffer with about one allocation
// for every twenty small ones. Memory is handed out once and never reused, so a
// message belongs to its holder for good.
package slab

import (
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

// Parts are the pieces of a message, in memory of their own. Data has no spare
// capacity, so nothing can reach the bytes behind the strings.
type Parts struct {
	Subject, Reply, Header string
	Data                   []byte
}

// Slab cuts messages whose struct type is T. The zero value is ready to use. It
// is not safe for concurrent use.
type Slab[T any] struct {
	bytes   []byte
	structs []T
}

// Cut copies f into p, and returns a zero T for the caller to fill from it.
func (s *Slab[T]) Cut(f *wire.Frame, p *Parts) *T {
	size := f.Size()
	if size > MaxShared {
		Alone(f, p)
		return new(T)
	}
	if len(s.structs) == 0 || len(s.bytes) < size {
		s.renew(size)
	}
	p.fill(s.bytes[:size], f)
	t := &s.structs[0]
	s.bytes, s.structs = s.bytes[size:], s.structs[1:]
	return t
}

// renew replaces both slabs at once. The structs of one slab then point into one
// slab of bytes, so a message that is kept pins two slabs and no more.
func (s *Slab[T]) renew(size int) {
	var t T
	size += size/16 + 1 // Sequence numbers and payloads vary a little.
	count := min(Size/size, (Size-typeHeader)/int(unsafe.Sizeof(t)))
	s.bytes = make([]byte, min(Size, count*size))
	s.structs = make([]T, count)
}

// Alone copies f into p so that it shares memory with no other message.
func Alone(f *wire.Frame, p *Parts) {
	if len(f.Body) <= MaxShared {
		p.fill(make([]byte, f.Size()), f)
		return
	}
	// A large body goes apart from the subjects: append spares it the zeroing,
	// and a payload that is a power of two stays in its size class.
	names := string(f.Subject) + string(f.Reply)
	body := f.Body
	if !f.Owned {
		body = append([]byte(nil), body...)
	}
	p.Subject, p.Reply = names[:len(f.Subject)], names[len(f.Subject):]
	p.Header, p.Data = frozen(body[:f.HeaderSize]), body[f.HeaderSize:len(body):len(body)]
}

func (p *Parts) fill(b []byte, f *wire.Frame) {
	reply := copy(b, f.Subject)
	header := reply + copy(b[reply:], f.Reply)
	copy(b[header:], f.Body)
	data := header + f.HeaderSize
	text := frozen(b[:data])
	p.Subject, p.Reply, p.Header = text[:reply], text[reply:header], text[header:]
	p.Data = nil
	if data < len(b) {
		p.Data = b[data:len(b):len(b)]
	}
}

// frozen views bytes that are never written again as a string.
func frozen(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b)) //nolint:gosec // See Parts.
}
