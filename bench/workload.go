package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

// tunedBuffer is how many small messages a tuned consumer keeps in flight.
const tunedBuffer = 10_000

// A workload is the same work for every client.
type workload struct {
	name    string
	prepare func(context.Context, workload, *server, client) (trial, error)
	styles  []natsStyle // What nats.go tries beside its default.

	messages, size int
	width          int // Goroutines, or subscriptions.
	handling       handling
	untuned        bool
	onFile         bool
	maxAckPending  int // 0 means no limit.
	server         serverKind
}

// A trial is one prepared run: the part on the clock, and the proof that all the work was done.
type trial struct{ timed, check func() error }

func (w workload) storage() natsjs.StorageType {
	if w.onFile {
		return natsjs.FileStorage
	}
	return natsjs.MemoryStorage
}

// spread shares the messages out among the workload's goroutines.
func (w workload) spread(send func() error) error {
	errs := make([]error, w.width)
	var wg sync.WaitGroup
	for g := range w.width {
		wg.Go(func() {
			for i := g; i < w.messages; i += w.width {
				if err := send(); err != nil {
					errs[g] = err
					return
				}
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("the server %s %d messages, want %d", what, got, want)
	}
	return nil
}

func corePublish(ctx context.Context, w workload, s *server, c client) (trial, error) {
	data := make([]byte, w.size)
	return trial{
		timed: func() error {
			return errors.Join(w.spread(func() error { return c.publish(ctx, "nobody.listens", data) }), c.flush(ctx))
		},
		check: func() error {
			read, err := s.awaitReceived(ctx, w.messages)
			return errors.Join(err, expect("read", read, w.messages))
		},
	}, nil
}

func coreSubscribe(ctx context.Context, w workload, s *server, c client) (trial, error) {
	t := newTally(w.messages)
	wait, err := c.subscribe(ctx, fanSubjects(w.width), t)
	if err != nil {
		return trial{}, err
	}
	return trial{
		timed: func() error {
			if err := s.admin.nc.Publish(floodSubject, fmt.Append(nil, w.messages, w.size, w.width)); err != nil {
				return err
			}
			return wait()
		},
		check: func() error { return t.check(w.size) },
	}, c.flush(ctx)
}

func requestReply(ctx context.Context, w workload, _ *server, c client) (trial, error) {
	data, t := make([]byte, w.size), newTally(w.messages)
	return trial{
		timed: func() error {
			return w.spread(func() error {
				n, err := c.request(ctx, data)
				t.add(n)
				return err
			})
		},
		check: func() error { return t.check(w.size) },
	}, nil
}

func asyncPublish(ctx context.Context, w workload, s *server, c client) (trial, error) {
	data := make([]byte, w.size)
	stream, err := s.resetStream(ctx, w.storage(), 1)
	return trial{
		timed: func() error { return c.publishAsync(ctx, data, w.messages) },
		check: func() error {
			info, err := stream.Info(ctx)
			if err != nil {
				return err
			}
			return expect("stored", int(info.State.Msgs), w.messages)
		},
	}, err
}

func consume(ctx context.Context, w workload, s *server, c client) (trial, error) {
	buffer := window(tunedBuffer, w.size)
	if w.untuned {
		buffer = 0
	}
	return w.drain(ctx, s, c, func(t *tally) error { return c.consume(ctx, w.handling, buffer, t) })
}

func fetchOne(ctx context.Context, w workload, s *server, c client) (trial, error) {
	return w.drain(ctx, s, c, func(t *tally) error {
		return w.spread(func() error { return c.fetchOne(ctx, t) })
	})
}

// drain prepares a trial in which receive takes a full stream through a new consumer.
func (w workload) drain(ctx context.Context, s *server, c client, receive func(*tally) error) (trial, error) {
	if err := w.fill(ctx, s); err != nil {
		return trial{}, err
	}
	consumer, err := s.resetConsumer(ctx, natsjs.ConsumerConfig{MaxAckPending: w.maxAckPending})
	if err != nil {
		return trial{}, err
	}
	deliveries, size, unacked := w.messages, w.size, 0
	if w.handling == nakOnce {
		deliveries *= 2
	}
	t := newTally(deliveries)
	if w.handling == readAndAck {
		size += readBytes
	}
	if w.handling == nakForLater {
		unacked = w.messages
	}
	return trial{
		timed: func() error { return errors.Join(receive(t), c.flush(ctx)) },
		check: func() error {
			// A NAK does not change the consumer's counts, so check how many messages the server
			// has read from the connection.
			sent, err := s.awaitReceived(ctx, w.messages)
			if err := errors.Join(err, t.check(size), expect("read", min(sent, w.messages), w.messages)); err != nil {
				return err
			}
			return awaitConsumer(ctx, consumer, deliveries, unacked)
		},
	}, c.bind(ctx)
}

// fill makes the stream hold the workload's messages, unless it does from an earlier run.
func (w workload) fill(ctx context.Context, s *server) error {
	if stream, err := s.admin.js.Stream(ctx, streamName); err == nil && int(stream.CachedInfo().State.Msgs) == w.messages {
		return nil
	}
	if _, err := s.resetStream(ctx, w.storage(), 1); err != nil {
		return err
	}
	m := &nats.Msg{Subject: streamSubject, Data: make([]byte, w.size), Header: nats.Header{}}
	if w.handling == readAndAck {
		for _, name := range headerNames {
			m.Header.Set(name, headerValue)
		}
	}
	for left := w.messages - 1; left >= 0; left-- {
		var err error
		if left%window(asyncWindow, w.size) == 0 {
			_, err = s.admin.nc.RequestMsgWithContext(ctx, m) // Lets the stream catch up.
		} else {
			err = s.admin.nc.PublishMsg(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
