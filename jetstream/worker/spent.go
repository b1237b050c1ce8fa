package worker

import (
	"sync"
	"time"
)

// spentRecords has the retry stream's sequences of the messages from shelves that have just been handled,
// and that an operator may have removed meanwhile. It forgets them after one to two spentLife.
type spentRecords struct {
	mu         sync.Mutex
	young, old map[uint64]bool
	agedAt     time.Time
}

// spentLife is much longer than an operator takes from a removal to the last wait for an answer.
const spentLife = 15 * time.Second

func (s *spentRecords) add(sequence uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.young == nil {
		s.young = make(map[uint64]bool)
	}
	s.young[sequence] = true
}

func (s *spentRecords) has(sequence uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.young[sequence] || s.old[sequence]
}

func (s *spentRecords) age() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.agedAt) >= spentLife {
		s.young, s.old, s.agedAt = nil, s.young, time.Now()
	}
}
