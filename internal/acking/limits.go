package acking

import (
	"slices"
	"time"
)

// Limits are the parts of a consumer's info that acks depend on, in a form that is cheap to read for
// each message. A Limits value is immutable: a new info brings a new one.
type Limits struct {
	// Leases has the lease of the first delivery, of the second, and so on. The last entry applies to
	// all further deliveries. Leases is empty if the consumer takes no acks.
	Leases []time.Duration
	// MaxDeliver of 0 or less is no limit. MaxAckPending is always above 0.
	MaxDeliver, MaxAckPending int
	// AckPending is the count of unacked messages when the info was read.
	AckPending int
	// NextSeq is one more than the highest stream sequence that the consumer had delivered when the
	// info was read, or 0 if that is unknown.
	NextSeq uint64
	// AckAll says that an ack settles every earlier message too.
	AckAll bool
	// ServerEpoch is the server's wall time at our clock.Instant 0, which converts our instants to the
	// server's time. It is zero if unknown.
	ServerEpoch time.Time
}

// TakesAcks reports whether the consumer waits for acks, and redelivers without them.
func (l *Limits) TakesAcks() bool { return len(l.Leases) > 0 }

// ShortestLease returns the shortest of the Leases, or 0 if the consumer takes no acks.
func (l *Limits) ShortestLease() time.Duration {
	if !l.TakesAcks() {
		return 0
	}
	return slices.Min(l.Leases)
}

func (l *Limits) lease(t *Ticket) time.Duration {
	switch len(l.Leases) {
	case 0:
		return 0
	case 1:
		return l.Leases[0]
	}
	return l.Leases[min(max(t.Metadata().NumDelivered, 1), uint64(len(l.Leases)))-1]
}

func (l *Limits) comesBack(t *Ticket) bool {
	return l.TakesAcks() && (l.MaxDeliver <= 0 || t.Metadata().NumDelivered < uint64(l.MaxDeliver))
}

// endsLeasesSoonerThan reports whether any delivery has a shorter lease than under old.
func (l *Limits) endsLeasesSoonerThan(old *Limits) bool {
	if !l.TakesAcks() || !old.TakesAcks() {
		return false
	}
	for n := range max(len(l.Leases), len(old.Leases)) {
		if l.Leases[min(n, len(l.Leases)-1)] < old.Leases[min(n, len(old.Leases)-1)] {
			return true
		}
	}
	return false
}
