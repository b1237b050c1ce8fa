package conn

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// readable asks the kernel whether it would wake a poller of socket now.
func readable(t *testing.T, socket net.Conn) bool {
	t.Helper()
	poller, err := syscall.EpollCreate1(0)
	require.NoError(t, err)
	defer syscall.Close(poller)
	require.NoError(t, rawTCP(socket).Control(func(fd uintptr) {
		err = syscall.EpollCtl(poller, syscall.EPOLL_CTL_ADD, int(fd), &syscall.EpollEvent{Events: syscall.EPOLLIN})
	}))
	require.NoError(t, err)
	events, err := syscall.EpollWait(poller, make([]syscall.EpollEvent, 1), 0)
	require.NoError(t, err)
	return events > 0
}

// mutedLink returns a link whose reader has paused, with one byte in its socket.
func mutedLink(t *testing.T) (*link, net.Conn) {
	t.Helper()
	c := new(Conn)
	c.events.deliver = func(Event) {}
	l, far := attachLoopback(t, c)
	require.NoError(t, l.stream.SetReadDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(far, "1")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return readable(t, l.socket) }, patience, time.Millisecond)
	(&reader{conn: c, link: l}).pause(time.Microsecond)
	require.False(t, readable(t, l.socket), "a pause leaves the socket muted")
	return l, far
}

func TestMutedSocketGivesWhatHasArrivedAndNeverWaitsForMore(t *testing.T) {
	l, far := mutedLink(t)
	space := make([]byte, 10)
	n, err := l.stream.Read(space)
	require.NoError(t, err)
	require.Equal(t, "1", string(space[:n]))

	time.AfterFunc(20*time.Millisecond, func() { _, _ = io.WriteString(far, "2") })
	n, err = l.stream.Read(space)
	require.NoError(t, err)
	require.Equal(t, "2", string(space[:n]))
}

func TestMutedSocketReportsItsEnd(t *testing.T) {
	l, far := mutedLink(t)
	require.NoError(t, far.Close())
	rest, err := io.ReadAll(l.stream)
	require.NoError(t, err)
	require.Equal(t, "1", string(rest))

	l, _ = mutedLink(t)
	require.NoError(t, l.socket.Close())
	_, err = l.stream.Read(make([]byte, 1))
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestOnlyTCPIsMuted(t *testing.T) {
	pipe, _ := net.Pipe()
	s := newQuietSocket(pipe)
	s.mute()
	require.False(t, s.muted)
}
