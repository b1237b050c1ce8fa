package retrystore

import (
	"sync/atomic"
	"time"
)

// ServerClock converts between local time and a server's time. Its error is at most one round trip,
// and always in the direction that makes a retry late rather than early. The zero value assumes
// that the two clocks agree.
type ServerClock struct {
	// upper and lower bound the server's clock from above and below.
	upper, lower atomic.Pointer[clockBound]
}

// clockBound pairs a time on the server's clock with a local time.
type clockBound struct{ server, local time.Time }

func (a *clockBound) at(local time.Time) time.Time {
	if a == nil {
		return local
	}
	return a.server.Add(local.Sub(a.local))
}

// isSupersededBy reports whether a reply should replace the bound, because it gives a tighter one or
// shows that the clocks have drifted apart.
func (a *clockBound) isSupersededBy(server, asked, answered time.Time) bool {
	return a == nil || server.Before(a.at(asked)) || server.After(a.at(answered))
}

// Observe records the server's time from a reply, with the local times of the request and the
// reply.
func (c *ServerClock) Observe(server, asked, answered time.Time) {
	if server.IsZero() {
		return
	}
	if c.upper.Load().isSupersededBy(server, asked, answered) {
		c.upper.Store(&clockBound{server, asked})
	}
	if c.lower.Load().isSupersededBy(server, asked, answered) {
		c.lower.Store(&clockBound{server, answered})
	}
}

// At returns what the server's clock shows at a local time.
func (c *ServerClock) At(local time.Time) time.Time { return c.upper.Load().at(local) }

// Until returns how long it takes, from a local time, for the server's clock to reach the time
// server.
func (c *ServerClock) Until(server, local time.Time) time.Duration {
	return server.Sub(c.lower.Load().at(local))
}
