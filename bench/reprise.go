package main

import (
	"context"
	"math"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
)

type repriseClient struct {
	nc       *reprise.Conn
	consumer *jetstream.Consumer
}

func dialReprise(ctx context.Context, at endpoint) (*repriseClient, error) {
	var cfg reprise.Config
	if secure := at.tlsConfig(); secure != nil {
		cfg.TLS = &reprise.TLS{Config: secure}
	}
	nc, err := reprise.Connect(ctx, at.url(), &cfg)
	return &repriseClient{nc: nc}, err
}

func (c *repriseClient) publish(ctx context.Context, subject string, data []byte) error {
	return c.nc.Publish(ctx, subject, data)
}

func (c *repriseClient) request(ctx context.Context, data []byte) (int, error) {
	m, err := c.nc.Request(ctx, echoSubject, data)
	if err != nil {
		return 0, err
	}
	return len(m.Data), nil
}

func (c *repriseClient) subscribe(ctx context.Context, subjects []string, t *tally) (func() error, error) {
	for _, subject := range subjects {
		sub, err := c.nc.Subscribe(subject, nil)
		if err != nil {
			return nil, err
		}
		sub.SetPendingLimits(math.MaxInt32, math.MaxInt32)
		// A loop that fails leaves the tally short.
		go func() { _ = sub.Consume(ctx, func(m *msg.Msg) { t.add(len(m.Data)) }) }()
	}
	return func() error { return t.wait(ctx) }, nil
}

func (c *repriseClient) bind(ctx context.Context) error {
	js, err := jetstream.New(c.nc, nil)
	if err != nil {
		return err
	}
	c.consumer, err = js.Consumer(ctx, streamName, consumerName)
	return err
}

func (c *repriseClient) flush(ctx context.Context) error { return c.nc.Flush(ctx) }

func (c *repriseClient) close() { _ = c.nc.Close() }
