package jetstream

import (
	"fmt"
	"time"

	"github.com/reprise-go/reprise/internal/pull"
)

// FetchOptions adjust one [Consumer.Fetch].
type FetchOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// MaxWait is how long to wait for the batch to fill. 0 means 5 s.
	MaxWait time.Duration
	// NoWait takes only what is there. When nothing is, the server needs 100 ms to say so.
	NoWait bool
	// Eager waits for the first message only, and then takes what is there. A retry that
	// falls due is then handled at once, and does not wait in a batch that is not full.
	Eager bool
	// MaxBytes limits the size of the batch, subjects and headers included. 0 means no limit.
	MaxBytes int
	// Priority is the caller's place in a priority group, if the consumer has those.
	Priority Priority
	// Renew keeps the lease of each message of the batch until it is settled or abandoned, or
	// the context of the Fetch ends. Meanwhile it also keeps a temporary consumer and a pin,
	// except during the initial messages of DeliverLastPerSubject.
	// Bound the wait with MaxWait, since a deadline on the context would end the renewal.
	Renew bool
}

// PullOptions adjust [Consumer.Messages], [Consumer.Consume] and [Consumer.Receiver].
type PullOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// MaxMessages limits the messages that are requested or buffered. The leases of
	// buffered messages are renewed. With 0, Messages and Consume follow the pace of
	// their caller: from one at a time to 8192, and at most 250 ms of work.
	MaxMessages int
	// MaxBytes limits their size, subjects and headers included. A larger message ends
	// the loop with ErrExceedsMaxBytes. 0 means some tens of MiB, and that any message passes.
	MaxBytes int
	// Expiry is how long the server keeps each pull open. 0 means 30 s.
	Expiry time.Duration
	// Heartbeat is how often an idle consumer shows that it is there; after two that
	// fail, pulling starts afresh. 0 means 2 s. It is at most half of Expiry.
	Heartbeat time.Duration
	// Priority is the caller's place in a priority group, if the consumer has those.
	Priority Priority
	// Renew keeps the lease of each message that is handed out until it is settled or abandoned,
	// or the context ends: that of the loop, or of the call of Next or NextBatch that took it.
	Renew bool
}

// Priority places a client in one of a consumer's PriorityGroups. Under
// PriorityPinnedClient the group is enough: the pin is kept and renewed by itself.
type Priority struct {
	Group string
	// MinPending and MinAckPending, under PriorityOverflow, let the client have messages
	// only while the consumer has at least so many undelivered, or so many unacked.
	MinPending, MinAckPending int
	// Level, under PriorityPrioritized, runs from 0 to 9. Lower levels are served first.
	Level int
}

func (p *Priority) check(c *Consumer) error {
	switch {
	case *p == Priority{}:
		return nil
	case !pull.IsWord(p.Group):
		return fmt.Errorf("%w: Priority.Group %q must be letters, digits and /_=-", ErrInvalidConfig, p.Group)
	case p.MinPending < 0 || p.MinAckPending < 0 || p.Level < 0 || p.Level > 9:
		return fmt.Errorf("%w: a Priority's counts must not be negative, and its Level runs from 0 to 9", ErrInvalidConfig)
	case len(c.CachedInfo().Config.PriorityGroups) == 0:
		// The server would ignore it, and serve this client like any other.
		return fmt.Errorf("%w: Priority is set, but consumer %s has no PriorityGroups", ErrInvalidConfig, c.name)
	}
	return nil
}

// checkPull refuses what no pull can do.
func (c *Consumer) checkPull(priority *Priority, negative bool) error {
	switch {
	case negative:
		return fmt.Errorf("%w: a count, size or duration in the options is negative", ErrInvalidConfig)
	case c.source.Limits().Push:
		return fmt.Errorf("%w: %s has a DeliverSubject; use Subscribe", ErrPushConsumer, c.name)
	}
	return priority.check(c)
}
