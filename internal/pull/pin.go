package pull

import (
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

// Pin returns the id under which the consumer has pinned this client, or "".
func (m *Machine) Pin() string { return m.pinID }

// SetPin takes over the pin of another run.
func (m *Machine) SetPin(id string) { m.pinID = id }

// PinDeadline returns when KeepPin must be called.
func (m *Machine) PinDeadline() clock.Instant {
	if m.pinID == "" || m.cfg.Mode != Continuous || m.cfg.Limits.PinTTL <= 0 {
		return clock.Never
	}
	return m.pulledAt.Add(m.cfg.Limits.PinTTL / 3)
}

// KeepPin returns a pull that renews the pin of a client which is too busy to ask for
// messages, if it is time for one. No message fits in it, and its status is ignored.
func (m *Machine) KeepPin(now clock.Instant, r *Request) bool {
	if now < m.PinDeadline() {
		return false
	}
	m.pulledAt = now
	*r = Request{ID: keepPinID, Batch: 1, MaxBytes: 1, Expiry: time.Millisecond, Priority: m.cfg.Priority, PinID: m.pinID}
	return true
}

// keepPinID is above the id of every counted pull.
const keepPinID = 1 << 62
