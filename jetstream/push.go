package jetstream

import (
	"fmt"

	"github.com/reprise-go/reprise/internal/receive"
	"github.com/reprise-go/reprise/internal/wire"
)

// PushOptions adjust a subscription to a push consumer.
type PushOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Subject is where the deliveries arrive, if an import from another account maps
	// them away from the consumer's DeliverSubject.
	Subject string
}

// Subscribe receives from a push consumer, as one of its DeliverGroup if it has one.
// Heartbeats are watched, and flow control is answered as messages are taken. The
// caller closes the receiver. To ack by a handler's result, see [AutoAck].
//
// A consumer with neither FlowControl nor a MaxAckPending can outrun its reader. Once 64 MiB are
// buffered, further messages are dropped, and the connection reports an event. It also reports a second
// subscriber to a consumer without a DeliverGroup; see [ErrAlreadySubscribed].
func (c *Consumer) Subscribe(o *PushOptions) (*Receiver, error) {
	info := c.CachedInfo()
	cfg := &info.Config
	if cfg.DeliverSubject == "" {
		return nil, fmt.Errorf("%w: %s has no DeliverSubject", ErrPullConsumer, c.name)
	}
	subject := cfg.DeliverSubject
	if o != nil && o.Subject != "" {
		subject = o.Subject
	}
	if err := wire.CheckSubscribe(subject, cfg.DeliverGroup); err != nil {
		return nil, err
	}
	r, err := c.source.Subscribe(&receive.Push{
		Subject: subject, Group: cfg.DeliverGroup, Heartbeat: cfg.IdleHeartbeat, Bound: info.PushBound,
		Unbounded: !cfg.FlowControl && (cfg.MaxAckPending <= 0 || cfg.Lease(1) == 0),
	})
	return (*Receiver)(r), err
}
