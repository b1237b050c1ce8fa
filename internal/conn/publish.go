package conn

import (
	"context"
	"fmt"

	"github.com/reprise-go/reprise/internal/wire"
)

// reservedRoom is the space above the publishers' limit for acks, pulls and PONGs.
const reservedRoom = 8 << 20

// Publish queues a message whose subjects and header have been checked. It waits
// while the outbox is full. After an error, nothing has been or will be sent.
func (c *Conn) Publish(ctx context.Context, p *wire.Pub) error {
	c.mu.Lock()
	err := c.admit(ctx, p)
	if err == nil {
		if c.enqueue(p); len(p.Data) >= directSize {
			c.writeNow()
		} else {
			c.wakeWriter()
		}
	}
	c.mu.Unlock()
	return err
}

// admit waits until p may be queued. A message that is larger than the limit
// passes as soon as the outbox is below it.
func (c *Conn) admit(ctx context.Context, p *wire.Pub) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for c.phase < phaseFlushing && len(c.out.frames) >= c.publishLimit() {
		if c.publishLimit() < 0 {
			return ErrDisconnected
		}
		if err := c.room.Wait(ctx, &c.mu); err != nil {
			return fmt.Errorf("%w: %w", ErrBufferFull, err)
		}
	}
	if c.phase >= phaseFlushing {
		return c.phaseError(phaseFlushing)
	}
	return checkFits(c.Info(), p.BodySize(), p.Header != "")
}

func (c *Conn) publishLimit() int {
	if c.link == nil {
		return c.cfg.ReconnectBuffer
	}
	return c.cfg.WriteBuffer
}

// enqueue appends a publish to the outbox and counts it. Every publish goes through here. The caller
// holds c.mu.
func (c *Conn) enqueue(p *wire.Pub) {
	c.out.makeRoom(p.BodySize())
	c.out.frames = wire.AppendPub(c.out.frames, p)
	c.outMsgs++
	c.outBytes += uint64(p.BodySize())
}

// Handling says how soon a frame is written, and what becomes of it if its link breaks first.
type Handling uint8

const (
	// Lasting frames are sent on the next link if theirs breaks before they are written.
	Lasting Handling = iota
	// Perishable frames are dropped if their link breaks, and are refused while there is no link.
	Perishable
	// Lingering frames are Lasting, and may wait a millisecond to share a write with others.
	Lingering
)

// Send queues an ack or a pull in the reserved room. It never waits.
func (c *Conn) Send(p *wire.Pub, handling Handling) error {
	c.mu.Lock()
	err := c.reserve(handling)
	if err == nil {
		c.enqueue(p)
		c.wakeWriterFor(handling)
	}
	c.mu.Unlock()
	return err
}

// SendTo is like Send for a message without a header, such as an ack or an info request. If requestID
// is not 0, it must come from Expect, and the message gets that request's reply subject.
func (c *Conn) SendTo(subject string, requestID uint64, body []byte, handling Handling) error {
	p := wire.Pub{Subject: subject, Data: body}
	c.requests.address(&p, requestID)
	return c.Send(&p, handling)
}

func (c *Conn) reserve(handling Handling) error {
	switch {
	case c.phase >= phaseClosed:
		return c.endErr
	case handling == Perishable && c.link == nil:
		return ErrDisconnected
	case c.reservedRoomFull():
		return ErrBufferFull
	case handling == Perishable:
		c.hurryReader() // A pull may be for a caller who waits.
		c.out.perishable = append(c.out.perishable, len(c.out.frames))
	}
	return nil
}

// reservedRoomFull reports whether the outbox has used up reservedRoom too. It allows for one publish of
// the largest size beyond the publishers' limit, which admit lets through.
func (c *Conn) reservedRoomFull() bool {
	if len(c.out.frames) < reservedRoom {
		return false
	}
	publishers := int64(max(c.cfg.WriteBuffer, c.cfg.ReconnectBuffer))
	return int64(len(c.out.frames)-reservedRoom)-min(c.Info().MaxPayload, wire.MaxBody) >= publishers
}
