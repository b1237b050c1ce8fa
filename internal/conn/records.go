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
	// crowded says that the last read of the socket may have left bytes there.
	crowded bool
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
		s.unread, s.crowded = s.buffer[:n], n == len(s.buffer)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// readArrived reads from stream, the TLS over s, for as long as that takes no wait.
func (s *recordSource) readArrived(stream net.Conn, p []byte) (total int) {
	s.noWait = true
	for total < len(p) {
		n, err := stream.Read(p[total:])
		if total += n; err != nil {
			break // Any error but our own comes again with the next read.
		}
	}
	s.noWait = false
	return total
}
