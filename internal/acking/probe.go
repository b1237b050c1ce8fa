package acking

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

const (
	// An answer shows for answerLife that its link carries frames. Pings are half of that apart.
	answerLife = 20 * time.Millisecond
	pingGap    = answerLife / 2
	// remeasureAfter is the age from which a round-trip time is measured again.
	remeasureAfter = time.Second
)

// linkProbe knows whether a link carries frames, and how quickly. A plain NAK that is
// written to a stalled link could arrive after its fallback has brought the message back.
// It does no I/O and reads no clock.
type linkProbe struct {
	pingedAt, answeredAt clock.Instant
	// lastTrip is the last round-trip time. usualTrip is the lower of the last two, which one stall does not raise.
	lastTrip, usualTrip time.Duration
	remeasure           bool
}

// isQuick reports whether a ping and then a NAK would get there in time.
func (p *linkProbe) isQuick(now clock.Instant) bool {
	p.remeasure = p.pingedAt == 0 || now.Sub(p.pingedAt) > remeasureAfter
	return p.usualTrip <= lateLimit/2
}

func (p *linkProbe) isAlive(now clock.Instant) bool {
	return p.answeredAt != 0 && now.Sub(p.answeredAt) <= answerLife
}

// nextPing returns when to ping, so that the answer comes just before a retry is due.
func (p *linkProbe) nextPing(due clock.Instant) clock.Instant {
	if due == clock.Never {
		return clock.Never
	}
	return max(due.Add(-p.usualTrip-pingGap), p.pingedAt.Add(pingGap))
}

// takePing reports whether to ping now.
func (p *linkProbe) takePing(due, now clock.Instant) bool {
	if !p.remeasure && now < p.nextPing(due) {
		return false
	}
	p.pingedAt, p.remeasure = now, false
	return true
}

func (p *linkProbe) answered(pingedAt, now clock.Instant) {
	trip := now.Sub(pingedAt)
	p.answeredAt, p.lastTrip, p.usualTrip = now, trip, min(trip, p.lastTrip)
}
