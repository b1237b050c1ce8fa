package receive

import (
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/pull"
)

// Limits are the parts of a consumer's info that acks and pulls depend on, in the form in
// which they are read for each message. They never change: a new info brings new Limits.
type Limits struct {
	// Leases has the lease of each delivery, and the last entry repeats. It is
	// empty if the consumer takes no acks.
	Leases []time.Duration
	// MaxDeliver of 0 or less is no limit. MaxAckPending is always above 0.
	MaxDeliver, MaxAckPending int
	// AckPending is the count of unacked messages when the info was read.
	AckPending int
	Push       bool
	Pull       pull.Limits
}

// ShortestLease returns 0 if the consumer takes no acks.
func (l *Limits) ShortestLease() time.Duration {
	if !l.takesAcks() {
		return 0
	}
	return slices.Min(l.Leases)
}

// CheckInterval returns how soon after its arrival a delivery needs [Delivery.KeepLease].
func (l *Limits) CheckInterval() time.Duration { return checkInterval(l.ShortestLease()) }

func (l *Limits) takesAcks() bool { return len(l.Leases) > 0 }

func (l *Limits) lease(d *Delivery) time.Duration {
	switch len(l.Leases) {
	case 0:
		return 0
	case 1:
		return l.Leases[0]
	}
	return l.Leases[min(max(d.Metadata().NumDelivered, 1), uint64(len(l.Leases)))-1]
}

func (l *Limits) comesBack(d *Delivery) bool {
	return l.takesAcks() && d.reply != "" && (l.MaxDeliver <= 0 || d.Metadata().NumDelivered < uint64(l.MaxDeliver))
}
