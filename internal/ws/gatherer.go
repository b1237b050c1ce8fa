package ws

import (
	"bytes"
	"errors"
	"net"
	"sync"
	"time"
)

// buffers keeps an idle link from holding on to the memory of its largest write.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// gatherer is the connection under a WebSocket. The library writes 4 KiB at a time;
// between gather and flush, those pieces are collected into one write.
type gatherer struct {
	net.Conn

	mu       sync.Mutex
	gathered *bytes.Buffer // Nil while writes pass straight through.
}

func (g *gatherer) gather() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.gathered, _ = buffers.Get().(*bytes.Buffer)
}

func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.gathered != nil {
		return g.gathered.Write(p)
	}
	return g.Conn.Write(p)
}

// flush writes what was gathered, and returns how many bytes the connection took.
func (g *gatherer) flush(deadline time.Time) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	gathered := g.gathered
	g.gathered = nil
	defer buffers.Put(gathered)
	defer gathered.Reset()

	if err := g.SetWriteDeadline(deadline); err != nil {
		return 0, err
	}
	n, err := g.Conn.Write(gathered.Bytes())
	return n, errors.Join(err, g.SetWriteDeadline(time.Time{}))
}
