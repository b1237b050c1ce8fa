package conn

import (
	"net"
	"os"
)

// recordSource is the buffered socket under a TLS stream. A TLS read returns only one record, and a
// server writes many small ones. A recordSource lets the reader take all records that have arrived,
// without blocking for another.
type recordSource struct {
	net.Conn
	buffer []byte
	unread []byte
	// lastRead is the size of the last read of the socket.
	lastRead int
	// noWait makes a read fail if it would have to go to the socket. It fails with a timeout, which is
	// the one error that leaves a tls.Conn usable.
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

// filledBuffer reports whether the last read of the socket may have left bytes there.
func (s *recordSource) filledBuffer() bool { return s.lastRead == len(s.buffer) }

// readArrived reads further records from stream, the TLS connection over s, into p, for as long as that
// does not block. The first n bytes of p are filled already. It returns the new count.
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
