package pull

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// keepAliveID is the id of keepalive pulls. It is above the id of every other pull, so the machine
// ignores their statuses.
const keepAliveID = 1 << 62

// KeepAliveInterval returns how often a client must send a pull while it is too busy to ask for
// messages. Without such keepalive pulls, the server takes the client's pin away or deletes the
// consumer as inactive. 0 means that none are needed.
func (l *Limits) KeepAliveInterval(pinned bool) time.Duration {
	if pinned && l.PinTTL > 0 {
		return atMost(l.PinTTL, l.Inactive) / 3
	}
	return l.Inactive / 3
}

// KeepAliveRequest returns a keepalive pull. Its byte limit is so small that it brings no message.
func KeepAliveRequest(p Priority, pinID string) Request {
	return Request{ID: keepAliveID, Batch: 1, MaxBytes: 1, Expiry: time.Millisecond, Priority: p, PinID: pinID}
}

// KeepAliveDeadline returns when KeepAlive must be called.
func (m *Machine) KeepAliveDeadline() clock.Instant {
	pinned := m.pinID != ""
	interval := m.cfg.Limits.KeepAliveInterval(pinned)
	if m.cfg.Mode != Continuous || interval <= 0 || m.requested > 0 && !pinned {
		return clock.Never
	}
	return m.pulledAt.Add(interval)
}

// KeepAlive reports whether a keepalive pull is due, and stores it in r. During a snapshot such a pull
// would make the server skip a message (see [Machine.SetSnapshot]). KeepAlive then reports false, and
// lets Next ask for one message beyond the limit instead.
func (m *Machine) KeepAlive(now clock.Instant, r *Request) bool {
	if now < m.KeepAliveDeadline() {
		return false
	}
	m.pulledAt, m.oneMore = now, m.snapshot
	*r = KeepAliveRequest(m.cfg.Priority, m.pinID)
	return !m.snapshot
}
