package limit

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// A key without messages forgets the state of its breaker. A closed breaker's failures are forgotten
// after forgetFailures. An open breaker is forgotten forgetOpen after the end of its cooldown.
const forgetFailures, forgetOpen = time.Minute, 10 * time.Minute

// Result is what one call of the handler says about the health of its key.
type Result uint8

const (
	// Inconclusive says nothing about the key, as with a permanent failure. After an inconclusive probe,
	// the next probe may start at once.
	Inconclusive Result = iota
	// Succeeded resets the count of consecutive failures.
	Succeeded
	// Failed adds one to that count.
	Failed
	// Snoozed is not a failure, but a probe that snoozes begins another cooldown.
	Snoozed
)

// Verdict describes how a call ended, for the breaker of its key.
type Verdict struct {
	Result Result
	// Probe says that the call was the one that an open breaker lets through after a cooldown.
	Probe bool
	// Cooldown is the time until the next probe, should this call open the breaker or leave it open.
	Cooldown time.Duration
	// Key and Err are only passed on, to whoever reports a change of the breaker.
	Key string
	Err error
}

// Breaker is a key's circuit breaker. The zero value is closed.
type Breaker struct {
	// Failures counts consecutive failures. Probes counts the probes that have failed since the breaker opened.
	Failures int `json:"failures,omitempty"`
	Probes   int `json:"probes,omitempty"`
	// OpenUntil is when the next probe may start, or 0 while the breaker is closed.
	OpenUntil clock.Instant `json:"open_until_ns,omitempty"`
}

// IsOpen reports whether only a probe may start.
func (b *Breaker) IsOpen() bool { return b.OpenUntil != 0 }

// Record applies a verdict. It reports whether the breaker has opened, closed or begun another cooldown.
func (b *Breaker) Record(r *Rules, v *Verdict, now clock.Instant) (changed bool) {
	switch wasOpen := b.IsOpen(); {
	case v.Result == Inconclusive, wasOpen && !v.Probe: // A call that started before the breaker opened does not count.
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
