// Package clock reads the monotonic clock into one word. A time.Time takes three
// words and two clock reads, which is too much to spend on every message.
package clock

import (
	"math"
	"time"
)

// Instant is a reading of the monotonic clock.
type Instant int64

// Never is later than every reading.
const Never Instant = math.MaxInt64

// Clock counts from the moment of its Start. Instants of different clocks do not compare.
type Clock struct{ origin time.Time }

// Start returns a clock that reads a little above zero, so that the zero Instant can mean "unset".
func Start() Clock { return Clock{origin: time.Now().Add(-time.Nanosecond)} }

// Now reads the clock.
func (c Clock) Now() Instant { return Instant(time.Since(c.origin)) }

// Time converts a reading to a time that keeps its monotonic part.
func (c Clock) Time(i Instant) time.Time { return c.origin.Add(time.Duration(i)) }

// At converts a time to a reading.
func (c Clock) At(t time.Time) Instant { return Instant(t.Sub(c.origin)) }

// Add returns i+d, or Never if that overflows.
func (i Instant) Add(d time.Duration) Instant { return Instant(Sum(time.Duration(i), d)) }

// Sub returns i-earlier.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// Sum returns a+b, saturated at the ends of the range.
func Sum(a, b time.Duration) time.Duration {
	switch sum := a + b; {
	case b > 0 && sum < a:
		return math.MaxInt64
	case b < 0 && sum > a:
		return math.MinInt64
	default:
		return sum
	}
}
