package sched

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// longestRoundTrip bounds what a server that is in trouble can make a worker reserve and read ahead.
const longestRoundTrip = 250 * time.Millisecond

// roundTrip estimates how long a request to the retry stream takes.
type roundTrip struct {
	// estimate is the shorter of the last two requests, so that one stall does not count.
	estimate, last time.Duration
}

func (r *roundTrip) note(took time.Duration) {
	r.estimate, r.last = min(took, r.last, longestRoundTrip), took
}

// expectStarts keeps the controls fresh until an instant, if the server is distant. Otherwise a start
// of a key's rate would be late by a read of the controls, and a reserved one would expire meanwhile.
func (s *Scheduler[M]) expectStarts(until clock.Instant) {
	if s.roundTrip.estimate > leastWindow/2 {
		s.startsExpectedUntil = max(s.startsExpectedUntil, until)
	}
}
