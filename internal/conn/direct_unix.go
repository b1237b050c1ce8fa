//go:build unix

package conn

import (
	"net"
	"syscall"
)

// directWriter writes to a socket without ever waiting for it.
type directWriter struct {
	socket  syscall.RawConn
	attempt func(fd uintptr) // Made once, so that a write allocates nothing.
	bytes   []byte
	taken   int
}

// newDirectWriter returns nil unless c is a bare TCP connection.
func newDirectWriter(c net.Conn) *directWriter {
	socket := rawTCP(c)
	if socket == nil {
		return nil
	}
	w := &directWriter{socket: socket}
	w.attempt = func(fd uintptr) { w.taken, _ = syscall.Write(int(fd), w.bytes) }
	return w
}

// write returns how many bytes the socket took. It ignores errors, since the writer goroutine meets the
// same error when it writes the rest.
func (w *directWriter) write(b []byte) int {
	w.bytes, w.taken = b, 0
	_ = w.socket.Control(w.attempt)
	w.bytes = nil
	return max(w.taken, 0)
}

// rawTCP returns the socket behind c, or nil unless c is a bare TCP connection.
func rawTCP(c net.Conn) syscall.RawConn {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return nil
	}
	socket, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	return socket
}
