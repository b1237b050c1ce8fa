// Package limit has the arithmetic of one key's limits: its pace, its circuit breaker, and how
// workers divide them when they are shared. It does no I/O and reads no clock.
package limit

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// Rules are the limits of each key. A zero field sets none.
type Rules struct {
	Concurrency int
	// Interval is the time between two starts, of which Burst may come at once. Burst is at least 1.
	Interval time.Duration
	Burst    int
	// Failures in a row open the breaker.
	Failures int
}

// Any reports whether there is a limit.
func (r *Rules) Any() bool { return r.Concurrency > 0 || r.Interval > 0 || r.Failures > 0 }

// lateness is how late a timer may ring without costing the key any of its rate.
const lateness = 2 * time.Millisecond

// Pace is the instant of a key's next start, if all its starts were evenly spaced. Unlike
// a count in fixed windows, it lets no more through where two windows meet.
type Pace clock.Instant

// Allows returns when the next start may be.
func (p Pace) Allows(r *Rules) clock.Instant {
	return clock.Instant(p).Add(-time.Duration(r.Burst-1) * r.Interval)
}

// From returns the pace of a key that has had nothing to start until now.
func (p Pace) From(now clock.Instant) Pace { return max(p, Pace(now)) }

// Next returns the instant that a start counts for, if it is now.
func (p Pace) Next(now clock.Instant) clock.Instant { return max(clock.Instant(p), now.Add(-lateness)) }

// After returns the pace after a start.
func (p Pace) After(r *Rules, now clock.Instant) Pace { return Pace(p.Next(now).Add(r.Interval)) }
