package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/internal/denial"
	"github.com/reprise-go/reprise/internal/wire"
)

// consumerAction tells the server whether a consumer may, must or must not exist.
type consumerAction string

const (
	actionCreate         consumerAction = "create"
	actionUpdate         consumerAction = "update"
	actionCreateOrUpdate consumerAction = ""
)

// CreateConsumer creates a consumer of a stream. If one of that name exists, the call
// succeeds when the configs are the same, and fails with [ErrConsumerExists] when
// they are not.
func (c *Client) CreateConsumer(ctx context.Context, stream string, cfg ConsumerConfig) (*Consumer, error) {
	if cfg.name() == "" {
		cfg.Name = reprise.NewID()
	}
	return c.putConsumer(ctx, stream, cfg, actionCreate)
}

// UpdateConsumer replaces a consumer's config, or fails with [ErrConsumerNotFound].
// A field that cfg leaves zero goes back to its default. Fields that this package
// does not know keep their values, for which it first reads the consumer's info.
//
// The server refuses to change where a consumer starts, its ack and replay policies,
// its storage and MaxWaiting. A new AckWait shifts every waiting retry by the difference.
func (c *Client) UpdateConsumer(ctx context.Context, stream string, cfg ConsumerConfig) (*Consumer, error) {
	return c.putConsumer(ctx, stream, cfg, actionUpdate)
}

// CreateOrUpdateConsumer updates a consumer as [Client.UpdateConsumer] does, or
// creates it if it is missing. Several programs may call it at once.
func (c *Client) CreateOrUpdateConsumer(ctx context.Context, stream string, cfg ConsumerConfig) (*Consumer, error) {
	if cfg.name() == "" {
		return c.CreateConsumer(ctx, stream, cfg)
	}
	return c.putConsumer(ctx, stream, cfg, actionCreateOrUpdate)
}

// Consumer opens a consumer, or fails with [ErrConsumerNotFound] or [ErrStreamNotFound]. A server that
// is starting can answer "not found", after a delay, for a consumer that exists. So if that answer was
// slow to come, Consumer asks again.
func (c *Client) Consumer(ctx context.Context, stream, name string) (*Consumer, error) {
	if err := checkConsumerNames(stream, name); err != nil {
		return nil, err
	}
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	var denials denial.Run
	var denied error
	for {
		asked := time.Now()
		info, err := c.consumerInfo(ctx, stream, name)
		switch {
		case err == nil:
			return newConsumer(c, info), nil
		case denied != nil && errors.Is(err, context.DeadlineExceeded):
			return nil, denied
		case !isGone(err) || !denial.Late(asked) || denials.Note(asked):
			return nil, err
		}
		denied = err
	}
}

// DeleteConsumer deletes a consumer with its waiting retries, or fails with [ErrConsumerNotFound].
func (c *Client) DeleteConsumer(ctx context.Context, stream, name string) error {
	if err := checkConsumerNames(stream, name); err != nil {
		return err
	}
	return c.call(ctx, consumerEndpoint("DELETE", stream, name), nil, nil)
}

func (c *Client) putConsumer(ctx context.Context, stream string, cfg ConsumerConfig, action consumerAction) (*Consumer, error) {
	name := cfg.name()
	if err := checkConsumerNames(stream, name); err != nil {
		return nil, err
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	if err := c.require(ctx, cfg.features()...); err != nil {
		return nil, err
	}

	request := struct {
		Stream string         `json:"stream_name"`
		Config any            `json:"config"`
		Action consumerAction `json:"action,omitempty"`
	}{stream, cfg, action}
	if action != actionCreate {
		whole, err := c.withUnknownFields(ctx, consumerEndpoint("INFO", stream, name), cfg)
		if err == nil {
			request.Config = whole
		} else if action == actionUpdate || !errors.Is(err, ErrConsumerNotFound) {
			return nil, err
		}
	}

	endpoint := consumerEndpoint("CREATE", stream, name)
	if cfg.FilterSubject != "" {
		endpoint += "." + cfg.FilterSubject
	}
	info, err := c.callForConsumer(ctx, endpoint, request)
	if err != nil {
		return nil, err
	}
	return newConsumer(c, info), nil
}

func (c *Client) consumerInfo(ctx context.Context, stream, name string) (*ConsumerInfo, error) {
	return c.callForConsumer(ctx, consumerEndpoint("INFO", stream, name), nil)
}

func (c *Client) callForConsumer(ctx context.Context, endpoint string, body any) (*ConsumerInfo, error) {
	info, err := callFor[ConsumerInfo](ctx, c, endpoint, body)
	if err != nil {
		return nil, err
	}
	if checkConsumerNames(info.Stream, info.Name) != nil {
		return nil, errNoInfo(endpoint)
	}
	info.fillConfigName()
	return info, nil
}

// fillConfigName fills in Config.Name if the server chose the name and so left it out. The config can then
// be passed to an update.
func (info *ConsumerInfo) fillConfigName() {
	if info.Config.name() == "" {
		info.Config.Name = info.Name
	}
}

func consumerEndpoint(operation, stream, name string) string {
	return "CONSUMER." + operation + "." + stream + "." + name
}

func checkConsumerNames(stream, name string) error {
	if err := wire.CheckName("stream", stream); err != nil {
		return err
	}
	return wire.CheckName("consumer", name)
}
