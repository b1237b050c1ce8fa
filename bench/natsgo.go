package main

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

// A natsStyle is one way to use nats.go. A workload lists those that apply, and the best one counts.
type natsStyle string

const (
	natsDefault     natsStyle = "default"
	natsFetch       natsStyle = "Fetch"
	natsOlderAPI    natsStyle = "older API"
	natsChannel     natsStyle = "channel"
	natsLargeBuffer natsStyle = "large write buffer"
)

type natsClient struct {
	style    natsStyle
	nc       *nats.Conn
	js       natsjs.JetStream
	consumer natsjs.Consumer
}

func dialNATS(at endpoint, style natsStyle) (*natsClient, error) {
	opts := []nats.Option{nats.NoReconnect()}
	if cfg := at.tlsConfig(); cfg != nil {
		opts = append(opts, nats.Secure(cfg))
	}
	if style == natsLargeBuffer {
		opts = append(opts, nats.WriteBufferSize(512<<10))
	}
	nc, err := nats.Connect(at.url(), opts...)
	if err != nil {
		return nil, err
	}
	js, err := natsjs.New(nc)
	return &natsClient{style: style, nc: nc, js: js}, err
}

func (c *natsClient) publish(_ context.Context, subject string, data []byte) error {
	return c.nc.Publish(subject, data)
}

func (c *natsClient) request(ctx context.Context, data []byte) (int, error) {
	m, err := c.nc.RequestWithContext(ctx, echoSubject, data)
	if err != nil {
		return 0, err
	}
	return len(m.Data), nil
}

func (c *natsClient) subscribe(ctx context.Context, subjects []string, t *tally) (func() error, error) {
	if c.style == natsChannel {
		return c.subscribeChannel(ctx, subjects, t)
	}
	for _, subject := range subjects {
		sub, err := c.nc.Subscribe(subject, func(m *nats.Msg) { t.add(len(m.Data)) })
		if err != nil {
			return nil, err
		}
		if err := sub.SetPendingLimits(-1, -1); err != nil {
			return nil, err
		}
	}
	return func() error { return t.wait(ctx) }, nil
}

func (c *natsClient) subscribeChannel(ctx context.Context, subjects []string, t *tally) (func() error, error) {
	messages := make(chan *nats.Msg, t.missing())
	for _, subject := range subjects {
		if _, err := c.nc.ChanSubscribe(subject, messages); err != nil {
			return nil, err
		}
	}
	// A plain receive is cheaper than a select, so the context ends the loop with a nil message.
	context.AfterFunc(ctx, func() { messages <- nil })
	return func() error {
		for t.missing() > 0 {
			m := <-messages
			if m == nil {
				return ctx.Err()
			}
			t.add(len(m.Data))
		}
		return nil
	}, nil
}

func (c *natsClient) publishAsync(ctx context.Context, data []byte, n int) error {
	limit := window(asyncWindow, len(data))
	var publish func() error
	var complete func() <-chan struct{}
	if c.style == natsOlderAPI {
		js, err := c.nc.JetStream(nats.PublishAsyncMaxPending(limit))
		if err != nil {
			return err
		}
		publish = func() error { _, err := js.PublishAsync(streamSubject, data); return err }
		complete = js.PublishAsyncComplete
	} else {
		js, err := natsjs.New(c.nc, natsjs.WithPublishAsyncMaxPending(limit))
		if err != nil {
			return err
		}
		publish = func() error { _, err := js.PublishAsync(streamSubject, data); return err }
		complete = js.PublishAsyncComplete
	}
	for sent := 0; sent < n && ctx.Err() == nil; {
		// After a stall of 200 ms nats.go refuses the message. The older API has no sentinel for that.
		if err := publish(); err == nil {
			sent++
		} else if !c.nc.IsConnected() {
			return err
		}
	}
	select {
	case <-complete():
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (c *natsClient) bind(ctx context.Context) (err error) {
	c.consumer, err = c.js.Consumer(ctx, streamName, consumerName)
	return err
}

func natsHeaderBytes(h nats.Header) (n int) {
	for _, name := range headerNames {
		n += len(h.Get(name))
	}
	return n
}

func (c *natsClient) consume(ctx context.Context, h handling, buffer int, t *tally) error {
	handle := func(m natsjs.Msg) {
		h, read := h, 0
		if h == readAndAck || h == nakOnce {
			if meta, err := m.Metadata(); err == nil && h == nakOnce {
				h = h.at(meta.NumDelivered)
			} else if err == nil {
				read = natsHeaderBytes(m.Headers()) + int(meta.NumDelivered)
			}
		}
		h.settle(m, read, t)
	}
	if c.style == natsOlderAPI {
		return c.pullSubscribe(ctx, h, buffer/2, t)
	}
	if c.style == natsFetch {
		for t.missing() > 0 && ctx.Err() == nil {
			batch, err := c.consumer.Fetch(min(buffer/2, t.missing()))
			if err != nil {
				return err
			}
			for m := range batch.Messages() {
				handle(m)
			}
		}
		return ctx.Err()
	}
	var opts []natsjs.PullConsumeOpt
	if buffer > 0 {
		opts = append(opts, natsjs.PullMaxMessages(buffer))
	}
	running, err := c.consumer.Consume(handle, opts...)
	if err != nil {
		return err
	}
	defer running.Stop()
	return t.wait(ctx)
}

func (c *natsClient) pullSubscribe(ctx context.Context, h handling, batch int, t *tally) error {
	js, err := c.nc.JetStream()
	if err != nil {
		return err
	}
	sub, err := js.PullSubscribe("", "", nats.Bind(streamName, consumerName))
	if err != nil {
		return err
	}
	for t.missing() > 0 {
		messages, err := sub.Fetch(min(batch, t.missing()), nats.Context(ctx))
		if err != nil {
			return err
		}
		for _, m := range messages {
			h, read := h, 0
			if h == readAndAck || h == nakOnce {
				if meta, err := m.Metadata(); err == nil && h == nakOnce {
					h = h.at(meta.NumDelivered)
				} else if err == nil {
					read = natsHeaderBytes(m.Header) + int(meta.NumDelivered)
				}
			}
			h.settle(olderMsg{m}, read, t)
		}
	}
	return nil
}

// olderMsg adapts a message of the older API to the delivery interface, without allocating.
type olderMsg struct{ m *nats.Msg }

func (o olderMsg) Data() []byte                       { return o.m.Data }
func (o olderMsg) Ack() error                         { return o.m.Ack() }
func (o olderMsg) NakWithDelay(d time.Duration) error { return o.m.NakWithDelay(d) }

func (c *natsClient) fetchOne(_ context.Context, t *tally) error {
	batch, err := c.consumer.Fetch(1)
	if err != nil {
		return err
	}
	m, ok := <-batch.Messages()
	if !ok {
		return errors.Join(errors.New("the fetch came back empty"), batch.Error())
	}
	justAck.settle(m, 0, t)
	return nil
}

func (c *natsClient) each(ctx context.Context, fn func(delivery)) error {
	running, err := c.consumer.Consume(func(m natsjs.Msg) { fn(m) }, natsjs.PullMaxMessages(tunedBuffer))
	if err != nil {
		return err
	}
	<-ctx.Done()
	running.Stop()
	return nil
}

func (c *natsClient) flush(ctx context.Context) error { return c.nc.FlushWithContext(ctx) }

func (c *natsClient) close() { c.nc.Close() }
