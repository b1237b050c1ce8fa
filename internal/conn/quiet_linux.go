package conn

import (
	"cmp"
	"fmt"
	"net"
	"syscall"
)

// mutedBytes is how much must gather in a muted socket before it wakes the process after all.
const mutedBytes = 512 << 10

// quietSocket can be muted while the reader pauses. Otherwise the kernel tells the
// runtime's poller of each segment, which wakes a thread although nobody waits to read.
// It stays muted for as long as reads find bytes, and never waits while it is.
type quietSocket struct {
	net.Conn
	raw   syscall.RawConn // Nil unless Conn is TCP.
	muted bool

	// A read while muted allocates nothing.
	attempt func(fd uintptr) bool
	space   []byte
	filled  int
}

func newQuietSocket(socket net.Conn) *quietSocket {
	s := &quietSocket{Conn: socket, raw: rawTCP(socket)}
	s.attempt = func(fd uintptr) bool {
		s.filled, _ = syscall.Read(int(fd), s.space) // The read that may wait finds out what is wrong.
		return true
	}
	return s
}

func (s *quietSocket) mute() {
	s.muted = s.muted || s.raw != nil && s.setLowWater(mutedBytes) == nil
}

func (s *quietSocket) Read(p []byte) (int, error) {
	if !s.muted {
		return s.Conn.Read(p)
	}
	s.space, s.filled = p, 0
	err := s.raw.Read(s.attempt)
	if s.space = nil; err != nil || s.filled > 0 {
		return s.filled, err
	}
	if err := s.setLowWater(1); err != nil {
		return 0, fmt.Errorf("unmute the socket: %w", err)
	}
	s.muted = false
	return s.Conn.Read(p)
}

func (s *quietSocket) setLowWater(bytes int) (err error) {
	refused := s.raw.Control(func(fd uintptr) {
		err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes)
	})
	return cmp.Or(refused, err)
}
