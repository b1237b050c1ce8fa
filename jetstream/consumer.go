package jetstream

import (
	"context"
	"sync/atomic"
)

// Consumer is a handle on a consumer. It is safe for many goroutines.
type Consumer struct {
	client       *Client
	stream, name string
	info         atomic.Pointer[ConsumerInfo]
}

func newConsumer(client *Client, info *ConsumerInfo) *Consumer {
	c := &Consumer{client: client, stream: info.Stream, name: info.Name}
	c.remember(info)
	return c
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
	c.remember(info)
	return info, nil
}

// CachedInfo returns the info that the handle last read, without a request.
// It is shared, so do not change it.
func (c *Consumer) CachedInfo() *ConsumerInfo { return c.info.Load() }

// remember takes every info that is read through the handle.
func (c *Consumer) remember(info *ConsumerInfo) { c.info.Store(info) }
