package limit

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// A key without messages forgets its failures after these times: the first while its breaker
// is closed, and the second from the end of a cooldown.
const forgetFailures, forgetOpen = time.Minute, 10 * time.Minute

// Result is what a call says of the health of its key.
type Result uint8

const (
	// Inconclusive says nothing, as a permanent failure does. After such a probe the next may start at once.
	Inconclusive Result = iota
	// Succeeded ends a row of failures.
	Succeeded
	// Failed adds to it.
	Failed
	// Snoozed is no failure, but after such a probe there is another cooldown.
	Snoozed
)

// Verdict is the end of a call.
type Verdict struct {
	Result Result
	Probe  bool
	// Cooldown is the time until the next probe, should this call open the breaker or leave it open.
	Cooldown time.Duration
	// Key and Err are for whoever reports a change.
	Key string
	Err error
}

// Breaker is a key's circuit breaker. The zero value is closed.
type Breaker struct {
	// Failures counts those in a row, and Probes the failed probes since it opened.
	Failures int `json:"failures,omitempty"`
	Probes   int `json:"probes,omitempty"`
	// OpenUntil is when the next probe may start, or 0 while it is closed.
	OpenUntil clock.Instant `json:"open_until_ns,omitempty"`
}

// IsOpen reports whether only a probe may start.
func (b *Breaker) IsOpen() bool { return b.OpenUntil != 0 }

// Record takes a verdict, and reports whether it has opened or closed the breaker, or begun another cooldown.
func (b *Breaker) Record(r *Rules, v *Verdict, now clock.Instant) (changed bool) {
	switch wasOpen := b.IsOpen(); {
	case v.Result == Inconclusive, wasOpen && !v.Probe: // A call from before it opened is old news.
		return false
	case v.Result == Succeeded:
		*b = Breaker{}
		return wasOpen
	case v.Result == Failed && wasOpen:
		b.Probes++
	case v.Result == Failed:
		if b.Failures++; b.Failures < r.Failures {
			return false
		}
	case !wasOpen:
		return false
	}
	b.OpenUntil = now.Add(max(v.Cooldown, 0))
	return true
}

// KeepUntil returns until when a key that has no messages remembers the breaker.
func (b *Breaker) KeepUntil(now clock.Instant) clock.Instant {
	switch {
	case b.IsOpen():
		return max(b.OpenUntil, now).Add(forgetOpen)
	case b.Failures > 0:
		return now.Add(forgetFailures)
	}
	return now
}
