package conn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
)

// steadyAfter is how long a link must last for the next reconnect to start without a delay. A server
// that accepts and then hangs up would otherwise be dialled in a tight loop.
const steadyAfter = time.Second

var errForcedReconnect = errors.New("a reconnect was asked for")

// supervise runs one link after another, until ctx ends or no server is left.
func (c *Conn) supervise(ctx context.Context, l *link) {
	c.supervisorID.Store(goroutineID())
	var err error
	round := 0
	if l == nil {
		round = 1
		l, err = c.redial(ctx, &round)
	}
	for err == nil {
		began := c.clock.Now()
		if err = c.serve(ctx, l); err != nil {
			break
		}
		if c.clock.Now().Sub(began) >= steadyAfter || errors.Is(l.cause, errForcedReconnect) {
			round = 0
		}
		l, err = c.redial(ctx, &round)
	}
	close(c.stopped)
	c.shutdown(err)
}

// serve runs a link until it breaks. It returns an error if the connection must not reconnect.
func (c *Conn) serve(ctx context.Context, l *link) error {
	var pumps sync.WaitGroup
	var unsent batch
	pumps.Go(func() { l.fail(c.readLoop(l)) })
	pumps.Go(func() { unsent = c.writeLoop(l) })
	c.keepAlive(ctx, l)

	_ = l.socket.Close() // Not the TLS stream, whose close alert could block on a dead peer.
	c.mu.Lock()
	c.link = nil
	c.writable.Signal()
	requests := c.requests.takeAll()
	c.mu.Unlock()
	pumps.Wait()
	l.close()
	c.detach(&unsent)

	if ctx.Err() != nil {
		requests.fail(ErrClosed)
		return ctx.Err()
	}
	lost := fmt.Errorf("%w: %w", ErrDisconnected, l.cause)
	c.Emit(Event{Kind: EventDisconnected, Server: l.url, Err: lost})
	requests.fail(lost)
	if c.refusedForGood(l.server, l.cause) || c.cfg.MaxReconnects < 0 {
		return lost
	}
	return nil
}

// keepAlive pings the server, and returns once the link has failed. It fails the link itself if the
// server stops answering or ctx ends.
func (c *Conn) keepAlive(ctx context.Context, l *link) {
	var ticks, probeEnd <-chan time.Time
	if c.cfg.PingInterval > 0 {
		ticker := time.NewTicker(c.cfg.PingInterval)
		defer ticker.Stop()
		ticks = ticker.C
	}
	var unanswered atomic.Int32
	var probing atomic.Bool
	for {
		select {
		case <-l.broken:
			return
		case <-ctx.Done():
			l.fail(ErrClosed)
		case <-ticks:
			if n := int(unanswered.Add(1)); n > c.cfg.MaxPingsOut {
				l.fail(fmt.Errorf("%w: %d pings had no answer", ErrStaleConnection, n-1))
				continue
			}
			c.shrinkBuffers()
			c.Barrier(func(ponged bool) {
				if unanswered.Store(0); ponged {
					l.parser.Shrink() // This runs on the reader.
				}
			})
		case <-l.probe:
			if probing.CompareAndSwap(false, true) {
				probeEnd = time.After(c.cfg.ConnectTimeout)
				c.Barrier(func(bool) { probing.Store(false) })
			}
		case <-probeEnd:
			if probing.Load() {
				l.fail(fmt.Errorf("%w: a ping had no answer within %v", ErrStaleConnection, c.cfg.ConnectTimeout))
			}
		}
	}
}

func (c *Conn) shrinkBuffers() {
	c.holder.Shrink()
	c.requests.shrink()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out.shrink()
	c.barriers.Shrink()
}

// redial tries the pool, round after round, until a server accepts, and attaches that link.
func (c *Conn) redial(ctx context.Context, round *int) (*link, error) {
	for {
		if *round > 0 {
			if err := wait.Sleep(ctx, c.cfg.ReconnectDelay(*round)); err != nil {
				return nil, err
			}
		}
		*round++
		l, err := c.dialRound(ctx, true)
		switch {
		case err == nil:
			c.attach(l)
			return l, nil
		case ctx.Err() != nil || isFinal(err) || len(c.pool.round()) == 0:
			return nil, err
		}
		c.reportOutage(err)
	}
}

// attach makes l the current link. Subscriptions go out before what was queued.
func (c *Conn) attach(l *link) {
	c.outage = outage{}
	c.mu.Lock()
	c.info.Store(l.info)
	dropped := c.screen(l.info)
	c.out.prepend(&batch{frames: c.restoreSubs()})
	c.link, c.writeDue, l.upAt = l, true, c.clock.Now()
	c.links++
	kind := EventReconnected
	if c.links == 1 {
		kind = EventConnected
	}
	c.changed.Broadcast()
	members := c.listMembers()
	c.mu.Unlock()

	c.holder.LinkUp()
	for _, m := range members {
		m.LinkUp()
	}
	c.Emit(Event{Kind: kind, Server: l.url})
	c.reportDropped(l, dropped)
	c.handleInfo(l, l.info)
}

// detach clears up after a link whose reader and writer have ended.
func (c *Conn) detach(unsent *batch) {
	c.mu.Lock()
	c.out.salvage(unsent)
	c.subs.dropTransient()
	barriers := c.barriers
	c.barriers, c.subSincePing = barrierQueue{}, nil
	c.changed.Broadcast()
	c.room.Broadcast()
	members := c.listMembers()
	c.mu.Unlock()

	for _, m := range members {
		m.LinkDown()
	}
	for barriers.Len() > 0 {
		barriers.Pop().pass(false)
	}
}

// Probe tests the link now, and replaces it if the server does not answer within
// the connect timeout. It is for a caller that has heard nothing for too long.
func (c *Conn) Probe() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		select {
		case c.link.probe <- struct{}{}:
		default:
		}
	}
}

// Reconnect drops the link once the server has all that was queued, and waits for the next.
func (c *Conn) Reconnect(ctx context.Context) error {
	if c.cfg.MaxReconnects < 0 {
		return fmt.Errorf("%w: MaxReconnects turns reconnecting off", ErrInvalidConfig)
	}
	c.mu.Lock()
	old, err := c.link, c.phaseError(phaseDraining)
	c.mu.Unlock()
	if err != nil {
		return err
	}
	if old != nil {
		// The caller may want a new link because this one is dead, so the flush may fail.
		grace, cancel := context.WithTimeout(ctx, closeTimeout)
		_ = c.ping(grace)
		cancel()
		old.fail(errForcedReconnect)
	}
	return c.awaitLink(ctx, old)
}

// awaitLink waits for a link other than old.
func (c *Conn) awaitLink(ctx context.Context, old *link) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if err := c.phaseError(phaseClosing); err != nil || c.link != nil && c.link != old {
			return err
		}
		if err := c.changed.Wait(ctx, &c.mu); err != nil {
			return err
		}
	}
}
