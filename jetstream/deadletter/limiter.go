package deadletter

import (
	"context"
	"time"

	"github.com/reprise-go/reprise/internal/wait"
)

// limiter spaces events evenly. Its zero value never waits.
type limiter struct {
	interval time.Duration
	next     time.Time
}

// newLimiter returns a limiter for a rate per second, or none if that is negative.
func newLimiter(rate float64) limiter {
	const longest = 100 * 365 * 24 * time.Hour
	if rate < 0 {
		return limiter{}
	}
	return limiter{interval: time.Duration(min(float64(time.Second)/rate, float64(longest)))}
}

func (l *limiter) wait(ctx context.Context) error {
	// Timers fire late, which is made up for. A longer stall earns no burst.
	const slack = 5 * time.Millisecond
	now := time.Now()
	if now.Sub(l.next) > slack {
		l.next = now
	}
	if l.next.After(now) {
		_ = wait.Sleep(ctx, l.next.Sub(now)) // The end of ctx is reported below.
	}
	l.next = l.next.Add(l.interval)
	return ctx.Err()
}
