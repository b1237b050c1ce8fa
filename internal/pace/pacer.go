// Package pace sends delayed NAKs in bursts.
//
// Each delayed NAK resets a consumer's one redelivery timer to 10 ms, so under a
// steady flow of them nothing is redelivered. Bursts leave gaps for the timer.
// They fall on multiples of the wall clock so that the gaps of separate
// connections and hosts line up.
package pace

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/clock"
)

// DefaultPeriod is the time between bursts. Half of it fails when the clocks of
// hosts are 20 ms apart.
const DefaultPeriod = 50 * time.Millisecond

// Period resolves a configured period, where 0 is the default and a negative one is off.
func Period(configured time.Duration) time.Duration {
	return max(cmp.Or(configured, DefaultPeriod), 0)
}

// Held is an ack that waits for its burst: a delayed NAK, or a plain ack that
// would disturb the server's search for due retries.
type Held struct {
	Subject string
	// ConfirmID names the request that waits for the server's answer, or is 0.
	ConfirmID uint64
	// Due is when a NAK's message is to come back. It is 0 for a plain ack.
	Due clock.Instant
	// Offset is added to a NAK's delay, to make up for the consumer's BackOff.
	Offset time.Duration
	// Latest is the last safe moment of the message's lease.
	Latest clock.Instant
}

// AppendBody appends the body to send at the instant now: a NAK carries what
// remains of its delay.
func (h *Held) AppendBody(dst []byte, now clock.Instant) []byte {
	switch {
	case h.Due == 0:
		return append(dst, ack.Ack.String()...)
	case h.Due <= now:
		return append(dst, ack.Nak.String()...)
	case h.Due == clock.Never:
		return acking.AppendDelayedNak(dst, clock.Sum(ack.MaxDelay, h.Offset))
	}
	return acking.AppendDelayedNak(dst, clock.Sum(h.Due.Sub(now), h.Offset))
}

// Sink is where a pacer's acks go.
type Sink interface {
	// Release sends acks, and keeps no reference to the slice.
	Release(acks []Held, now clock.Instant)
	// Online reports whether an ack that is released now goes out now.
	Online() bool
}

// Pacer holds acks until their burst. It runs no timer while it holds nothing.
type Pacer struct {
	period time.Duration
	clock  clock.Clock
	wall   func() time.Time
	sink   Sink

	// releasing is held over a call of the sink, so that Flush also waits for a
	// burst that is on its way. Hold never takes it.
	releasing sync.Mutex
	outgoing  []Held

	mu      sync.Mutex
	alarm   clock.Alarm
	tick    clock.Instant // When the next burst goes.
	acks    []Held
	naks    []Held
	early   []Held     // NAKs that fall due before the burst, soonest first.
	crowded []*Waiting // The consumers for which the burst ends with a NAK.
	closed  bool
}

// New returns a pacer. With a period of 0 it holds nothing.
func New(period time.Duration, c clock.Clock, sink Sink) *Pacer {
	p := &Pacer{period: period, clock: c, wall: time.Now, sink: sink}
	p.alarm = clock.NewAlarm(c, p.ring)
	return p
}

// HoldNak keeps a delayed NAK for the next burst, or until it falls due if that
// is sooner. It reports false if the caller must send the NAK now.
func (p *Pacer) HoldNak(h *Held, now clock.Instant) bool {
	p.mu.Lock()
	defer p.mu.Unlock()

	if p.closed || p.period == 0 {
		return false
	}
	at := min(p.nextTick(now), h.Due)
	switch {
	case at > h.Latest:
		return false
	case at == p.tick:
		p.naks = push(p.naks, h)
	default:
		i, _ := slices.BinarySearchFunc(p.early, h.Due+1, compareDue)
		p.early = slices.Insert(p.early, i, *h)
	}
	p.alarm.Set(at)
	return true
}

// HoldAck keeps a plain ack for the next burst, unless room acks are held
// already. It reports false if the caller must send the ack now.
func (p *Pacer) HoldAck(h *Held, now clock.Instant, room int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()

	if p.closed || p.period == 0 || len(p.acks) >= room || p.nextTick(now) > h.Latest {
		return false
	}
	p.acks = push(p.acks, h)
	p.alarm.Set(p.tick)
	return true
}

// EndWithNak has the next burst end with a NAK for the consumer whose retries w counts.
// Acks that meet the server's search for due retries put it off for 100 ms, and only a
// delayed NAK brings it forward again. A burst without one repeats an earlier one.
func (p *Pacer) EndWithNak(w *Waiting) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hasBurst() && !slices.Contains(p.crowded, w) {
		p.crowded = append(p.crowded, w)
	}
}

// Flush releases all that is held, and returns once the sink has it.
func (p *Pacer) Flush() {
	p.release(func(clock.Instant) {
		p.takeEarly(clock.Never)
		p.takeBurst(clock.Never)
	})
}

// Close flushes the pacer, which holds nothing from then on.
func (p *Pacer) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Flush()
}

// Shrink gives back the memory of past bursts.
func (p *Pacer) Shrink() {
	p.releasing.Lock()
	defer p.releasing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.alarm.IsSet() {
		p.outgoing, p.acks, p.naks, p.early = nil, nil, nil, nil
	}
}

func (p *Pacer) ring() {
	online := p.sink.Online()
	p.release(func(now clock.Instant) {
		p.takeEarly(now)
		switch {
		case now < p.tick:
		case online:
			for _, w := range p.crowded {
				if nak, needed := w.repeat(p.tick.Add(-p.period), now); needed {
					p.naks = append(p.naks, nak)
				}
			}
			p.takeBurst(clock.Never)
		default:
			// A delay would not run down in the write buffer, so it goes on doing so here.
			p.tick = p.tickAfter(now)
			p.takeBurst(p.tick)
		}
	})
}

// release lets take move acks to p.outgoing, and passes those to the sink.
func (p *Pacer) release(take func(now clock.Instant)) {
	p.releasing.Lock()
	defer p.releasing.Unlock()

	p.mu.Lock()
	now := p.clock.Now()
	take(now)
	p.alarm.Clear()
	if len(p.early) > 0 {
		p.alarm.Set(p.early[0].Due)
	}
	if p.hasBurst() {
		p.alarm.Set(p.tick)
	} else {
		p.crowded = nil
	}
	p.mu.Unlock()

	if len(p.outgoing) > 0 {
		p.sink.Release(p.outgoing, now)
		clear(p.outgoing)
		p.outgoing = p.outgoing[:0]
	}
}

func (p *Pacer) takeEarly(dueBy clock.Instant) {
	n := 0
	for n < len(p.early) && p.early[n].Due <= dueBy {
		n++
	}
	p.outgoing = append(p.outgoing, p.early[:n]...)
	p.early = slices.Delete(p.early, 0, n)
}

// takeBurst takes the acks that cannot wait until next. NAKs go last, so that
// the timer that they set fires when the server has worked through the burst.
func (p *Pacer) takeBurst(next clock.Instant) {
	if next == clock.Never && len(p.outgoing)+len(p.acks) == 0 {
		p.outgoing, p.naks = p.naks, p.outgoing // The usual burst needs no copy.
		return
	}
	take := func(h Held) bool {
		if min(h.Due, h.Latest) > next {
			return false
		}
		p.outgoing = append(p.outgoing, h)
		return true
	}
	p.acks = slices.DeleteFunc(p.acks, take)
	p.naks = slices.DeleteFunc(p.naks, take)
}

// Holds reports whether any ack waits.
func (p *Pacer) Holds() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hasBurst() || len(p.early) > 0
}

func (p *Pacer) hasBurst() bool { return len(p.acks)+len(p.naks) > 0 }

// nextTick returns when an ack that is held now would go.
func (p *Pacer) nextTick(now clock.Instant) clock.Instant {
	if p.tick <= now && !p.hasBurst() {
		p.tick = p.tickAfter(now)
	}
	return p.tick
}

// tickAfter reads the wall clock for the phase alone. The wait is monotonic, so a
// clock that jumps can shift a burst but cannot put it off by more than a period.
func (p *Pacer) tickAfter(now clock.Instant) clock.Instant {
	phase := time.Duration(p.wall().UnixNano()) % p.period
	if phase < 0 {
		phase += p.period
	}
	return now.Add(p.period - phase)
}

// push doubles a full slice. Append grows a large one by a quarter, and would copy a burst over and over.
func push(held []Held, h *Held) []Held {
	if len(held) == cap(held) {
		held = slices.Grow(held, len(held))
	}
	return append(held, *h)
}

func compareDue(h Held, due clock.Instant) int { return cmp.Compare(h.Due, due) }
