package pull

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// keepAliveID is above the id of every counted pull.
const keepAliveID = 1 << 62

// KeepAliveInterval returns how often a client that is too busy to ask for messages must pull
// even so, or the server takes its pin away or deletes its consumer. 0 is never.
func (l *Limits) KeepAliveInterval(pinned bool) time.Duration {
	if pinned && l.PinTTL > 0 {
		return atMost(l.PinTTL, l.Inactive) / 3
	}
	return l.Inactive / 3
}

// KeepAliveRequest returns a pull that no message fits in. Its status is ignored.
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

// KeepAlive returns a KeepAliveRequest if it is time for one. That would skip a message
// of a snapshot, so there it makes room for Next to ask for one message more instead.
func (m *Machine) KeepAlive(now clock.Instant, r *Request) bool {
	if now < m.KeepAliveDeadline() {
		return false
	}
	m.pulledAt, m.oneMore = now, m.snapshot
	*r = KeepAliveRequest(m.cfg.Priority, m.pinID)
	return !m.snapshot
}
