package jetstream

import "time"

const (
	// A server that is shutting down denies what it holds. So a denial counts only if it
	// is repeated after denialPause, and within denialLife.
	denialPause, denialLife = 250 * time.Millisecond, 5 * time.Second
	// A server that is starting denies a consumer until it has joined that one's group. It
	// first leaves the leader 500 ms to answer, so a denial that takes longer than
	// promptDenial is in doubt for as long as the election of a leader may take.
	promptDenial, longestElection = 400 * time.Millisecond, 10 * time.Second
)

// denials is a run of answers that say a consumer or a stream does not exist. Servers
// say that of live ones too, and to believe it would end a loop for good.
type denials struct{ first, last time.Time }

// note takes the denial of a request that was made at asked, and reports whether
// the run is now beyond doubt.
func (d *denials) note(asked time.Time) bool {
	now := time.Now()
	if d.last.IsZero() || asked.Sub(d.last) > denialLife {
		d.first = now
	}
	d.last = now
	if now.Sub(asked) > promptDenial {
		return now.Sub(d.first) >= longestElection
	}
	return now.Sub(d.first) >= denialPause
}
