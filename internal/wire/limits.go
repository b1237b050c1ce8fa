// Package wire reads and writes the NATS client protocol, and checks subjects,
// names and headers before they reach a frame. It does no I/O and starts no goroutines.
package wire

import "errors"

// Limits on what a peer may send. Each lies above what a real server sends.
const (
	// MaxLine bounds every control line but INFO.
	MaxLine = 64 << 10
	// MaxInfo bounds an INFO line, which lists the servers of a cluster.
	MaxInfo = 1 << 20
	// MaxBody bounds a header block and its payload together. It leaves room
	// for a 64 MiB message in the base64 of a JetStream API reply.
	MaxBody = 96 << 20
)

// Limits on what we send.
const (
	// MaxSubjects bounds the subject of a frame together with its reply subject
	// or queue. A server drops a client whose control line exceeds 4096 bytes.
	MaxSubjects = 4096 - 32
	// MaxName bounds the name of a stream or a consumer.
	MaxName = 255
)

var (
	// ErrProtocol reports bytes from the peer that are not the NATS protocol.
	ErrProtocol = errors.New("reprise: protocol violation")
	// ErrFrameTooLarge reports a frame from the peer that exceeds a limit.
	ErrFrameTooLarge = errors.New("reprise: frame too large")
	// ErrInvalidSubject reports a subject that cannot be sent.
	ErrInvalidSubject = errors.New("reprise: invalid subject")
	// ErrInvalidName reports a queue, stream or consumer name that cannot be sent.
	ErrInvalidName = errors.New("reprise: invalid name")
	// ErrInvalidHeader reports a header field that cannot be sent.
	ErrInvalidHeader = errors.New("reprise: invalid header")
)
