package receive

import (
	"time"

	"github.com/reprise-go/reprise/internal/acking"
	"github.com/reprise-go/reprise/internal/pull"
)

// Limits are the parts of a consumer's info that acks and pulls depend on. A Limits value is immutable:
// a new info brings a new one.
type Limits struct {
	acking.Limits
	Push bool
	Pull pull.Limits
	// LeaderSince is the server's time of the consumer's last election. Servers before 2.12 leave it zero.
	LeaderSince time.Time
}

// CheckInterval returns how soon after its arrival a delivery needs [Delivery.KeepLease].
func (l *Limits) CheckInterval() time.Duration { return checkInterval(l.ShortestLease()) }
