package jetstream

import (
	"context"
	"sync/atomic"

	"github.com/reprise-go/reprise/internal/receive"
)

// Consumer is a handle on a consumer. It is safe for many goroutines.
//
// The handle keeps a copy of the consumer's config, from which it works out leases and corrects NAK
// delays for BackOff. It reads the config when it is made, and at each Info, Backlog or Recount. While
// it receives, it also reads the config every 30 s, after a reconnect and when a pull goes unanswered.
type Consumer struct {
	client       *Client
	stream, name string
	source       *receive.Source
	info         atomic.Pointer[ConsumerInfo]
}

func newConsumer(client *Client, info *ConsumerInfo) *Consumer {
	c := &Consumer{client: client, stream: info.Stream, name: info.Name}
	c.source = receive.NewSource(client.engine(), receive.Address{
		Stream: c.stream, Name: c.name, PullSubject: c.apiSubject("MSG.NEXT"), InfoSubject: c.apiSubject("INFO"),
	}, (*consumerHandle)(c), client.timeout)
	c.storeInfo(info)
	return c
}

func (c *Consumer) apiSubject(operation string) string {
	return c.client.prefix + "." + consumerEndpoint(operation, c.stream, c.name)
}

// Name returns the consumer's name.
func (c *Consumer) Name() string { return c.name }

// Stream returns the name of the consumer's stream.
func (c *Consumer) Stream() string { return c.stream }

// Client returns the client that opened the consumer.
func (c *Consumer) Client() *Client { return c.client }

// Info reads the consumer's config and state. The result is shared with
// [Consumer.CachedInfo], so do not change it.
func (c *Consumer) Info(ctx context.Context) (*ConsumerInfo, error) {
	info, err := c.client.consumerInfo(ctx, c.stream, c.name)
	if err != nil {
		return nil, err
	}
	c.storeInfo(info)
	return info, nil
}

// CachedInfo returns the info that the handle last read, without a request.
// It is shared, so do not change it.
func (c *Consumer) CachedInfo() *ConsumerInfo { return c.info.Load() }

// storeInfo caches an info that was just read through the handle, and passes its limits on to c.source.
// By comparing the info with the last one, it notices a consumer that was recreated or reset.
func (c *Consumer) storeInfo(info *ConsumerInfo) {
	// A server restart can move Created a little. So the consumer counts as recreated only if Created
	// is also later than the time of the last info.
	old := c.info.Swap(info)
	replaced := old != nil && info.Created.After(old.Created) && info.Created.After(old.Timestamp)
	if replaced {
		c.source.Invalidate()
	}
	wasReset := old != nil && info.Delivered.Consumer < old.Delivered.Consumer && info.Timestamp.After(old.Timestamp)
	if wasReset {
		c.source.Acker().NoteReset()
	}
	if old == nil || replaced || wasReset || info.NumPending == 0 {
		c.source.SetSnapshot(info.Config.DeliverPolicy == DeliverLastPerSubject && info.NumPending > 0, nil)
	}
	limits := deliveryLimits(&info.Config, info.NumAckPending)
	limits.NextSeq = info.Delivered.Stream + 1
	if cluster := info.Cluster; cluster != nil {
		limits.Pull.Replicated, limits.LeaderSince = len(cluster.Replicas) > 0, cluster.LeaderSince
	}
	c.source.Update(limits, info.Timestamp)
}
