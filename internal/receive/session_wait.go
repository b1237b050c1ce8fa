package receive

import (
	"time"

	"github.com/reprise-go/reprise/internal/pull"
)

// fenceWait bounds how long a stop waits for the last deliveries. Those that come
// later are handed back as they arrive.
const fenceWait = time.Second

// wait waits until wakeWaiter wakes it or done is closed. The caller holds s.mu, which is released
// during the wait.
func (s *session) wait(done <-chan struct{}) {
	s.waiters++
	s.mu.Unlock()
	if done == nil {
		<-s.ready
	} else {
		select {
		case <-s.ready:
		case <-done:
		}
	}
	s.mu.Lock()
	s.waiters--
}

// awaitFence waits, for at most fenceWait, until nothing more can arrive on a fenced inbox. It reports
// false if that timed out or there is no link. The caller holds s.mu, which is released during the wait.
func (s *session) awaitFence() bool {
	if !s.fencing {
		return true
	}
	passed := make(chan struct{})
	if !s.engine.Barrier(func(bool) { close(passed) }) {
		return false
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-passed:
		return true
	case <-time.After(fenceWait):
		return false
	}
}

// wakeWaiter wakes one waiting caller, if a message is buffered for it or the session is over.
func (s *session) wakeWaiter() {
	if s.waiters > 0 && (s.over() || s.mode != pull.Once && s.buffer.Len() > 0) {
		select {
		case s.ready <- struct{}{}:
		default:
		}
	}
}

// over reports whether nothing more will be buffered.
func (s *session) over() bool {
	return s.released || s.machine.Finished() || s.err != nil && (!s.fencing || s.mode == pull.Once)
}
