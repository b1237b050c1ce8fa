package receive

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
	"github.com/reprise-go/reprise/internal/pull"
)

const (
	// sweepEvery is the longest time between two sweeps, and so bounds how long a settled message is
	// kept. During a drain, sweeps are drainPoll apart.
	sweepEvery, drainPoll = time.Second, 5 * time.Millisecond
	// drainSettleWait is how long a drain waits for messages that the caller may never settle. The time
	// starts afresh whenever a message is settled.
	drainSettleWait = 2 * time.Second
	// add sweeps when the list has grown to twice its length after the last sweep, plus sweepSlack.
	sweepSlack = 64
)

// handout is a delivery that has been given to the caller, and is not yet known to be settled.
type handout struct {
	delivery *Delivery
	// renewal is nil if the lease is not renewed. Otherwise the lease is renewed until this context ends.
	renewal context.Context
	// inDrain says that it was handed out during a drain.
	inDrain bool
}

// handouts tracks the deliveries that the caller has and has not settled: every message of a Fetch, and
// every message that was received with Renew. It renews leases where that was asked for, and makes a
// drain wait for the messages. It is a member of the connection while it tracks any.
type handouts struct {
	source *Source

	mu      sync.Mutex
	alarm   clock.Alarm
	all     []handout
	sweepAt int // The length at which add sweeps.
	joined  bool
	// giveUpAt is when a drain stops waiting for the messages that are not being renewed, or 0 before a drain.
	giveUpAt clock.Instant

	// No pull is open while the caller works on the batch of a Fetch with Renew. These fields are for
	// the keepalive pulls, which prevent the server from deleting the consumer or taking the pin away meanwhile.
	fetched  bool
	priority pull.Priority
	pulledAt clock.Instant
}

// add starts to track the first n deliveries of a session's buffer. The caller holds the session's
// lock. The session is still a member of the connection, so a drain cannot finish before h has joined.
func (h *handouts) add(s *session, n int, renewal context.Context) { //nolint:revive // The context is kept, and bounds no call.
	src, takesAcks := h.source, s.limits().TakesAcks()
	if n == 0 || !takesAcks && (renewal == nil || s.mode != pull.Once) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	now := src.clock.Now()
	joining := !h.joined
	if joining {
		if h.joined = src.engine.Adopt(h); !h.joined {
			return
		}
	}
	// Check for a drain here. One that has begun may not have called the session's Drain yet, and does
	// not call that of a member that joins later.
	inDrain := (s.err != nil || joining) && src.engine.Status() == conn.Draining
	if inDrain && h.giveUpAt == 0 {
		h.beginDrain(now)
	}
	if renewal != nil && s.mode == pull.Once {
		h.fetched, h.priority = true, s.priority
		h.pulledAt = s.machine.PulledAt()
	}
	switch {
	case !takesAcks:
		clear(h.all) // These messages are never settled, so the next Fetch ends the keepalive for the last batch.
		h.all = h.all[:0]
	case len(h.all) >= h.sweepAt || s.mode == pull.Once && len(h.all) <= 2*n:
		h.dropFinished(now)
	}
	for i := range n {
		h.all = append(h.all, handout{*s.buffer.At(i), renewal, inDrain})
	}
	h.alarm.Set(h.nextSweep(now))
}

func (h *handouts) dropFinished(now clock.Instant) {
	before := len(h.all)
	h.all = slices.DeleteFunc(h.all, func(o handout) bool { return o.delivery.ticket.Finished() })
	if h.sweepAt = 2*len(h.all) + sweepSlack; h.giveUpAt != 0 && len(h.all) < before {
		h.restartDrainWait(now)
	}
}

func (h *handouts) nextSweep(now clock.Instant) clock.Instant {
	if h.giveUpAt != 0 {
		return now.Add(drainPoll)
	}
	at := now.Add(sweepEvery)
	if l := h.source.Limits(); l.TakesAcks() {
		at = min(at, now.Add(l.CheckInterval()))
	}
	return min(at, h.keepAliveDeadline())
}

// sweep is called by the alarm. It drops the handouts that are settled or lost, renews the leases of
// the others, and sends a keepalive pull if one is due.
func (h *handouts) sweep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.alarm.Clear()
	src, now := h.source, h.source.clock.Now()
	h.dropFinished(now)

	takesAcks := src.Limits().TakesAcks()
	var renewing, lost int
	h.all = slices.DeleteFunc(h.all, func(o handout) bool {
		switch {
		case o.renewal == nil || o.renewal.Err() != nil:
			return o.delivery.Lapsed() || !o.inDrain && h.giveUpAt != 0 && now >= h.giveUpAt
		case !takesAcks:
			renewing++
			return h.giveUpAt != 0
		}
		_, held := o.delivery.KeepLease(now)
		if held {
			renewing++
		} else {
			lost++
		}
		return !held
	})
	if lost > 0 {
		src.report(fmt.Errorf("%w for %d messages whose renewal the server did not confirm, so they may be delivered again", ack.ErrLeaseLost, lost))
	}
	if h.fetched = h.fetched && renewing > 0; now >= h.keepAliveDeadline() {
		h.keepAlive(now)
	}
	if len(h.all) > 0 {
		h.alarm.Set(h.nextSweep(now))
	} else {
		h.leave()
	}
}

func (h *handouts) keepAliveDeadline() clock.Instant {
	src := h.source
	if !h.fetched {
		return clock.Never
	}
	interval := src.Limits().Pull.KeepAliveInterval(src.fetchPin.Load() != nil)
	if interval <= 0 || src.snapshot.Load() {
		return clock.Never
	}
	return h.pulledAt.Add(interval)
}

func (h *handouts) keepAlive(now clock.Instant) {
	var pin string
	if p := h.source.fetchPin.Load(); p != nil {
		pin = *p
	}
	h.pulledAt = now
	r := pull.KeepAliveRequest(h.priority, pin)
	_ = h.source.sendPull(&r, h.source.engine.NewInbox()+".") // Without a link, no keepalive is possible.
}

func (h *handouts) leave() {
	h.all, h.sweepAt, h.joined, h.fetched = nil, 0, false, false
	h.alarm.Clear()
	h.source.engine.Leave(h)
}

func (h *handouts) beginDrain(now clock.Instant) {
	h.restartDrainWait(now)
	h.alarm.Set(now)
}

// restartDrainWait restarts the wait of drainSettleWait. It takes at most half of the time that the drain has
// left, so that a short drain still has time to flush.
func (h *handouts) restartDrainWait(now clock.Instant) {
	h.giveUpAt = now.Add(min(drainSettleWait, h.source.engine.DrainEnd().Sub(now)/2))
}

// Drain implements conn.Member.
func (h *handouts) Drain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.beginDrain(h.source.clock.Now())
}

// Close implements conn.Member.
func (h *handouts) Close(error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leave()
}

func (*handouts) LinkUp()                       {}
func (*handouts) LinkDown()                     {}
func (*handouts) Refused(*conn.PermissionError) {}
