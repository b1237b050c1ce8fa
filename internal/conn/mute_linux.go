package conn

import (
	"cmp"
	"fmt"
	"net"
	"syscall"
)

// mutedBytes is how much must gather in a muted socket before it wakes the process after all.
const mutedBytes = 512 << 10

// muter keeps a socket quiet while the reader pauses. Otherwise the kernel tells the
// runtime's poller of each segment, which wakes a thread although nobody waits to read.
type muter struct {
	socket  syscall.RawConn
	setMark func(fd uintptr) // Made once, so that a pause allocates nothing.
	mark    int
	err     error
}

// newMuter returns nil unless socket is TCP.
func newMuter(socket net.Conn) *muter {
	raw := rawTCP(socket)
	if raw == nil {
		return nil
	}
	m := &muter{socket: raw}
	m.setMark = func(fd uintptr) {
		m.err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, m.mark)
	}
	return m
}

// mute reports whether the socket is muted, and so must be unmuted before the next read.
func (m *muter) mute() bool { return m != nil && m.setLowWater(mutedBytes) == nil }

func (m *muter) unmute() error {
	if err := m.setLowWater(1); err != nil {
		return fmt.Errorf("resuming reads: %w", err)
	}
	return nil
}

func (m *muter) setLowWater(bytes int) error {
	m.mark = bytes
	err := m.socket.Control(m.setMark)
	return cmp.Or(err, m.err)
}
