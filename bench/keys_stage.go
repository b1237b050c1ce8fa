package main

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

var keyOf = worker.KeyFromToken(1)

// A stage is a server with a stream on file, whose subjects are "bench.<key>", and the consumer
// that worker.CreateConsumer makes.
type stage struct {
	server   *server
	client   *repriseClient
	js       *jetstream.Client
	consumer *jetstream.Consumer

	// ctx ends when the stage is closed, or a worker fails.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
}

func newStage(ctx context.Context) (s *stage, err error) {
	s = new(stage)
	if s.server, err = startServer(ctx, plainServer); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	if s.client, err = dialReprise(ctx, s.server.endpoint); err != nil {
		s.server.stop()
		return nil, err
	}
	if s.js, err = jetstream.New(s.client.nc, &jetstream.Config{MaxAsyncPending: asyncWindow}); err == nil {
		_, err = s.js.CreateStream(ctx, jetstream.StreamConfig{Name: streamName, Subjects: []string{"bench.*"}})
	}
	if err == nil {
		s.consumer, err = worker.CreateConsumer(ctx, s.js, streamName, consumerName)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func onStage(ctx context.Context, play func(*stage) error) error {
	s, err := newStage(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	return play(s)
}

func (s *stage) close() {
	s.cancel(nil)
	s.workers.Wait()
	s.client.close()
	s.server.stop()
}

// work starts a worker on a connection of its own, which runs until the stage is closed.
func (s *stage) work(cfg worker.Config, h worker.Handler) {
	cfg.Logger, cfg.Grace = slog.New(slog.DiscardHandler), -1
	s.workers.Go(func() {
		w, err := worker.New(h, cfg)
		c, dialErr := dialReprise(s.ctx, s.server.endpoint)
		if err = errors.Join(err, dialErr); err == nil {
			defer c.close()
			if err = c.bind(s.ctx); err == nil {
				err = w.Run(s.ctx, c.consumer)
			}
		}
		s.cancel(err)
	})
}

// publish sends n messages as fast as it can. Each holds the time of its publish.
func (s *stage) publish(n int, key func(i int) string) error {
	for i := range n {
		if err := s.send(key(i)); err != nil {
			return err
		}
	}
	return s.js.WaitPublished(s.ctx)
}

// trickle is publish at a steady rate.
func (s *stage) trickle(n, perSecond int, key func(i int) string) error {
	for i, began := 0, time.Now(); i < n; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		if err := s.send(key(i)); err != nil {
			return err
		}
	}
	return s.js.WaitPublished(s.ctx)
}

func (s *stage) send(key string) error {
	body := make([]byte, smallSize)
	binary.BigEndian.PutUint64(body, uint64(time.Now().UnixNano()))
	_, err := s.js.PublishAsync(s.ctx, "bench."+key, body, nil)
	return err
}

func sincePublish(m *jetstream.Msg) time.Duration {
	return time.Since(time.Unix(0, int64(binary.BigEndian.Uint64(m.Data()))))
}

func oneKey(key string) func(int) string { return func(int) string { return key } }

// keysOf returns a function that cycles through n keys with a prefix.
func keysOf(prefix string, n int) func(int) string {
	return func(i int) string { return prefix + strconv.Itoa(i%n) }
}

func (s *stage) await(condition func() bool) error {
	for deadline := time.Now().Add(runTimeout); !condition(); time.Sleep(time.Millisecond) {
		if s.ctx.Err() != nil || time.Now().After(deadline) {
			return errors.Join(errors.New("the workers have not finished"), context.Cause(s.ctx))
		}
	}
	return nil
}

func (s *stage) awaitCount(count *atomic.Int64, n int) error {
	return s.await(func() bool { return count.Load() >= int64(n) })
}

// awaitSetAside waits until the consumer has no undelivered messages, and at most running unacked
// ones.
func (s *stage) awaitSetAside(running int) error {
	return s.await(func() bool {
		time.Sleep(10 * time.Millisecond)
		info, err := s.consumer.Info(s.ctx)
		return err == nil && info.NumPending == 0 && info.NumAckPending <= running
	})
}

// samples is a list that many handlers add to.
type samples struct {
	mu     sync.Mutex
	values []float64
}

func (s *samples) add(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = append(s.values, d.Seconds()*1000)
}

// list returns milliseconds.
func (s *samples) list() []float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[:len(s.values):len(s.values)]
}
