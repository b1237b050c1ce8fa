package receive

import (
	"sync"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// deletionWatch records the gaps in which a session had no pull open. A server reports the deletion of
// a consumer only to its open pulls, so during a gap the consumer can be replaced unnoticed.
type deletionWatch struct {
	tolerance time.Duration // Shorter gaps do not count. With 0, nothing is recorded.

	mu   sync.Mutex
	open bool
	// gapStart is when the present gap began, and gapEnd when the last one that counts ended.
	gapStart, gapEnd clock.Instant
}

func (s *session) noteWatching(now clock.Instant) {
	if s.watch.tolerance > 0 {
		s.watch.note(s.machine.Requested() > 0 && s.trouble == nil, now)
	}
}

func (w *deletionWatch) note(open bool, now clock.Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.open && !open:
		w.gapStart = now
	case !w.open && open && now.Sub(w.gapStart) > w.tolerance:
		w.gapEnd = now
	}
	w.open = open
}

// interrupt starts a gap whose beginning is unknown, because the pulls that seemed open may have been
// dead for some time.
func (w *deletionWatch) interrupt() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open, w.gapStart = false, 0
}

// gapAfter reports whether a gap has lasted for more than the tolerance after since.
func (w *deletionWatch) gapAfter(since, now clock.Instant) bool {
	if now.Sub(since) <= w.tolerance {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.gapEnd.Sub(since) > w.tolerance || !w.open && now.Sub(max(w.gapStart, since)) > w.tolerance
}
