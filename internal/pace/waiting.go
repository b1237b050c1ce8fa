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
}

// Add counts a retry that is asked for now and falls due at the given instant.
func (w *Waiting) Add(due, now clock.Instant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dueIn == nil {
		w.dueIn = make(map[int64]int64)
	}
	w.sweep(now)
	w.dueIn[second(due)]++
	w.total.Add(1)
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
