package conn

import (
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// writeChunk is the most that is written under one write timeout. So a slow link does not time out
	// as long as it makes progress.
	writeChunk = 256 << 10
	// failedWriteGrace is how long the writer waits after a failed write, so that the reader can find an -ERR
	// that gives the reason.
	failedWriteGrace = 100 * time.Millisecond
	// directSize is the payload size from which the publisher writes to the socket itself, while the
	// payload is still in the CPU's cache.
	directSize = 64 << 10
	// A lingering frame is written after lingerTime, or as soon as lingerBytes are queued.
	lingerTime, lingerBytes = time.Millisecond, 64 << 10
)

// wakeWriter tells the writer that frames are queued. The caller holds c.mu.
func (c *Conn) wakeWriter() {
	if !c.writeDue {
		c.writeDue = true
		c.writable.Signal()
	}
}

// wakeWriterFor is like wakeWriter, but lets a Lingering frame wait for others to share its write. A
// write, with the waking of the writer, costs as much as handling dozens of messages.
func (c *Conn) wakeWriterFor(handling Handling) {
	switch {
	case handling != Lingering || len(c.out.frames) >= lingerBytes:
		c.wakeWriter()
	case !c.linger.IsSet():
		c.linger.Set(c.clock.Now().Add(lingerTime))
	}
}

// EndLinger has the lingering frames written now. It is for a caller who knows that no more frames will
// follow soon.
func (c *Conn) EndLinger() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.linger.Clear(); len(c.out.frames) > 0 {
		c.wakeWriter()
	}
}

// writeNow writes the queued frames on the caller's goroutine, as far as the socket takes them without
// blocking. If the link allows no direct write or the writer is busy, it wakes the writer instead. The
// caller holds c.mu, which is released during the write.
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
		c.out.partial, c.writeDue = b, true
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
			c.writeDue = true // This keeps writeNow from writing after a half-written frame.
			c.mu.Unlock()
			select {
			case <-l.broken:
			case <-time.After(failedWriteGrace):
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
		// Moving the deadline costs a timer operation, so set it an eighth further than needed and
		// leave it until that is used up.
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
