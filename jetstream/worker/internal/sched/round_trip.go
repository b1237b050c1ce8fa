package sched

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// longestRoundTrip bounds what a server that is in trouble can make a worker reserve and read ahead.
const longestRoundTrip = 250 * time.Millisecond

// roundTrip estimates how long a request to the server takes.
type roundTrip struct {
	// estimate is the shorter of the last two requests, so that one stall does not count.
	estimate, last time.Duration
}

// NoteRoundTrip takes the duration of a request. The driver gives that of each read of the
// controls, so that an estimate which makes those frequent is checked by them.
func (s *Scheduler[M]) NoteRoundTrip(took time.Duration) {
	s.roundTrip = roundTrip{min(took, s.roundTrip.last, longestRoundTrip), took}
}

func (s *Scheduler[M]) reserveSpan() time.Duration { return reserveRoundTrips * s.roundTrip.estimate }

// expectStarts keeps the controls fresh until an instant, if the server is distant. Otherwise a start
// of a key's rate would be late by a read of the controls, and a reserved one would expire meanwhile.
// A rate that is slow beside the round trip loses little by that.
func (s *Scheduler[M]) expectStarts(until clock.Instant) {
	if s.roundTrip.estimate > leastWindow/2 && s.cfg.Keys.Interval < s.reserveSpan() {
		s.startsExpectedUntil = max(s.startsExpectedUntil, until)
	}
}
