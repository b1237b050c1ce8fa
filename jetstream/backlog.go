package jetstream

import (
	"context"
	"errors"
)

// Backlog is the work that a consumer has left.
type Backlog struct {
	// Undelivered counts the messages that have never been delivered.
	Undelivered uint64
	// Unacked counts the messages in flight and those that wait for a retry.
	Unacked uint64
}

// Total returns the sum of both counts.
func (b Backlog) Total() uint64 { return b.Undelivered + b.Unacked }

// Backlog returns the server's running counts, in one request. Undelivered can
// drift upward when deletes race with deliveries, and is too low after a restart
// under [DeliverLastPerSubject]: see [Consumer.Recount] and [Consumer.WaitIdle].
func (c *Consumer) Backlog(ctx context.Context) (Backlog, error) {
	info, err := c.Info(ctx)
	if err != nil {
		return Backlog{}, err
	}
	return info.backlog(), nil
}

func (info *ConsumerInfo) backlog() Backlog {
	return Backlog{Undelivered: info.NumPending, Unacked: uint64(max(info.NumAckPending, 0))}
}

// WaitIdle returns once the consumer has nothing unacked and its stream holds nothing more for it. It
// asks the stream for the next message, since the server's running count of pending messages can be too
// high or too low. It waits through restarts and elections until ctx ends.
func (c *Consumer) WaitIdle(ctx context.Context) error {
	var again retrier
	for {
		idle, err := c.isIdle(ctx)
		if idle {
			return nil
		}
		if err := again.wait(ctx, err); err != nil {
			return err
		}
	}
}

func (c *Consumer) isIdle(ctx context.Context) (bool, error) {
	// A request that is lost in an election must not use up a long deadline.
	ctx, cancel := context.WithTimeout(ctx, c.client.timeout)
	defer cancel()

	info, err := c.Info(ctx)
	if err != nil || info.NumAckPending > 0 {
		return false, err
	}
	for _, filter := range orEverything(info.Config.filters()) {
		_, err := c.client.getFromLeader(ctx, c.stream, getRequest{Seq: info.Delivered.Stream + 1, Next: filter})
		if !errors.Is(err, ErrMsgNotFound) {
			return false, err
		}
	}
	return true, nil
}

func orEverything(filters []string) []string {
	if len(filters) == 0 {
		return []string{">"}
	}
	return filters
}
