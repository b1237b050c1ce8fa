package conn

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

const (
	// closeTimeout bounds how long Close waits for a server that does not answer.
	closeTimeout = 2 * time.Second
	// drainTimeout bounds a drain whose context has no deadline.
	drainTimeout = 30 * time.Second
)

// Close sends what is queued or held, ends the connection and joins its goroutines.
func (c *Conn) Close() error {
	if c.inDial() {
		go c.shutdown(nil)
		return nil
	}
	first := c.shutdown(nil)
	c.awaitEnd()
	if !first {
		return nil
	}
	return c.closeErr
}

// inDial reports whether the caller runs on the supervisor's goroutine, as a dialer or a credentials
// callback does. Such a caller must not wait for the connection to end, since that waits for the supervisor.
func (c *Conn) inDial() bool { return goroutineID() == c.supervisorID.Load() }

func (c *Conn) awaitEnd() {
	<-c.done
	c.events.wait(closeTimeout)
}

// Ended returns the error that calls get once the connection is closed, and nil before.
func (c *Conn) Ended() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.phaseError(phaseClosing)
}

// Drained reports whether a drain has ended the connection, or is about to.
func (c *Conn) Drained() bool { return c.drained.Load() }

// Cause returns why the connection closed by itself, if it did.
func (c *Conn) Cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// advance raises the phase to the given one, and returns the members. It reports false if the
// connection had reached that phase already.
func (c *Conn) advance(to phase, cause error) ([]Member, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.phase >= to {
		return nil, false
	}
	if c.phase = to; to == phaseClosing {
		if c.cause, c.endErr = cause, ErrClosed; cause != nil {
			c.endErr = fmt.Errorf("%w: %w", ErrClosed, cause)
		}
	}
	c.room.Broadcast()
	c.changed.Broadcast()
	return c.listMembers(), true
}

// shutdown ends the connection, unless another call is doing so. The cause is nil
// when the user asked for it.
func (c *Conn) shutdown(cause error) (first bool) {
	members, first := c.advance(phaseClosing, cause)
	if !first {
		return false
	}
	for _, m := range members {
		m.Close(c.endErr)
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	c.holder.Close(ctx)

	// After the first round trip the last deliveries have arrived, and have been handed back. The
	// second confirms that the server has those NAKs.
	err := c.roundTrip(ctx)
	c.advance(phaseClosed, nil)
	if err == nil {
		err = c.roundTrip(ctx)
	}
	c.stop()
	<-c.stopped

	c.mu.Lock()
	if err != nil && (len(c.out.frames) > 0 || ctx.Err() != nil) {
		c.closeErr = ErrUnsent
	}
	c.out = outbox{}
	c.mu.Unlock()
	c.requests.takeAll().fail(c.endErr)
	c.Emit(Event{Kind: EventClosed, Err: cause})
	close(c.done)
	return true
}

// Drain lets every member finish, flushes and closes. If ctx ends first it closes at once. When it is
// called from a member's callback, it starts the drain and returns without waiting.
func (c *Conn) Drain(ctx context.Context) error {
	if c.Ended() != nil {
		if !c.inDial() {
			c.awaitEnd()
		}
		return c.Cause()
	}
	c.noteDrainEnd(ctx)
	members, _ := c.advance(phaseDraining, nil)
	for _, m := range members {
		m.Drain()
	}
	if c.InLoop() || c.inDial() {
		go func() { _ = c.finishDrain(context.WithoutCancel(ctx)) }()
		return nil
	}
	return c.finishDrain(ctx)
}

func (c *Conn) noteDrainEnd(ctx context.Context) {
	end := c.clock.Now().Add(drainTimeout)
	if deadline, bounded := ctx.Deadline(); bounded {
		end = c.clock.At(deadline)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drainEnd = cmp.Or(c.drainEnd, end)
}

// DrainEnd returns when the drain gives up, or 0 if none has begun.
func (c *Conn) DrainEnd() clock.Instant {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.drainEnd
}

func (c *Conn) finishDrain(ctx context.Context) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, drainTimeout)
		defer cancel()
	}
	err := c.awaitMembers(ctx)
	if err == nil {
		c.advance(phaseFlushing, nil)
		err = c.Flush(ctx)
	}
	if err == nil {
		c.drained.Store(true)
	}
	if closeErr := c.Close(); c.drained.Load() { // By this call, or by another that closed first.
		return closeErr
	}
	return fmt.Errorf("reprise: drain: %w", err)
}

func (c *Conn) awaitMembers(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.members) > 0 && c.phase < phaseClosing {
		if err := c.changed.Wait(ctx, &c.mu); err != nil {
			return err
		}
	}
	return nil
}
