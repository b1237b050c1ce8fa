package jetstream

import (
	"context"
	"sync"
	"sync/atomic"
)

// Consumer is a handle on a consumer. It is safe for many goroutines.
//
// Leases and BackOff compensation follow the config as the handle last read it: when
// it was made, and at each Info, Backlog or Recount. While it receives, it also reads
// the config every 30 s, after a reconnect and when a pull goes unanswered.
type Consumer struct {
	client       *Client
	stream, name string
	pullSubject  string
	source       source

	info        atomic.Pointer[ConsumerInfo]
	readAt      atomic.Int64 // The clock.Instant at which info was last read or asked for.
	troubledAt  atomic.Int64 // Since when fetches have had no answer, or 0.
	fetchPin    atomic.Pointer[string]
	mu          sync.Mutex
	idleFetches []*session // Inboxes for Fetch to use again.
	denials     denials
}

func newConsumer(client *Client, info *ConsumerInfo) *Consumer {
	c := &Consumer{client: client, stream: info.Stream, name: info.Name}
	c.pullSubject = client.prefix + "." + consumerEndpoint("MSG.NEXT", c.stream, c.name)
	engine := client.engine()
	c.source.consumer, c.source.engine, c.source.clock, c.source.pacer = c, engine, engine.Clock(), engine.Pacer()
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
func (c *Consumer) remember(info *ConsumerInfo) {
	c.info.Store(info)
	c.source.terms.Store(newTerms(&info.Config, info.NumAckPending))
	c.readAt.Store(int64(c.source.clock.Now()))

	c.mu.Lock()
	defer c.mu.Unlock()
	c.denials = denials{}
}
