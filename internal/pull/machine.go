// Package pull is the one state machine behind every way to receive from a
// consumer. It decides when to pull and for how much, and it alone interprets the
// server's statuses. It does no I/O and reads no clock.
package pull

import (
	"cmp"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/clock"
	"github.com/reprise-go/reprise/internal/wire"
)

const (
	defaultExpiry    = 30 * time.Second
	defaultHeartbeat = 2 * time.Second
	// Grace is how late the server's answer may be before a pull counts as lost.
	Grace = 500 * time.Millisecond

	// Without a byte limit from the user, these keep a run of large messages from
	// filling the memory, or the 64 MiB at which a server drops a client.
	bufferBytes = 16 << 20
	// A pull whose bytes run out exactly ends without a status. A prime keeps a run of
	// equal messages from doing that to pulls that overlap.
	pullBytes = 16<<20 - 3
	// smallBatch is safe without a byte limit, which would cost it a status.
	smallBatch = 8

	// roomyWaiting is the MaxWaiting from which pulls overlap. A server drops one
	// that does not fit without a word.
	roomyWaiting = 16
	// maxRemembered bounds the record of pulls that may still be open.
	maxRemembered = 32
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
}

// Config describes one run of a Machine.
type Config struct {
	Mode Mode
	// MaxBytes limits what is requested and buffered together. With 0 the machine
	// keeps to a budget of its own, and lets any one message through.
	MaxBytes int
	// Expiry and Heartbeat are those of each pull; 0 means the default. For Push,
	// Heartbeat is the consumer's, and 0 means none.
	Expiry, Heartbeat time.Duration
	Limits            Limits
	Priority          Priority

	// Until ends a Once run. It may end sooner: with Eager, when the server has
	// delivered something and has no more at hand; with NoWait, also when it has nothing.
	Until         clock.Instant
	Eager, NoWait bool
}

// openPull is a pull that the server may still hold.
type openPull struct {
	id           uint64
	batch, bytes int
	heartbeat    time.Duration
	deadline     clock.Instant
	last         bool // It lasts to the end of a Once run.
}

// Machine keeps requested plus buffered messages within a limit. A delivery does
// not say which pull it answers, so the counts are totals.
type Machine struct {
	cfg   Config
	limit int
	pinID string

	requested, requestedBytes int
	buffered, bufferedBytes   int
	averageSize               int

	open            []openPull
	lastID, firstID uint64 // Statuses for ids below firstID are stale.

	heard     clock.Instant // The last sign of life, or when the wait for one began.
	pulledAt  clock.Instant
	notBefore clock.Instant
	failures  int
	oversize  bool // The next message did not fit an untouched pull.
	finished  bool
}

// Start begins a run. The ids carry over from the last one, as the inbox does.
func (m *Machine) Start(cfg *Config, now clock.Instant) {
	*m = Machine{cfg: *cfg, open: m.open[:0], lastID: m.lastID, firstID: m.lastID + 1, heard: now}
}

// SetLimit sets how many messages may be requested and buffered together. Pulls
// that are open stay so.
func (m *Machine) SetLimit(n int) { m.limit = n }

// Requested returns how many messages the server may still send.
func (m *Machine) Requested() int { return m.requested }

// BufferedBytes returns the size of the messages that have arrived and are not taken.
func (m *Machine) BufferedBytes() int { return m.bufferedBytes }

// Finished reports whether a Once run is over.
func (m *Machine) Finished() bool { return m.finished }

// Reset forgets the open pulls, when the inbox that they answer to is no more.
func (m *Machine) Reset(now clock.Instant) {
	m.forgetPulls()
	m.firstID, m.heard = m.lastID+1, now
}

func (m *Machine) forgetPulls() {
	m.requested, m.requestedBytes, m.open = 0, 0, m.open[:0]
}

// Arrived counts a delivery of the given size, as wire.Frame.Size has it, and with that header block.
func (m *Machine) Arrived(size int, header string, now clock.Instant) {
	m.buffered++
	m.bufferedBytes += size
	m.averageSize += (size - m.averageSize) / 8
	m.heard, m.failures, m.oversize = now, 0, false
	if m.cfg.Priority.Group != "" {
		if id, _ := wire.Field(header, "Nats-Pin-Id"); IsWord(id) && id != m.pinID {
			m.pinID = string([]byte(id)) // A copy, which pins no message.
		}
	}

	// A pull whose bytes run out exactly ends without a status.
	spent := m.requestedBytes > 0 && size >= m.requestedBytes
	m.requestedBytes = max(m.requestedBytes-size, 0)
	if m.requested--; m.requested <= 0 || spent {
		m.forgetPulls()
	}
	if m.cfg.Mode == Once && (m.buffered >= m.limit || m.cfg.MaxBytes > 0 && m.bufferedBytes >= m.cfg.MaxBytes) {
		m.finished = true
	}
}

// Taken counts a message that has left the buffer.
func (m *Machine) Taken(size int) {
	m.buffered--
	m.bufferedBytes -= size
}

// Hungry reports whether there is room for a pull. It is cheap enough to ask after each message.
func (m *Machine) Hungry() bool { return m.room() > 0 }

// room returns the batch that is worth asking for, or 0. Waiting for half of the
// limit keeps the pulls few, and the next is open before the last runs out.
func (m *Machine) room() int {
	limit := m.limit
	if m.cfg.MaxBytes == 0 && m.cfg.Mode == Continuous && limit > smallBatch && int64(limit)*int64(m.averageSize) > bufferBytes {
		limit = max(bufferBytes/m.averageSize, smallBatch)
	}
	free := limit - m.requested - m.buffered
	switch {
	case free <= 0, m.finished, m.cfg.Mode == Push:
		return 0
	case m.requested > 0 && m.takesTurns():
		return 0
	case m.cfg.Mode == Once, m.requested+m.buffered == 0:
		return free
	case free < limit/2, m.oversize, m.bufferedBytes > cmp.Or(m.cfg.MaxBytes/2, bufferBytes), len(m.open) >= maxRemembered && m.allOpen():
		return 0
	}
	return free
}

// takesTurns reports whether a pull must wait for the last to end. Only then do its bytes count exactly.
func (m *Machine) takesTurns() bool {
	if m.cfg.Limits.Pinned && m.pinID == "" {
		return true // Once one pull has won the pin, the others would idle to their expiry.
	}
	waiting, countsBytes := m.cfg.Limits.Waiting, m.cfg.MaxBytes > 0 || m.cfg.Limits.Bytes > 0
	return m.cfg.Mode == Once || countsBytes || m.failures > 0 || waiting > 0 && waiting < roomyWaiting
}

// allOpen reports whether even the oldest remembered pull is needed to explain the count.
func (m *Machine) allOpen() bool { return batchSum(m.open[1:]) < m.requested }

func batchSum(pulls []openPull) (sum int) {
	for i := range pulls {
		sum += pulls[i].batch
	}
	return sum
}

// Next returns the pull to send now, if there is one, and counts it as open.
func (m *Machine) Next(now clock.Instant, r *Request) bool {
	batch := m.room()
	if batch == 0 || now < m.notBefore {
		return false
	}
	cfg := &m.cfg
	expiry, last := atMost(cmp.Or(cfg.Expiry, defaultExpiry), cfg.Limits.Expiry), false
	if left := cfg.Until.Sub(now); cfg.Mode == Once && left <= expiry {
		expiry, last = max(left, min(expiry, time.Millisecond)), true
	}
	m.lastID++
	m.pulledAt = now
	*r = Request{
		ID: m.lastID, Batch: atMost(batch, cfg.Limits.Batch), Expiry: expiry, Heartbeat: m.heartbeat(expiry),
		NoWait: cfg.NoWait || cfg.Eager, Priority: cfg.Priority, PinID: m.pinID,
	}
	switch {
	case cfg.MaxBytes > 0:
		r.MaxBytes = atMost(cfg.MaxBytes-m.bufferedBytes, cfg.Limits.Bytes)
	case cfg.Mode == Once:
	case m.oversize:
		r.Batch = 1
	case r.Batch > smallBatch:
		r.MaxBytes = atMost(pullBytes, cfg.Limits.Bytes)
	}

	if m.requested == 0 {
		m.heard = now
	}
	// Bytes count only while one pull is open, since a delivery does not say whose they are.
	if m.requestedBytes = 0; m.requested == 0 {
		m.requestedBytes = r.MaxBytes
	}
	if len(m.open) >= maxRemembered {
		m.open = slices.Delete(m.open, 0, 1)
	}
	m.requested += r.Batch
	m.open = append(m.open, openPull{r.ID, r.Batch, r.MaxBytes, r.Heartbeat, now.Add(expiry).Add(Grace), last})
	return true
}

// heartbeat returns the interval to ask of a pull. A fetch that is over soon needs
// none, and without one it is told when MaxWaiting is exceeded.
func (m *Machine) heartbeat(expiry time.Duration) time.Duration {
	if m.cfg.Mode == Once && m.cfg.Heartbeat == 0 && expiry <= 3*defaultHeartbeat {
		return 0
	}
	return min(cmp.Or(m.cfg.Heartbeat, defaultHeartbeat), expiry/2)
}

// Unsent takes back the pull that Next has just returned, and puts the next one off.
func (m *Machine) Unsent(now clock.Instant) {
	m.closePull(len(m.open)-1, m.open[len(m.open)-1].batch)
	m.backOff(now)
}

func (m *Machine) closePull(i, undelivered int) {
	if i >= 0 {
		m.open = slices.Delete(m.open, i, i+1)
	}
	if m.requested = min(m.requested-undelivered, batchSum(m.open)); m.requested <= 0 {
		m.forgetPulls()
	}
}

func (m *Machine) backOff(now clock.Instant) {
	const first, doublings = 25 * time.Millisecond, 5
	m.notBefore = now.Add(first << min(m.failures, doublings))
	m.failures++
}

// atMost applies a limit of which 0 is none.
func atMost[T int | time.Duration](n, limit T) T {
	if limit > 0 {
		return min(n, limit)
	}
	return n
}
