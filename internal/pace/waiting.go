package pace

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// Waiting counts the retries that one client has asked of one consumer and that
// are not due yet, to within a second. The zero value is ready to use, and it is
// safe for concurrent use.
type Waiting struct {
	total atomic.Int64

	mu        sync.Mutex
	dueIn     map[int64]int64 // Retries by the second in which they fall due.
	sweptUpTo int64
	heldAt    clock.Instant // When a NAK was last held for a burst.
	spare     Held          // The NAK that can be repeated for longest; Latest says until when.
}

// earlyAfterRestart is more than a delay can lose when a server restarts.
const earlyAfterRestart = 2 * time.Second

// Add counts a retry that is asked for now and falls due at the given instant.
func (w *Waiting) Add(due, now clock.Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.add(due, now)
}

func (w *Waiting) add(due, now clock.Instant) {
	if w.dueIn == nil {
		w.dueIn = make(map[int64]int64)
	}
	w.sweep(now)
	w.dueIn[second(due)]++
	w.total.Add(1)
}

// AddHeld is Add for a NAK that a pacer holds.
func (w *Waiting) AddHeld(nak *Held, now clock.Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.add(nak.Due, now)
	w.heldAt = now
	// Until both its delay and its lease end, nobody else can have the message, even if
	// the NAK is lost. So long it does no harm to say the same again.
	if until := min(nak.Latest, nak.Due.Add(-earlyAfterRestart)); until > max(w.spare.Latest, now) && nak.ConfirmID == 0 {
		w.spare = *nak
		w.spare.Latest = until
	}
}

// repeat returns a NAK to send again, unless one has been held since the given instant.
func (w *Waiting) repeat(since, now clock.Instant) (Held, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.spare, w.heldAt < since && now < w.spare.Latest
}

// Any reports whether Count may be above zero. It takes no lock and reads no clock.
func (w *Waiting) Any() bool { return w.total.Load() > 0 }

// Count returns the number of retries that wait.
func (w *Waiting) Count(now clock.Instant) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sweep(now)
	return int(w.total.Load())
}

func (w *Waiting) sweep(now clock.Instant) {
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
