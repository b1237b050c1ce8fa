package jetstream

import (
	"context"
	"fmt"
	"time"
)

// Pause stops all deliveries, retries included, until a time on the server's clock.
// Open pulls stay open. It needs server 2.11.
func (c *Consumer) Pause(ctx context.Context, until time.Time) error {
	if until.IsZero() {
		return fmt.Errorf("%w: a pause needs a time at which it ends", ErrInvalidConfig)
	}
	return c.control(ctx, "Pause", "PAUSE", struct {
		Until time.Time `json:"pause_until"`
	}{until})
}

// Resume ends a pause, if there is one. It needs server 2.11.
func (c *Consumer) Resume(ctx context.Context) error {
	return c.control(ctx, "Resume", "PAUSE", nil)
}

// Unpin makes a consumer with [PriorityPinnedClient] choose another client of a
// priority group. It needs server 2.11.
func (c *Consumer) Unpin(ctx context.Context, group string) error {
	return c.control(ctx, "Unpin", "UNPIN", struct {
		Group string `json:"group"`
	}{group})
}

func (c *Consumer) control(ctx context.Context, method, operation string, body any) error {
	if err := c.client.require(ctx, feature{method, server211, true}); err != nil {
		return err
	}
	return c.client.call(ctx, consumerEndpoint(operation, c.stream, c.name), body, nil)
}
