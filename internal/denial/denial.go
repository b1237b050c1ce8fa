// Package denial decides when to believe a server that says a stream or a consumer does
// not exist. Servers say that of live ones too, while they start or shut down.
package denial

import "time"

const (
	// Pause is the time after which to ask again. A server that is shutting down denies
	// what it holds, so a denial counts only if it is repeated after Pause, and within life.
	Pause, life = 250 * time.Millisecond, 5 * time.Second
	// A server that is starting denies a consumer until it has joined that one's group. It
	// first leaves the leader 500 ms to answer, so a denial that takes longer than
	// prompt is in doubt for as long as the election of a leader may take.
	prompt, longestElection = 400 * time.Millisecond, 10 * time.Second
)

// Late reports whether the denial of a request that was made at asked may come from a starting server.
func Late(asked time.Time) bool { return time.Since(asked) > prompt }

// Run is a run of denials. The zero value has none.
type Run struct{ first, last time.Time }

// Note takes the denial of a request that was made at asked, and reports whether
// the run is now beyond doubt.
func (r *Run) Note(asked time.Time) bool {
	now := time.Now()
	if r.last.IsZero() || asked.Sub(r.last) > life {
		r.first = now
	}
	r.last = now
	if Late(asked) {
		return now.Sub(r.first) >= longestElection
	}
	return now.Sub(r.first) >= Pause
}
