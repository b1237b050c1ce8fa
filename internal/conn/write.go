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
)

// wakeWriter tells the writer that frames are queued. The caller holds c.mu.
func (c *Conn) wakeWriter() { c.writable.Signal() }

// writeLoop empties the outbox into l, and returns the write that it could not finish.
func (c *Conn) writeLoop(l *link) batch {
	var deadline time.Time
	c.mu.Lock()
	for {
		for c.link == l && len(c.out.frames) == 0 {
			c.writable.Wait()
		}
		if c.link != l {
			c.mu.Unlock()
			return batch{}
		}
		b := c.out.take()
		c.room.broadcast()
		c.mu.Unlock()

		if err := c.write(l, &b, &deadline); err != nil {
			select {
			case <-l.broken:
			case <-time.After(lastWords):
				l.fail(err)
			}
			return b
		}
		c.mu.Lock()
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
