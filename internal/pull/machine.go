// Package pull is the one state machine behind every way to receive from a consumer. It decides when to
// pull and for how much, and it alone interprets the server's statuses. It does no I/O and reads no clock.
//
// The driver is the code that owns a [Machine]: it sends the pulls, and tells the machine of
// deliveries, statuses and the time. A run lasts from one [Machine.Start] to the next. A snapshot is
// the initial messages of a consumer with DeliverLastPerSubject. [Budget] explains lasting and brief pulls.
package pull

import (
	"cmp"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
)

const (
	defaultExpiry    = 30 * time.Second
	defaultHeartbeat = 2 * time.Second
	// Grace is how late the server's answer may be before a pull counts as lost.
	Grace = 500 * time.Millisecond

	// If the user has set no byte limit, bufferBytes keeps a run of large messages from filling the
	// memory. It never lowers the message limit below smallBatch, whatever their size.
	bufferBytes, smallBatch = 16 << 20, 8

	// minWaitingToOverlap is the least MaxWaiting at which a machine has several pulls open at once. A server
	// silently drops a pull that exceeds MaxWaiting.
	minWaitingToOverlap = 16
)

// Mode is a way to receive.
type Mode uint8

const (
	// Continuous pulls for as long as there is room.
	Continuous Mode = iota
	// Once pulls until the limit is reached or Config.Until has passed.
	Once
	// Push never pulls. It follows heartbeats and flow control.
	Push
)

// Limits are a consumer's limits on a pull. 0 means none.
type Limits struct {
	Batch, Bytes, Waiting int
	Expiry                time.Duration
	// Pinned says that the consumer serves only the pulls that carry its pin.
	Pinned bool
	// PinTTL is how long the pin lasts without a pull.
	PinTTL time.Duration
	// Inactive is how long the consumer lasts without a pull.
	Inactive time.Duration
	// Replicated says that the consumer has several replicas, so that its leader can change.
	Replicated bool
}

// Config describes one run of a Machine.
type Config struct {
	Mode Mode
	// Claim is the machine's part of the connection's budget. Push needs none.
	Claim *Claim
	// MaxBytes limits what is requested and buffered together. With 0 the machine
	// keeps to a limit of its own, and lets any one message through.
	MaxBytes int
	// Expiry and Heartbeat are those of each pull; 0 means the default. For Push,
	// Heartbeat is the consumer's, and 0 means none.
	Expiry, Heartbeat time.Duration
	Limits            Limits
	Priority          Priority

	// Until is when a Once run ends at the latest. With Eager it ends once the server has delivered a
	// message and has no more at hand. With NoWait it ends once the server has no more at hand, even if
	// it has delivered none.
	Until         clock.Instant
	Eager, NoWait bool
}

// Machine keeps requested plus buffered messages within a limit, and the bytes on their
// way within the connection's budget.
type Machine struct {
	cfg   Config
	limit int
	pinID string

	openPulls
	firstID uint64 // Pulls with lower ids were made on an earlier inbox.

	buffered, bufferedBytes int
	averageSize             int
	// largestPossible bounds the size of a delivery. See SetSnapshot for largestSeen and snapshot.
	largestPossible, largestSeen int
	snapshot                     bool

	lastHeard  clock.Instant // The last sign of life, or when the wait for one began.
	askedAt    clock.Instant // When the driver was last told to ask who leads.
	pulledAt   clock.Instant
	notBefore  clock.Instant
	lag        time.Duration // How late the status came for the last brief pull that brought nothing.
	failures   int
	needsBrief bool // A pull has run out of the bytes that the budget gave it, so the next is brief.
	oversize   bool // The next message did not fit a pull that had all the bytes that it could get.
	oneMore    bool // One message may be asked for beyond the limit.
	finished   bool
}

// Start begins a run. Pull ids continue from the last run, since the inbox is reused.
func (m *Machine) Start(cfg *Config, now clock.Instant) {
	*m = Machine{cfg: *cfg, openPulls: m.openPulls, pulledAt: now}
	m.SetMaxPayload(0)
	m.Reset(now)
}

// SetLimit sets how many messages may be requested and buffered together. Pulls that are already open
// are not affected.
func (m *Machine) SetLimit(n int) { m.limit = n }

// Requested returns how many messages the server may still send.
func (m *Machine) Requested() int { return m.requested }

// PulledAt returns when the last pull was sent.
func (m *Machine) PulledAt() clock.Instant { return m.pulledAt }

// BufferedBytes returns the size of the messages that have arrived and are not taken.
func (m *Machine) BufferedBytes() int { return m.bufferedBytes }

// Finished reports whether a Once run is over.
func (m *Machine) Finished() bool { return m.finished }

// Reset forgets the open pulls. Call it when their inbox has been unsubscribed or lost.
func (m *Machine) Reset(now clock.Instant) {
	m.forget()
	m.firstID, m.lastHeard = m.lastID+1, now
}

// Arrived counts a delivery. size is its wire.Frame.Size, and header is its header block.
func (m *Machine) Arrived(size int, header string, now clock.Instant) {
	m.buffered++
	m.bufferedBytes += size
	m.averageSize += (size - m.averageSize) / 8
	m.lastHeard, m.failures, m.oversize = now, 0, false
	counted := size
	if m.cfg.Priority.Group != "" {
		counted -= m.takePin(header)
	}
	m.subtract(1, counted)

	if m.cfg.Mode == Once {
		var next int
		if m.snapshot && m.requested == 0 {
			next = max(m.largestSeen, size) // The server cannot be asked whether another fits.
		}
		m.finished = m.finished || m.buffered >= m.limit || m.cfg.MaxBytes > 0 && m.bufferedBytes+next >= m.cfg.MaxBytes
	}
}

// Taken counts a message that has left the buffer.
func (m *Machine) Taken(size int) {
	m.buffered--
	m.bufferedBytes -= size
}

// WantsPull reports whether there is room for a pull. It is cheap enough to ask after each message.
func (m *Machine) WantsPull() bool { return m.room() > 0 }

// room returns how many messages to ask for now, or 0 if it is not time for a pull. It waits until half
// of the limit is free. That keeps the pulls few, and still opens the next before the last is used up.
func (m *Machine) room() int {
	limit := m.limit
	if m.cfg.MaxBytes == 0 && m.cfg.Mode == Continuous && limit > smallBatch && int64(limit)*int64(m.averageSize) > bufferBytes {
		limit = max(bufferBytes/m.averageSize, smallBatch)
	}
	free := limit - m.requested - m.buffered
	switch {
	case m.oneMore && m.requested == 0:
		return max(free, 1)
	case free <= 0, m.finished, m.cfg.Mode == Push:
		return 0
	case m.requested > 0 && m.onePullAtATime():
		return 0
	case m.cfg.Mode == Once, m.requested+m.buffered == 0:
		return free
	case free < limit/2, m.oversize, m.bufferedBytes > cmp.Or(m.cfg.MaxBytes/2, bufferBytes), m.full():
		return 0
	}
	return free
}

// onePullAtATime reports whether only one pull may be open at a time.
func (m *Machine) onePullAtATime() bool {
	if m.cfg.Limits.Pinned && m.pinID == "" {
		return true // Once one pull has won the pin, the others would idle to their expiry.
	}
	waiting, countsBytes := m.cfg.Limits.Waiting, m.cfg.MaxBytes > 0 || m.cfg.Limits.Bytes > 0
	brief := m.needsBrief || m.oversize || m.open[0].brief
	return m.cfg.Mode == Once || countsBytes || brief || m.failures > 0 || waiting > 0 && waiting < minWaitingToOverlap
}

// Next reports whether a pull must be sent now. If so, it stores the pull in r and counts it as open.
// Next may take bytes from the budget even if it reports false, so the driver must always call
// [Claim.Hold] afterwards.
func (m *Machine) Next(now clock.Instant, r *Request) bool {
	cfg, batch := &m.cfg, m.room()
	if batch == 0 || now < m.notBefore {
		return false
	}
	size, ready := m.nextSize(atMost(batch, cfg.Limits.Batch))
	if !ready {
		return false
	}
	expiry, last := atMost(cmp.Or(cfg.Expiry, defaultExpiry), cfg.Limits.Expiry), false
	if left := cfg.Until.Sub(now); cfg.Mode == Once && left <= expiry {
		expiry, last = max(left, min(expiry, time.Millisecond)), true
	}
	heartbeat, patience := m.heartbeat(expiry), expiry
	var briefEnd clock.Instant
	// A brief pull gets a short expiry, except during a snapshot: if it expired while the server was
	// loading a message, the server would skip that message.
	if size.brief && !m.snapshot {
		if brief := m.nextBriefExpiry(); brief < expiry {
			// The answer may be queued behind a whole budget of other deliveries, so wait two
			// heartbeats longer for it.
			patience = min(expiry, brief+2*cmp.Or(cfg.Heartbeat, defaultHeartbeat))
			expiry, heartbeat, last, briefEnd = brief, 0, false, now.Add(brief)
		}
	}
	if m.requested == 0 {
		m.lastHeard = now
	}
	m.lastID++
	m.pulledAt, m.needsBrief, m.oneMore = now, false, false
	m.add(&openPull{pullSize: size, id: m.lastID, heartbeat: heartbeat, sentAt: now, deadline: now.Add(patience).Add(Grace), briefEnd: briefEnd, last: last})
	*r = Request{
		ID: m.lastID, Batch: size.batch, MaxBytes: size.bytes, Expiry: expiry, Heartbeat: heartbeat,
		NoWait: cfg.NoWait || cfg.Eager, Priority: cfg.Priority, PinID: m.pinID,
	}
	return true
}

// heartbeat returns the heartbeat interval for a pull with this expiry. A short fetch needs no
// heartbeat, and only a pull without one is told when MaxWaiting is exceeded.
func (m *Machine) heartbeat(expiry time.Duration) time.Duration {
	if m.cfg.Mode == Once && m.cfg.Heartbeat == 0 && expiry <= 3*defaultHeartbeat {
		return 0
	}
	return min(cmp.Or(m.cfg.Heartbeat, defaultHeartbeat), expiry/2)
}

// Unsent takes back the pull that Next has just returned, and puts the next one off.
func (m *Machine) Unsent(now clock.Instant) {
	newest := len(m.open) - 1
	m.close(newest, m.open[newest].batch, m.open[newest].bytes)
	m.backOff(now)
}

func (m *Machine) backOff(now clock.Instant) {
	const first, doublings = 25 * time.Millisecond, 5
	m.notBefore = now.Add(first << min(m.failures, doublings))
	m.failures++
}

// atMost returns n, cut to limit. A limit of 0 is no limit.
func atMost[T int | time.Duration](n, limit T) T {
	if limit > 0 {
		return min(n, limit)
	}
	return n
}
