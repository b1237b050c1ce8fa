package conn

import (
	"net"
	"os"
)

// recordSource is the socket under TLS. A TLS read gives one record, of which a server
// writes many small ones. This lets the reader take all that have arrived, and no more.
type recordSource struct {
	net.Conn
	buffer []byte
	unread []byte
	// lastRead is the size of the last read of the socket.
	lastRead int
	// noWait fails a read that would go to the socket, in the way that TLS survives.
	noWait bool
}

func newRecordSource(socket net.Conn) *recordSource {
	return &recordSource{Conn: socket, buffer: make([]byte, 32<<10)}
}

func (s *recordSource) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		if s.noWait {
			return 0, os.ErrDeadlineExceeded
		}
		n, err := s.Conn.Read(s.buffer)
		if n == 0 {
			return 0, err
		}
		s.unread, s.lastRead = s.buffer[:n], n
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// crowded reports whether the last read of the socket may have left bytes there.
func (s *recordSource) crowded() bool { return s.lastRead == len(s.buffer) }

// readArrived goes on to fill p, of which one record has filled n bytes, from stream,
// the TLS over s, for as long as that takes no wait. It returns the new count.
func (s *recordSource) readArrived(stream net.Conn, p []byte, n int) int {
	const recordOverhead = 32
	s.noWait = true
	for more := s.lastRead > n+recordOverhead; more && n < len(p); {
		read, err := stream.Read(p[n:])
		n, more = n+read, err == nil // Any error but our own comes again with the next read.
	}
	s.noWait = false
	return n
}
