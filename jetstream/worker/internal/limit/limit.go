// Package limit has the arithmetic of one key's limits: its rate, its circuit breaker, and how workers
// divide both, and the key's concurrency, when the limits are shared. It does no I/O and reads no clock.
package limit

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// Rules are the limits of each key. A zero field means no limit of that kind.
type Rules struct {
	Concurrency int
	// Interval is the time between two starts. After a quiet time, Burst starts may come at
	// once. Burst is at least 1.
	Interval time.Duration
	Burst    int
	// Failures is how many consecutive failures open the breaker.
	Failures int
}

// Any reports whether there is a limit.
func (r *Rules) Any() bool { return r.Concurrency > 0 || r.Interval > 0 || r.Failures > 0 }

// timerSlack is how late a timer may fire without costing the key any of its rate.
const timerSlack = 2 * time.Millisecond

// RateState is all the state of a key's rate limit: the instant of its next start, if its starts were evenly
// spaced. Unlike a count in fixed windows, it lets no extra starts through where two windows meet.
type RateState clock.Instant

// Allows returns the earliest instant of the next start, with the burst taken into account.
func (s RateState) Allows(r *Rules) clock.Instant {
	return clock.Instant(s).Add(-time.Duration(r.Burst-1) * r.Interval)
}

// From returns the state of a key that has had nothing to start until now.
func (s RateState) From(now clock.Instant) RateState { return max(s, RateState(now)) }

// Next returns the instant at which a start that happens now is booked.
func (s RateState) Next(now clock.Instant) clock.Instant {
	return max(clock.Instant(s), now.Add(-timerSlack))
}

// After returns the state after a start that happens now.
func (s RateState) After(r *Rules, now clock.Instant) RateState {
	return RateState(s.Next(now).Add(r.Interval))
}
