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

// defaultPeriod is the time between bursts. Half this period would fail for hosts whose clocks are 20
// ms apart.
const defaultPeriod = 50 * time.Millisecond

// Settings are the user's choices for delayed NAKs.
type Settings struct {
	// Pacing is the period of the bursts. 0 is the default, and below 0 each NAK goes at once.
	Pacing time.Duration
	// ServerTimed leaves every delay to the server's timer.
	ServerTimed bool
}

// Pacer holds the delayed NAKs of a connection until their burst, and runs the timers of timed retries.
// Its alarm is set only while it has something to do. It implements conn.Holder.
type Pacer struct {
	clock       clock.Clock
	link        link
	serverTimed bool

	// releasing is held while frames are taken and passed to the link. So frames go out in the order in
	// which they were taken, and Flush also waits for a burst that is being sent. holdNak and holdAck
	// never take this lock.
	releasing sync.Mutex
	// These collect the frames of one call of takeAndSend. The lasting frames may go out on any link, and
	// the perishable ones only on the link on which their timers ran.
	lasting, perishable []frame

	mu     sync.Mutex
	alarm  clock.Alarm
	held   burstQueue
	timers timerSet
	off    bool // The pacer is closed, or pacing is turned off.
}

func newPacer(s Settings, c clock.Clock, l link) *Pacer {
	p := &Pacer{clock: c, link: l, serverTimed: s.ServerTimed, off: s.Pacing < 0}
	p.held.period, p.held.wall = cmp.Or(s.Pacing, defaultPeriod), time.Now
	p.alarm = clock.NewAlarm(c, p.onAlarm)
	return p
}

// holdNak holds a delayed NAK for its burst. It reports false if the caller must send the NAK now.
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

// mayTime reports whether a delayed NAK may become a timed retry. The NAK must fall due well within its
// lease, so that no other client can have the message by then even if the fallback is lost. It must not
// be a confirmed NAK, which has to carry the exact delay.
func (p *Pacer) mayTime(h *heldAck) bool {
	return !p.serverTimed && h.confirmID == 0 && h.due.Add(leaseMargin) <= h.oursUntil()
}

// holdAck holds a plain ack for the next burst. It reports false if the caller must send the ack now.
func (p *Pacer) holdAck(h *heldAck, now clock.Instant, room int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.off || !p.held.holdAck(h, now, room) {
		return false
	}
	p.alarm.Set(p.held.tick)
	return true
}

// endWithNak makes the next burst end with a delayed NAK for the consumer whose retries w counts. If
// the burst has no such NAK, an earlier one is repeated.
//
// An ack that interrupts the server's search for due retries puts the search off for 100 ms. Only a
// delayed NAK brings the search forward again.
func (p *Pacer) endWithNak(w *waitingRetries) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held.hasBurst() && !slices.Contains(p.held.needNak, w) {
		p.held.needNak = append(p.held.needNak, w)
	}
}

// cancelTimer cancels the timed retry of a message that has been delivered again.
func (p *Pacer) cancelTimer(key timerKey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timers.cancel(key)
}

// LinkUp implements conn.Holder.
func (p *Pacer) LinkUp() { p.takeAndSend(func(linkID, clock.Instant) {}) }

// Flush sends all held acks, and turns each timed retry over to the server with a NAK that has the
// exact remaining delay. Such a NAK must not arrive after the fallback has brought the message back, so
// Flush first checks with a ping that the link is alive.
func (p *Pacer) Flush(ctx context.Context) error {
	var timing bool
	p.takeAndSend(func(_ linkID, now clock.Instant) {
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
	p.takeAndSend(func(link linkID, now clock.Instant) {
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
		p.takeAndSend(func(_ linkID, now clock.Instant) { p.timers.appendAll(nil, now) }) // Drop the timers. The fallbacks remain.
	}
}

// Holds reports whether an ack is held for a burst. Timed retries do not count, since the server has
// their fallbacks.
func (p *Pacer) Holds() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held.nextWake() != clock.Never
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

func (p *Pacer) onAlarm() {
	var toTest linkID
	p.takeAndSend(func(link linkID, now clock.Instant) {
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

// ping tests a link. When the server answers, it records the round trip, and wakes the pacer if a due
// retry was waiting for the answer.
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

// takeAndSend calls take, under p.mu, to fill p.lasting and p.perishable. It then sets the alarm anew, and
// passes the frames to the link.
func (p *Pacer) takeAndSend(take func(link linkID, now clock.Instant)) {
	p.releasing.Lock()
	defer p.releasing.Unlock()
	link := p.link.current()

	p.mu.Lock()
	now := p.clock.Now()
	p.perishable = p.timers.switchLink(p.perishable, link, now)
	take(link, now)
	p.alarm.Clear()
	p.alarm.Set(min(p.held.nextWake(), p.timers.nextWake(now)))
	p.mu.Unlock()

	if len(p.perishable) > 0 && link != 0 {
		p.link.sendHeld(p.perishable, now, link)
	}
	if len(p.lasting) > 0 {
		p.link.sendHeld(p.lasting, now, 0)
	}
	clear(p.perishable)
	clear(p.lasting)
	p.perishable, p.lasting = p.perishable[:0], p.lasting[:0]
}
