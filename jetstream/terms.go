package jetstream

import (
	"math"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/pull"
)

// terms are the parts of a consumer's info that acks and pulls depend on, in the
// form in which they are read for each message. They never change; a new info brings new terms.
type terms struct {
	// leases has the lease of each delivery, and the last entry repeats. It is
	// empty if the consumer takes no acks.
	leases        []time.Duration
	firstLease    time.Duration
	shortestLease time.Duration
	maxDeliver    int
	maxAckPending int
	ackPending    int
	push          bool
	limits        pull.Limits
}

func newTerms(cfg *ConsumerConfig, ackPending int) *terms {
	t := &terms{
		maxDeliver: cfg.MaxDeliver, maxAckPending: cfg.MaxAckPending, ackPending: ackPending,
		push: cfg.DeliverSubject != "",
		limits: pull.Limits{
			Batch: cfg.MaxRequestBatch, Bytes: cfg.MaxRequestMaxBytes, Expiry: cfg.MaxRequestExpires, Waiting: cfg.MaxWaiting,
			Pinned: cfg.PriorityPolicy == PriorityPinnedClient,
		},
	}
	if t.firstLease = cfg.Lease(1); t.firstLease != 0 {
		if t.leases = slices.Clone(cfg.BackOff); len(t.leases) == 0 {
			t.leases = []time.Duration{t.firstLease}
		}
		t.shortestLease = slices.Min(t.leases)
	}
	if t.maxAckPending <= 0 {
		t.maxAckPending = math.MaxInt
	}
	// A pinned client keeps its pin only while its pulls keep coming.
	if keepPin := cfg.PinnedTTL / 2; keepPin > 0 && (t.limits.Expiry == 0 || keepPin < t.limits.Expiry) {
		t.limits.Expiry = keepPin
	}
	return t
}

func (t *terms) takesAcks() bool { return len(t.leases) > 0 }

func (t *terms) lease(m *Msg) time.Duration {
	switch len(t.leases) {
	case 0:
		return 0
	case 1:
		return t.leases[0]
	}
	return t.leases[min(max(m.Metadata().NumDelivered, 1), uint64(len(t.leases)))-1]
}

// comesBack reports whether the server would deliver m again.
func (t *terms) comesBack(m *Msg) bool {
	return t.takesAcks() && m.reply != "" && (t.maxDeliver <= 0 || m.Metadata().NumDelivered < uint64(t.maxDeliver))
}
