package conn

import (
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

func TestSocketIsQuietForThePauseAndNoLonger(t *testing.T) {
	c := &Conn{hurry: make(chan struct{}, 1)}
	c.events.deliver = func(Event) {}
	l, far := attachLoopback(t, c)
	_, err := far.Write([]byte("P"))
	require.NoError(t, err)
	require.Eventually(t, func() bool { return readable(t, l.socket) }, patience, time.Millisecond)

	r := reader{conn: c, link: l, muter: newMuter(l.socket)}
	resumed := make(chan error)
	go func() { resumed <- r.pause(time.Hour) }()
	require.Eventually(t, func() bool { return !readable(t, l.socket) }, patience, time.Millisecond)
	c.hurryReader()
	require.NoError(t, <-resumed)
	require.True(t, readable(t, l.socket), "a read would wait for more than the server has to send")
}

func TestPauseNeedsNoSocket(t *testing.T) {
	pipe, _ := net.Pipe()
	r := reader{conn: new(Conn), muter: newMuter(pipe)}
	require.NoError(t, r.pause(time.Microsecond))
}
