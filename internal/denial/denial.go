// Package denial decides when to believe a server that says a stream or a consumer does not exist. Such
// an answer is called a denial. While servers start or shut down, they also deny streams and consumers
// that exist.
package denial

import "time"

const (
	// Pause is the time after which to ask again. A server that is shutting down denies what it holds,
	// so a denial is believed only if it is repeated at least Pause later. Denials that are more than
	// life apart are unrelated.
	Pause, life = 250 * time.Millisecond, 5 * time.Second
	// A server that is starting denies a consumer until it has joined the consumer's Raft group. Before
	// it does so, it gives the leader 500 ms to answer. So a denial that takes longer than prompt is
	// believed only once denials have gone on for longestElection.
	prompt, longestElection = 400 * time.Millisecond, 10 * time.Second
)

// Late reports whether the denial of a request that was made at asked may come from a starting server.
func Late(asked time.Time) bool { return time.Since(asked) > prompt }

// Run is a series of denials of one stream or consumer. The zero value has none.
type Run struct{ first, last time.Time }

// Note records the denial of a request that was made at asked, and reports whether the denials can now
// be believed.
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
