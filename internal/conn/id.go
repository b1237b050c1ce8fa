package conn

import (
	"bytes"
	"runtime"

	"github.com/nats-io/nuid"

	"github.com/reprise-go/reprise/internal/wire"
)

// NewID returns 22 letters and digits that no other call returns, here or elsewhere.
func NewID() string { return nuid.Next() }

// goroutineID returns the id of the calling goroutine. Close and Drain use it to see that they were
// called from a callback that they would wait for. It is slow, so it is never called for each message.
func goroutineID() uint64 {
	var stack [64]byte
	line := bytes.TrimPrefix(stack[:runtime.Stack(stack[:], false)], []byte("goroutine "))
	digits, _, _ := bytes.Cut(line, []byte(" "))
	id, _ := wire.ParseUint(digits)
	return id
}
