package pull

import (
	"cmp"
	"time"
)

const (
	// pullBytes is the most that one pull asks for.
	pullBytes = 16 << 20
	// briefExpiry is that of a pull for messages that are known to be there.
	briefExpiry = 25 * time.Millisecond
	// longestLag bounds what a brief pull allows for a slow server, since a pause of our own looks the same.
	longestLag = 4 * time.Second

	defaultMaxPayload, highestMaxPayload = 1 << 20, 64 << 20
	// subjectsRoom is for a delivery's subject and reply subject, which max_payload leaves out.
	subjectsRoom = 4 << 10
)

// pullSize says how a pull is limited, and so how much of the budget it holds. The pulls that
// are open at one time are all limited by their bytes, or all by their count alone. Only then
// do the totals stay exact, since a delivery does not say which pull it answers.
type pullSize struct {
	batch int
	// bytes is the pull's max_bytes. If it is 0, each message is reckoned at bytesEach.
	bytes, bytesEach int
	// brief says that the bytes are from Claim.takeBrief.
	brief bool
	// usersLimit says that bytes is what Config.MaxBytes has left, and not a choice of ours.
	usersLimit bool
}

// SetMaxPayload takes the server's limit on the size of a message, or 0 if that is unknown.
func (m *Machine) SetMaxPayload(bytes int64) {
	m.largestPossible = int(min(cmp.Or(max(bytes, 0), defaultMaxPayload), highestMaxPayload)) + subjectsRoom
}

// SetSnapshot says whether the consumer may still be delivering the initial messages of
// DeliverLastPerSubject. The server skips one of those for good if it does not fit a pull's
// max_bytes, so no pull has any. Counts are chosen by the largest message so far, or 0.
func (m *Machine) SetSnapshot(active bool, largestSeen int) {
	m.snapshot, m.largestSeen = active, largestSeen
}

// Reserved returns how many bytes the open pulls can still bring, for [Claim.Hold].
func (m *Machine) Reserved() int {
	if m.bytesEach > 0 {
		return min(m.requested, budgetBytes/m.bytesEach+1) * m.bytesEach
	}
	return min(m.requestedBytes, budgetBytes)
}

// nextBriefExpiry allows for the lag, and for less of it each time. A server checks a pull's
// expiry after it has loaded the message, so a slow one would never fill a pull of briefExpiry.
func (m *Machine) nextBriefExpiry() time.Duration {
	if !m.oversize { // Else it is a second try at the same message.
		m.lag /= 2
	}
	return briefExpiry + 4*m.lag
}

// nextSize takes bytes from the budget for a pull of up to batch messages. It reports
// false if the pull must wait: for its turn at the budget, or for the open pulls to end.
func (m *Machine) nextSize(batch int) (size pullSize, ready bool) {
	if m.snapshot {
		return m.sizeByCount(batch)
	}
	cfg, largest := &m.cfg, m.largestPossible
	var usersBytes int
	if cfg.MaxBytes > 0 {
		usersBytes = atMost(cfg.MaxBytes-m.bufferedBytes, cfg.Limits.Bytes)
	}
	if m.oversize {
		size = pullSize{batch: 1, bytes: usersBytes, brief: true, usersLimit: usersBytes > 0}
		if usersBytes == 0 {
			size.bytesEach = largest
		}
		return size, cfg.Claim.takeBrief(largest, largest) > 0
	}

	want := atMost(min(min(batch, pullBytes/largest+1)*largest, pullBytes), usersBytes)
	size = pullSize{batch: batch, brief: m.cramped}
	if size.brief {
		size.bytes = cfg.Claim.takeBrief(min(want, largest), want)
	} else {
		size.bytes = cfg.Claim.takeLasting(want)
	}
	switch {
	case size.bytes == 0:
		return size, false
	case usersBytes == 0 && batch <= size.bytes/largest && m.requestedBytes == 0:
		size.bytes, size.bytesEach = 0, largest // A byte limit would cost the pull a status.
		return size, true
	}
	size.bytes = atMost(size.bytes, cfg.Limits.Bytes)
	size.usersLimit = size.bytes == usersBytes
	return size, m.requested == 0 || m.bytesEach == 0
}

// sizeByCount is nextSize for a snapshot. It holds to the limits only while no message is
// more than twice as large as those before it.
func (m *Machine) sizeByCount(batch int) (size pullSize, ready bool) {
	if m.requestedBytes > 0 {
		return size, false
	}
	each := m.largestPossible
	if m.largestSeen > 0 {
		each = min(each, 2*m.largestSeen)
	}
	if m.cfg.MaxBytes > 0 {
		batch = min(batch, max((m.cfg.MaxBytes-m.bufferedBytes)/each, 1))
	}
	size = pullSize{batch: m.cfg.Claim.takeLasting(min(batch, pullBytes/each+1)*each) / each, bytesEach: each}
	if size.batch > 0 || m.requested > 0 {
		return size, size.batch > 0
	}
	size.batch, size.brief = 1, true
	return size, m.cfg.Claim.takeBrief(each, each) > 0
}
