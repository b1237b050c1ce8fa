package retrystore

import (
	"sync/atomic"
	"time"
)

// ServerClock converts between local times and a server's. It errs by a round trip at most, and
// always so that nothing is early. The zero value takes the clocks to agree.
type ServerClock struct {
	// The server's clock showed no more than anchor says, and no less than floor.
	anchor, floor atomic.Pointer[anchor]
}

// anchor is a bound of the server's clock at a local time.
type anchor struct{ server, local time.Time }

func (a *anchor) at(local time.Time) time.Time {
	if a == nil {
		return local
	}
	return a.server.Add(local.Sub(a.local))
}

// isBeaten reports whether an answer is a tighter bound, or shows that the clocks have moved apart.
func (a *anchor) isBeaten(server, asked, answered time.Time) bool {
	return a == nil || server.Before(a.at(asked)) || server.After(a.at(answered))
}

// Observe takes the server's time from the answer to a request.
func (c *ServerClock) Observe(server, asked, answered time.Time) {
	if server.IsZero() {
		return
	}
	if c.anchor.Load().isBeaten(server, asked, answered) {
		c.anchor.Store(&anchor{server, asked})
	}
	if c.floor.Load().isBeaten(server, asked, answered) {
		c.floor.Store(&anchor{server, answered})
	}
}

// At returns what the server's clock shows at a local time.
func (c *ServerClock) At(local time.Time) time.Time { return c.anchor.Load().at(local) }

// Until returns how long after a local time the server's clock reaches a time of its own.
func (c *ServerClock) Until(server, local time.Time) time.Duration {
	return server.Sub(c.floor.Load().at(local))
}
