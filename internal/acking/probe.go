package acking

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

const (
	// After the answer to a ping, the link counts as alive for answerLife. Pings are at least pingGap apart.
	answerLife = 20 * time.Millisecond
	pingGap    = answerLife / 2
	// remeasureAfter is the age from which a round-trip time is measured again.
	remeasureAfter = time.Second
)

// linkProbe tracks whether a link is alive, and its round-trip time. The plain NAK of a timed retry
// needs a live link: on a stalled one, it could arrive after the fallback has brought the message back.
// A linkProbe does no I/O and reads no clock.
type linkProbe struct {
	pingedAt, answeredAt clock.Instant
	// lastTrip is the last round-trip time. usualTrip is the lower of the last two, so that a single
	// stall does not raise it.
	lastTrip, usualTrip time.Duration
	remeasure           bool
}

// isQuick reports whether the link is fast enough for a ping and then a NAK to arrive within lateLimit.
// If the last ping is old, it also asks takePing for a new one.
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

// takePing reports whether a ping must be sent now, and if so records it as sent. due is when the next
// retry is due.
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
