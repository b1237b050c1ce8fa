package acking

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// waitingRetries counts the retries that one client has asked of one consumer and that
// are not due yet, to within a second. The zero value is ready to use, and it is
// safe for concurrent use.
type waitingRetries struct {
	total atomic.Int64

	mu         sync.Mutex
	dueIn      map[int64]int64 // Retries by the second in which they fall due.
	sweptUpTo  int64
	heldAt     clock.Instant // When a NAK was last held for a burst.
	repeatable heldAck       // The NAK that can be repeated for longest, until its field latest.
}

// earlyAfterRestart is an upper bound on how early a delay can end after a server restart.
const earlyAfterRestart = 2 * time.Second

// add counts a new retry. held says that its NAK waits for a burst. forServer says that the NAK carries
// the exact delay, so that the server times the retry.
func (w *waitingRetries) add(nak *heldAck, held, forServer bool, now clock.Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dueIn == nil {
		w.dueIn = make(map[int64]int64)
	}
	w.sweep(now)
	w.dueIn[second(nak.due)]++
	w.total.Add(1)
	if !held {
		return
	}
	w.heldAt = now
	// No other client can have the message until its delay or its lease ends, even if the NAK is lost.
	// Until then the NAK can be repeated without harm.
	until := min(nak.oursUntil(), nak.due.Add(-earlyAfterRestart))
	if forServer && nak.confirmID == 0 && until > max(w.repeatable.latest, now) {
		w.repeatable = *nak
		w.repeatable.latest = until
	}
}

// repeat returns an earlier NAK that is safe to send again. It reports false if there is none, or if a
// new NAK has been held since the given instant.
func (w *waitingRetries) repeat(since, now clock.Instant) (heldAck, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.repeatable, w.heldAt < since && now < w.repeatable.latest
}

// any reports whether count may be above zero. It takes no lock and reads no clock.
func (w *waitingRetries) any() bool { return w.total.Load() > 0 }

// count returns the number of retries that wait.
func (w *waitingRetries) count(now clock.Instant) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sweep(now)
	return int(w.total.Load())
}

func (w *waitingRetries) sweep(now clock.Instant) {
	current := second(now)
	if current <= w.sweptUpTo {
		return
	}
	w.sweptUpTo = current
	for due, n := range w.dueIn {
		if due < current {
			delete(w.dueIn, due)
			w.total.Add(-n)
		}
	}
}

func second(i clock.Instant) int64 { return int64(i) / int64(time.Second) }
