package retrystore

import (
	"sync/atomic"
	"time"
)

// ServerClock converts local times to a server's. It errs on the late side, by a round
// trip at most, so that no retry is early. The zero value takes the clocks to agree.
type ServerClock struct{ anchor atomic.Pointer[anchor] }

// anchor says that the server's clock showed no more than server at the local time.
type anchor struct{ server, local time.Time }

func (a *anchor) at(local time.Time) time.Time { return a.server.Add(local.Sub(a.local)) }

// Observe takes the server's time from the answer to a request.
func (c *ServerClock) Observe(server, asked, answered time.Time) {
	if server.IsZero() {
		return
	}
	// A slow answer is a worse bound than the last, unless it shows that the clocks have moved apart.
	if old := c.anchor.Load(); old == nil || server.Before(old.at(asked)) || server.After(old.at(answered)) {
		c.anchor.Store(&anchor{server, asked})
	}
}

// At returns what the server's clock shows at a local time.
func (c *ServerClock) At(local time.Time) time.Time {
	if a := c.anchor.Load(); a != nil {
		return a.at(local)
	}
	return local
}
