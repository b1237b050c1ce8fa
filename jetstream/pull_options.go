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
	// NoWait takes only the messages that the consumer can deliver right now. If there are none, Fetch
	// takes about 100 ms to return.
	NoWait bool
	// Eager waits only for the first message, and then takes what else the consumer can deliver right
	// now. A retry that falls due is then handled at once, and does not wait for the batch to fill.
	Eager bool
	// MaxBytes limits the size of the batch, subjects and headers included. 0 means no limit.
	MaxBytes int
	// Priority is the caller's place in a priority group, if the consumer has those.
	Priority Priority
	// Renew renews the lease of each message of the batch, until the message is settled or abandoned or
	// the context of the Fetch ends. Bound the wait with MaxWait, since a deadline on the context would
	// also end the renewal.
	//
	// Meanwhile Renew also keeps a temporary consumer from being deleted as inactive, and a pinned
	// client from losing its pin. It cannot do so while the consumer delivers the initial messages of
	// DeliverLastPerSubject.
	Renew bool
}

// PullOptions adjust [Consumer.Messages], [Consumer.Consume] and [Consumer.Receiver].
type PullOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// MaxMessages limits the messages that are requested or buffered. The leases of buffered messages
	// are renewed. With 0, Messages and Consume choose the limit by how fast the caller handles
	// messages: from 1 to 8192 messages, and at most 250 ms of work.
	MaxMessages int
	// MaxBytes limits the size of the messages that are requested or buffered, subjects and headers
	// included. A single message that is larger ends the loop with ErrExceedsMaxBytes. With 0 the limit
	// is some tens of MiB, and no message is too large.
	MaxBytes int
	// Expiry is how long the server keeps each pull open. 0 means 30 s.
	Expiry time.Duration
	// Heartbeat is how often the server sends a heartbeat while a pull waits for messages. After two
	// missed heartbeats, pulling starts afresh. 0 means 2 s. It is cut to half of Expiry.
	Heartbeat time.Duration
	// Priority is the caller's place in a priority group, if the consumer has those.
	Priority Priority
	// Renew renews the lease of each message that the caller has received, until the message is settled
	// or abandoned or its context ends. That is the context of the loop, or of the call of Next or
	// NextBatch that returned the message.
	Renew bool
}

// Priority places a client in one of a consumer's PriorityGroups. Under PriorityPinnedClient only Group
// is needed: the client keeps and renews its pin automatically.
type Priority struct {
	Group string
	// MinPending and MinAckPending apply under PriorityOverflow. The client gets messages only while
	// the consumer has at least MinPending undelivered messages, or at least MinAckPending unacked ones.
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

// checkPull returns an error if the consumer cannot be pulled from with these options. negative says
// that one of the options is negative.
func (c *Consumer) checkPull(priority *Priority, negative bool) error {
	switch {
	case negative:
		return fmt.Errorf("%w: a count, size or duration in the options is negative", ErrInvalidConfig)
	case c.source.Limits().Push:
		return fmt.Errorf("%w: %s has a DeliverSubject; use Subscribe", ErrPushConsumer, c.name)
	}
	return priority.check(c)
}
