package worker

import (
	"sync"
	"time"
)

// recentlyHandled remembers the messages from shelves that have just been handled, and that an operator
// may have removed meanwhile. It lets the worker answer that the removal came too late. Messages go by
// their sequences in the retry stream, and are forgotten after one to two times handledLife.
type recentlyHandled struct {
	mu                sync.Mutex
	current, previous map[uint64]bool
	rotatedAt         time.Time
}

// handledLife is much longer than the time from an operator's removal to the end of its wait for an answer.
const handledLife = 15 * time.Second

func (h *recentlyHandled) add(sequence uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current == nil {
		h.current = make(map[uint64]bool)
	}
	h.current[sequence] = true
}

func (h *recentlyHandled) has(sequence uint64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current[sequence] || h.previous[sequence]
}

func (h *recentlyHandled) rotate() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.rotatedAt) >= handledLife {
		h.current, h.previous, h.rotatedAt = nil, h.current, time.Now()
	}
}
