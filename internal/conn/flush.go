package conn

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise/internal/queue"
	"github.com/reprise-go/reprise/internal/wire"
)

// barrier is a PING that awaits its PONG.
type barrier struct {
	passed  func(ponged bool) // May be nil.
	follows *Sub              // The subscription whose SUB was sent between the previous PING and this one, if any.
	alone   bool              // That SUB was the only frame between the two PINGs.
}

func (b barrier) pass(ponged bool) {
	if b.passed != nil {
		b.passed(ponged)
	}
}

// barrierQueue holds the barriers of the current link, oldest first.
type barrierQueue = queue.Queue[barrier]

// Barrier sends a PING. It calls passed with true once the server has handled all that was queued
// before the PING, or with false if the link breaks first. Either way nothing more arrives for a
// subscription that was ended before the call. passed must not block.
//
// Without a link Barrier reports false and never calls passed.
func (c *Conn) Barrier(passed func(ponged bool)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil {
		return false
	}
	c.hurryReader()
	c.out.frames = c.appendPing(c.out.frames, passed)
	c.wakeWriter()
	return true
}

// appendPing appends a PING and queues its barrier. Every PING after the handshake must come from here,
// so that PONGs and barriers stay in step. The caller holds c.mu.
func (c *Conn) appendPing(dst []byte, passed func(ponged bool)) []byte {
	c.barriers.Push(barrier{passed: passed, follows: c.subSincePing})
	c.subSincePing = nil
	return append(dst, wire.Ping...)
}

func (c *Conn) ponged() {
	c.mu.Lock()
	var oldest barrier
	if c.barriers.Len() > 0 {
		oldest = c.barriers.Pop()
	}
	c.mu.Unlock()
	oldest.pass(true)
}

// ping flushes the holder and makes one round trip on the current link.
func (c *Conn) ping(ctx context.Context) error {
	if !c.Online() {
		return ErrDisconnected
	}
	if err := c.holder.Flush(ctx); err != nil {
		return err
	}
	return c.roundTrip(ctx)
}

func (c *Conn) roundTrip(ctx context.Context) error {
	result := make(chan bool, 1)
	if !c.Barrier(func(ponged bool) { result <- ponged }) {
		return ErrDisconnected
	}
	select {
	case ponged := <-result:
		if !ponged {
			return ErrDisconnected
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Flush returns once a server has answered a PING that follows all that was
// queued or held. It waits out a reconnect.
func (c *Conn) Flush(ctx context.Context) error { return c.onAnyLink(ctx, c.ping) }

// Sync is like Flush, but does not flush the holder.
func (c *Conn) Sync(ctx context.Context) error { return c.onAnyLink(ctx, c.roundTrip) }

// onAnyLink waits for a link and runs call. If the link breaks during the call, it does so again on the
// next link.
func (c *Conn) onAnyLink(ctx context.Context, call func(context.Context) error) error {
	for {
		if err := c.awaitLink(ctx, nil); err != nil {
			return err
		}
		if err := call(ctx); !errors.Is(err, ErrDisconnected) {
			return err
		}
	}
}

// RTT measures one round trip on the current link.
func (c *Conn) RTT(ctx context.Context) (time.Duration, error) {
	if err := c.Ended(); err != nil {
		return 0, err
	}
	began := c.clock.Now()
	if err := c.roundTrip(ctx); err != nil {
		return 0, err
	}
	return c.clock.Now().Sub(began), nil
}

// HoldsFor reports whether anything for a subject prefix may be unsent: the holder has any frame, or
// the outbox seems to have a publish under the prefix. It can report true wrongly.
func (c *Conn) HoldsFor(prefix string) bool {
	if c.holder.Holds() {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Contains(c.out.frames, []byte("PUB "+prefix))
}
