package main

import (
	"context"

	"github.com/reprise-go/reprise/jetstream"
)

func (c *repriseClient) publishAsync(ctx context.Context, data []byte, n int) error {
	js, err := jetstream.New(c.nc, &jetstream.Config{MaxAsyncPending: window(asyncWindow, len(data))})
	if err != nil {
		return err
	}
	for range n {
		if _, err := js.PublishAsync(ctx, streamSubject, data, nil); err != nil {
			return err
		}
	}
	return js.WaitPublished(ctx)
}

func (c *repriseClient) consume(ctx context.Context, h handling, buffer int, t *tally) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return c.consumer.Consume(ctx, func(m *jetstream.Msg) {
		h, read := h, 0
		if h == nakOnce {
			h = h.at(m.Metadata().NumDelivered)
		}
		if h == readAndAck {
			header := m.Header()
			for _, name := range headerNames {
				read += len(header.Get(name))
			}
			read += int(m.Metadata().NumDelivered)
		}
		h.settle(m, read, t)
		if t.missing() == 0 {
			stop()
		}
	}, &jetstream.PullOptions{MaxMessages: buffer})
}

func (c *repriseClient) fetchOne(ctx context.Context, t *tally) error {
	messages, err := c.consumer.Fetch(ctx, 1, nil)
	for _, m := range messages {
		justAck.settle(m, 0, t)
	}
	return err
}

func (c *repriseClient) each(ctx context.Context, fn func(delivery)) error {
	return c.consumer.Consume(ctx, func(m *jetstream.Msg) { fn(m) }, &jetstream.PullOptions{MaxMessages: tunedBuffer})
}
