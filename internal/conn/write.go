package conn

import (
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// writeChunk is the most that must pass within one write timeout, so a slow
	// link lives as long as it moves.
	writeChunk = 256 << 10
	// lastWords is how long the reader gets, after a write has failed, to find the
	// -ERR that says why.
	lastWords = 100 * time.Millisecond
	// directSize is the size from which a payload is worth a write of its own, while it is in the cache.
	directSize = 64 << 10
	// A lingering frame is written after this time, or with this many bytes.
	lingerTime, lingerBytes = time.Millisecond, 64 << 10
)

// wakeWriter tells the writer that frames are queued. The caller holds c.mu.
func (c *Conn) wakeWriter() {
	if !c.writeDue {
		c.writeDue = true
		c.writable.Signal()
	}
}

// wakeWriterFor is wakeWriter that lets a Lingering frame wait for company. A write, with
// the waking of the writer, costs as much as the handling of dozens of messages.
func (c *Conn) wakeWriterFor(handling Handling) {
	switch {
	case handling != Lingering || len(c.out.frames) >= lingerBytes:
		c.wakeWriter()
	case !c.linger.IsSet():
		c.linger.Set(c.clock.Now().Add(lingerTime))
	}
}

// EndLinger has the lingering frames written now, for a caller who knows that no company will come.
func (c *Conn) EndLinger() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.linger.Clear(); len(c.out.frames) > 0 {
		c.wakeWriter()
	}
}

// writeNow is wakeWriter for a caller that is better off doing the write itself, if the
// writer is idle and the socket takes it without waiting. It gives up c.mu meanwhile.
func (c *Conn) writeNow() {
	l := c.link
	if l == nil || l.direct == nil || c.writing || c.writeDue {
		c.wakeWriter()
		return
	}
	b := c.takeBatch()
	c.writing = true
	c.room.Broadcast()
	c.mu.Unlock()
	b.written = l.direct.write(b.frames)
	c.mu.Lock()

	if c.writing = false; b.written < len(b.frames) {
		c.out.begun, c.writeDue = b, true
	} else {
		c.out.recycle(&b)
	}
	if c.writeDue || c.link != l {
		c.writable.Signal()
	}
}

// writeLoop empties the outbox into l, and returns the write that it could not finish.
func (c *Conn) writeLoop(l *link) batch {
	var deadline time.Time
	c.mu.Lock()
	for {
		for c.writing || c.link == l && !c.writeDue {
			c.writable.Wait()
		}
		if c.link != l {
			c.mu.Unlock()
			return batch{}
		}
		b := c.takeBatch()
		c.writing, c.writeDue = true, len(c.out.frames) > 0
		c.room.Broadcast()
		c.mu.Unlock()

		err := c.write(l, &b, &deadline)
		c.mu.Lock()
		if c.writing = false; err != nil {
			c.writeDue = true // No caller may write behind half a frame.
			c.mu.Unlock()
			select {
			case <-l.broken:
			case <-time.After(lastWords):
				l.fail(err)
			}
			return b
		}
		c.out.recycle(&b)
	}
}

func (c *Conn) write(l *link, b *batch, deadline *time.Time) error {
	timeout := c.cfg.WriteTimeout
	for b.written < len(b.frames) {
		// Moving the deadline costs a timer operation, so it is done with slack.
		if time.Until(*deadline) < timeout {
			*deadline = time.Now().Add(timeout + timeout/8)
			if err := l.stream.SetWriteDeadline(*deadline); err != nil {
				return err
			}
		}
		n, err := l.stream.Write(b.frames[b.written:min(len(b.frames), b.written+writeChunk)])
		b.written += n
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("%w: the server has not read for %v", ErrStaleConnection, timeout)
		} else if err != nil {
			return err
		}
	}
	return nil
}
