package pull

import (
	"cmp"
	"time"
)

const (
	// pullBytes is the most that one pull asks for.
	pullBytes = 16 << 20
	// briefExpiry is the expiry of a brief pull, which asks for messages that are known to be there.
	briefExpiry = 25 * time.Millisecond
	// longestLag bounds the lag that a brief pull's expiry allows for. A pause of our own process looks
	// like a slow server, and must not make the expiry long.
	longestLag = 4 * time.Second

	defaultMaxPayload, highestMaxPayload = 1 << 20, 64 << 20
	// subjectsRoom is for a delivery's subject and reply subject, which max_payload leaves out.
	subjectsRoom = 4 << 10
)

// pullSize says how a pull is limited, and so how much of the budget it holds. Either all open pulls
// have a byte limit, or none has. A delivery does not say which pull it answers, so the totals could
// not be kept exact for a mix.
type pullSize struct {
	batch int
	// bytes is the pull's max_bytes. If it is 0, the budget assumes bytesEach for each message.
	bytes, bytesEach int
	// brief says that the bytes are from Claim.takeBrief.
	brief bool
	// usersLimit says that bytes is what remains of Config.MaxBytes, and not a limit that the budget
	// has set.
	usersLimit bool
}

// SetMaxPayload sets the server's limit on the size of a message. 0 means that it is unknown.
func (m *Machine) SetMaxPayload(bytes int64) {
	m.largestPossible = int(min(cmp.Or(max(bytes, 0), defaultMaxPayload), highestMaxPayload)) + subjectsRoom
}

// SetSnapshot says whether the consumer may still be delivering the initial messages of
// DeliverLastPerSubject. The server skips such a message for good if it does not fit a pull's
// max_bytes. So during a snapshot pulls have no byte limit, and their counts are chosen by largestSeen:
// the size of the largest message so far, or 0.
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

// nextBriefExpiry returns the expiry of the next brief pull: briefExpiry, plus an allowance for the
// server's lag that halves with each new message. A server checks a pull's expiry after it has loaded
// the message, so a slow server would never fill a pull of just briefExpiry.
func (m *Machine) nextBriefExpiry() time.Duration {
	if !m.oversize { // With oversize, this is another try at the same message.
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
	size = pullSize{batch: batch, brief: m.needsBrief}
	if size.brief {
		size.bytes = cfg.Claim.takeBrief(min(want, largest), want)
	} else {
		size.bytes = cfg.Claim.takeLasting(want)
	}
	switch {
	case size.bytes == 0:
		return size, false
	case usersBytes == 0 && batch <= size.bytes/largest && m.requestedBytes == 0:
		size.bytes, size.bytesEach = 0, largest // With a byte limit, the server would send an extra status.
		return size, true
	}
	size.bytes = atMost(size.bytes, cfg.Limits.Bytes)
	size.usersLimit = size.bytes == usersBytes
	return size, m.requested == 0 || m.bytesEach == 0
}

// sizeByCount is nextSize during a snapshot, when pulls can be limited only by their count. The byte
// limits hold as long as no message is more than twice as large as the largest before it.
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
