// Package wait has the waits that a context can cut short.
package wait

import (
	"context"
	"sync"
	"time"
)

// Sleep returns nil once d has passed, or the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Signal wakes all who wait for a change. Its owner's lock guards it, and it costs
// nothing while nobody waits. The zero value is ready for use.
type Signal struct{ given chan struct{} }

// Broadcast wakes those who wait now, and none who come later.
func (s *Signal) Broadcast() {
	if s.given != nil {
		close(s.given)
		s.given = nil
	}
}

// Wait gives up mu, which the caller holds, until the next Broadcast or the end of ctx.
func (s *Signal) Wait(ctx context.Context, mu *sync.Mutex) error {
	if s.given == nil {
		s.given = make(chan struct{})
	}
	given := s.given
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-given:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
