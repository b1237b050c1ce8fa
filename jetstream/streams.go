package jetstream

import (
	"context"
	"errors"

	"github.com/reprise-go/reprise/internal/wire"
)

// CreateStream creates a stream. If one of that name exists, the call succeeds when
// the configs are the same, and fails with [ErrStreamExists] when they are not.
func (c *Client) CreateStream(ctx context.Context, cfg StreamConfig) (*Stream, error) {
	if err := c.checkStreamConfig(ctx, &cfg); err != nil {
		return nil, err
	}
	return c.createStream(ctx, cfg)
}

// UpdateStream replaces a stream's config: a field that cfg leaves zero goes back
// to its default. Fields that this package does not know keep their values, for
// which it first reads the stream's info.
func (c *Client) UpdateStream(ctx context.Context, cfg StreamConfig) (*Stream, error) {
	if err := c.checkStreamConfig(ctx, &cfg); err != nil {
		return nil, err
	}
	return c.updateStream(ctx, cfg)
}

// CreateOrUpdateStream updates a stream as [Client.UpdateStream] does, or creates
// it if it is missing. Several programs may call it at once.
func (c *Client) CreateOrUpdateStream(ctx context.Context, cfg StreamConfig) (*Stream, error) {
	s, err := c.UpdateStream(ctx, cfg)
	if errors.Is(err, ErrStreamNotFound) {
		s, err = c.createStream(ctx, cfg)
	}
	if errors.Is(err, ErrStreamExists) {
		return c.updateStream(ctx, cfg)
	}
	return s, err
}

// Stream opens a stream, or fails with [ErrStreamNotFound].
func (c *Client) Stream(ctx context.Context, name string) (*Stream, error) {
	if err := wire.CheckName("stream", name); err != nil {
		return nil, err
	}
	return c.callForStream(ctx, "STREAM.INFO.", name, nil)
}

// DeleteStream deletes a stream with its messages and consumers, or fails with [ErrStreamNotFound].
func (c *Client) DeleteStream(ctx context.Context, name string) error {
	if err := wire.CheckName("stream", name); err != nil {
		return err
	}
	return c.call(ctx, "STREAM.DELETE."+name, nil, nil)
}

func (c *Client) checkStreamConfig(ctx context.Context, cfg *StreamConfig) error {
	if err := cfg.check(); err != nil {
		return err
	}
	return c.require(ctx, cfg.features()...)
}

func (c *Client) createStream(ctx context.Context, cfg StreamConfig) (*Stream, error) {
	return c.callForStream(ctx, "STREAM.CREATE.", cfg.Name, cfg)
}

func (c *Client) updateStream(ctx context.Context, cfg StreamConfig) (*Stream, error) {
	whole, err := c.withUnknownFields(ctx, "STREAM.INFO."+cfg.Name, cfg)
	if err != nil {
		return nil, err
	}
	return c.callForStream(ctx, "STREAM.UPDATE.", cfg.Name, whole)
}

func (c *Client) callForStream(ctx context.Context, operation, name string, body any) (*Stream, error) {
	info, err := callFor[StreamInfo](ctx, c, operation+name, body)
	if err != nil {
		return nil, err
	}
	if info.Config.Name == "" {
		return nil, errNoInfo(operation + name)
	}
	s := &Stream{client: c, name: name, openBatches: make(chan struct{}, maxOpenBatches)}
	s.info.Store(info)
	return s, nil
}
