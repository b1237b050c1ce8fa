package acking

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/conn"
)

// defaultPeriod is the time between bursts. Half of it fails when the clocks of
// hosts are 20 ms apart.
const defaultPeriod = 50 * time.Millisecond

// Settings are the user's choices for delayed NAKs.
type Settings struct {
	// Pacing is the period of the bursts. 0 is the default, and below 0 each NAK goes at once.
	Pacing time.Duration
	// ServerTimed leaves every delay to the server's timer.
	ServerTimed bool
}

// Pacer holds the delayed NAKs of a connection until their burst, and keeps the time of those
// that it can. It runs no timer while it has nothing to do. It is a conn.Holder.
type Pacer struct {
	clock       clock.Clock
	link        link
	serverTimed bool

	// releasing is held over the calls of the link. So frames go out in the order in which they were
	// taken, and Flush also waits for a burst that is on its way. Holding an ack never takes it.
	releasing sync.Mutex
	// lasting frames go out on any link, and perishable ones only on that of the timers.
	lasting, perishable []frame

	mu     sync.Mutex
	alarm  clock.Alarm
	held   burstQueue
	timers timerSet
	off    bool // It is closed, or has no period.
}

func newPacer(s Settings, c clock.Clock, l link) *Pacer {
	p := &Pacer{clock: c, link: l, serverTimed: s.ServerTimed, off: s.Pacing < 0}
	p.held.period, p.held.wall = cmp.Or(s.Pacing, defaultPeriod), time.Now
	p.alarm = clock.NewAlarm(c, p.ring)
	return p
}

// holdNak reports false if the caller must send the NAK now.
func (p *Pacer) holdNak(h *heldAck, now clock.Instant) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.off {
		return false
	}
	until, held := p.held.holdNak(h, now)
	if held {
		p.alarm.Set(until)
	}
	return held
}

// mayTime reports whether a NAK is of the kind whose time the pacer keeps. Even if its fallback
// is lost, the message stays ours until the lease ends. A confirmed NAK must have the exact delay.
func (p *Pacer) mayTime(h *heldAck) bool {
	return !p.serverTimed && h.confirmID == 0 && h.due.Add(leaseRoom) <= h.oursUntil()
}

// holdAck reports false if the caller must send the ack now.
func (p *Pacer) holdAck(h *heldAck, now clock.Instant, room int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.off || !p.held.holdAck(h, now, room) {
		return false
	}
	p.alarm.Set(p.held.tick)
	return true
}

// endWithNak has the next burst end with a NAK for the consumer whose retries w counts.
// Acks that meet the server's search for due retries put it off for 100 ms, and only a
// delayed NAK brings it forward again. A burst without one repeats an earlier one.
func (p *Pacer) endWithNak(w *waitingRetries) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held.hasBurst() && !slices.Contains(p.held.crowded, w) {
		p.held.crowded = append(p.held.crowded, w)
	}
}

// cancelTimer is for a message that has come back.
func (p *Pacer) cancelTimer(key timerKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timers.cancel(key)
}

// LinkUp implements conn.Holder.
func (p *Pacer) LinkUp() { p.release(func(linkID, clock.Instant) {}) }

// Flush sends what is held, and leaves the exact delay of each timed retry to the server. Such
// a NAK must not arrive after its fallback has ended either, so the link has to answer first.
func (p *Pacer) Flush(ctx context.Context) error {
	var timing bool
	p.release(func(_ linkID, now clock.Instant) {
		p.lasting = slices.Grow(p.lasting, p.held.size())
		p.held.takeAll(func(h *heldAck) { p.sendAsAsked(h, now) })
		timing = p.timers.soonest() != clock.Never
	})
	if !timing {
		return nil
	}
	outcome := make(chan bool, 1)
	tested := p.link.current()
	p.ping(tested, func(answered bool) { outcome <- answered })
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answered := <-outcome:
		if !answered {
			return conn.ErrDisconnected
		}
	}
	p.release(func(link linkID, now clock.Instant) {
		if link == tested {
			p.perishable = p.timers.appendAll(p.perishable, now)
		}
	})
	return nil
}

// Close flushes the pacer, which holds and times nothing from then on.
func (p *Pacer) Close(ctx context.Context) {
	p.mu.Lock()
	p.off = true
	p.mu.Unlock()
	if p.Flush(ctx) != nil {
		p.release(func(_ linkID, now clock.Instant) { p.timers.appendAll(nil, now) }) // The fallbacks stand.
	}
}

// Holds reports whether an ack waits that the server has not had in any form.
func (p *Pacer) Holds() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held.wake() != clock.Never
}

// Shrink gives back the memory of past bursts.
func (p *Pacer) Shrink() {
	p.releasing.Lock()
	defer p.releasing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lasting, p.perishable = nil, nil
	p.held.shrink()
	p.timers.shrink()
}

func (p *Pacer) ring() {
	var toTest linkID
	p.release(func(link linkID, now clock.Instant) {
		if link == 0 {
			p.timers.probe.answeredAt = 0
		}
		p.perishable = p.timers.appendDue(p.perishable, now)
		p.lasting = slices.Grow(p.lasting, p.held.size())
		p.held.takeDue(now, link != 0, func(h *heldAck) {
			if !p.mayTime(h) || link == 0 || !p.timers.start(h, now) {
				p.sendAsAsked(h, now)
				return
			}
			fallback := frame{h.ticket.subject, h.Ack}
			fallback.due = h.due.Add(FallbackMargin)
			p.lasting = append(p.lasting, fallback)
		})
		if p.timers.probe.takePing(p.timers.soonest(), now) {
			toTest = link
		}
	})
	if toTest != 0 {
		p.ping(toTest, func(bool) {})
	}
}

func (p *Pacer) sendAsAsked(h *heldAck, now clock.Instant) {
	if h.due > now {
		h.ticket.acker.serverTimedUntil.raise(h.due)
	}
	p.lasting = append(p.lasting, frame{h.ticket.subject, h.Ack})
}

// ping tests a link, and wakes the pacer if a retry waits for the answer.
func (p *Pacer) ping(link linkID, done func(answered bool)) {
	pingedAt := p.clock.Now()
	p.link.ping(func(answered bool) {
		defer done(answered)
		p.mu.Lock()
		defer p.mu.Unlock()
		if now := p.clock.Now(); answered && link == p.timers.link {
			if p.timers.probe.answered(pingedAt, now); p.timers.soonest() <= now {
				p.alarm.Set(now)
			}
		}
	})
}

// release lets take fill p.lasting and p.perishable, and passes those to the link.
func (p *Pacer) release(take func(link linkID, now clock.Instant)) {
	p.releasing.Lock()
	defer p.releasing.Unlock()
	link := p.link.current()

	p.mu.Lock()
	now := p.clock.Now()
	p.perishable = p.timers.follow(p.perishable, link, now)
	take(link, now)
	p.alarm.Clear()
	p.alarm.Set(min(p.held.wake(), p.timers.wake(now)))
	p.mu.Unlock()

	if len(p.perishable) > 0 && link != 0 {
		p.link.release(p.perishable, now, link)
	}
	if len(p.lasting) > 0 {
		p.link.release(p.lasting, now, 0)
	}
	clear(p.perishable)
	clear(p.lasting)
	p.perishable, p.lasting = p.perishable[:0], p.lasting[:0]
}
