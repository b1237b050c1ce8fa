package conn

import (
	"cmp"
	"fmt"
	"net"
	"syscall"
)

// mutedBytes is the low-water mark of a muted socket: how much must arrive before the kernel wakes the process.
const mutedBytes = 512 << 10

// quietSocket is a socket that can be muted while the reader pauses, by raising SO_RCVLOWAT. Otherwise
// the kernel tells the runtime's poller of each segment, which wakes a thread although nobody waits to
// read. The socket stays muted for as long as reads find bytes. It is unmuted before any read that
// would block.
type quietSocket struct {
	net.Conn
	raw   syscall.RawConn // Nil unless Conn is TCP.
	muted bool

	// These fields let a read of the muted socket run without allocating.
	attempt func(fd uintptr) bool
	space   []byte
	filled  int
}

func newQuietSocket(socket net.Conn) *quietSocket {
	s := &quietSocket{Conn: socket, raw: rawTCP(socket)}
	s.attempt = func(fd uintptr) bool {
		s.filled, _ = syscall.Read(int(fd), s.space) // After an error, the blocking read that follows reports it.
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
