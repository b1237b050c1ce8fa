package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// A bulkSetup describes a backlog on file storage.
type bulkSetup struct {
	size, replicas int
	// parked makes the backlog one of parked retries instead of dead letters. parkedToo adds that
	// many parked retries to a backlog of letters.
	parked    bool
	parkedToo int
	// noDirect turns the queue's direct gets off, which is as slow as lacking the permission for them.
	noDirect  bool
	roundTrip time.Duration
}

// A bulkStage is a server with a backlog that a worker has left, and an operator's connection to it.
type bulkStage struct {
	setup   bulkSetup
	server  *server
	js      *jetstream.Client
	letters *deadletter.Queue
	retries *retries.Queue
	closers []func()
}

// bulkFailure returns one of two causes in turn, with parts that vary.
func bulkFailure(sequence uint64) error {
	if sequence%2 == 0 {
		return fmt.Errorf("charge order %d: status 503 from the payment gateway", sequence)
	}
	return fmt.Errorf(`charge order %d: Post "https://pay.example.com/v1/charges": dial tcp 10.0.3.%d:443: i/o timeout`, sequence, sequence%256)
}

func (s *bulkStage) close() {
	for _, closer := range slices.Backward(s.closers) {
		closer()
	}
	*s = bulkStage{}
}

// prepare starts a new server with a backlog, unless the stage has that backlog already.
func (s *bulkStage) prepare(ctx context.Context, setup bulkSetup) (err error) {
	if s.setup == setup {
		return nil
	}
	s.close()
	ctx, cancel := context.WithTimeout(ctx, 5*runTimeout)
	defer cancel()
	kind := plainServer
	if s.setup = setup; setup.replicas > 1 {
		kind = threeNodes
	}
	if s.server, err = startServer(ctx, kind); err != nil {
		return err
	}
	s.closers = append(s.closers, s.server.stop)
	if err := s.fill(ctx); err != nil {
		return fmt.Errorf("make a backlog of %d: %w", setup.size, err)
	}
	return s.connect(ctx)
}

// fill has a worker fail on each message once.
func (s *bulkStage) fill(ctx context.Context) error {
	stream, err := s.server.resetStream(ctx, natsjs.FileStorage, max(s.setup.replicas, 1))
	if err != nil {
		return err
	}
	if _, err = stream.CreateConsumer(ctx, natsjs.ConsumerConfig{Durable: consumerName}); err != nil {
		return err
	}
	c, err := dialReprise(ctx, s.server.endpoint)
	if err != nil {
		return err
	}
	defer c.close()
	if err := errors.Join(c.publishAsync(ctx, make([]byte, smallSize), s.setup.size+s.setup.parkedToo), c.bind(ctx)); err != nil {
		return err
	}
	js, err := jetstream.New(c.nc, nil)
	if err != nil {
		return err
	}
	queue, err := deadletter.Open(ctx, js, streamName, nil)
	if err != nil {
		return err
	}
	cfg := worker.Config{Concurrency: workerConcurrency, DeadLetter: queue, MaxAttempts: 1}
	if s.setup.parked || s.setup.parkedToo > 0 {
		cfg.MaxAttempts, cfg.ParkAfter, cfg.Backoff = 2, time.Minute, ack.Schedule{24 * time.Hour}
	}
	t := newTally(s.setup.size + s.setup.parkedToo)
	w, err := worker.New(func(_ context.Context, m *jetstream.Msg) error {
		t.add(len(m.Data()))
		sequence := m.Metadata().StreamSeq
		if sequence <= uint64(s.setup.size) && s.setup.parkedToo > 0 {
			return ack.Permanent(bulkFailure(sequence))
		}
		return bulkFailure(sequence)
	}, cfg)
	if err != nil {
		return err
	}
	if err := c.runUntil(ctx, w, t, func() {}); err != nil || !s.setup.noDirect {
		return err
	}
	stored, err := js.Stream(ctx, queue.Name())
	if err != nil {
		return err
	}
	withoutDirect := stored.CachedInfo().Config
	withoutDirect.AllowDirect = false
	_, err = js.UpdateStream(ctx, withoutDirect)
	return err
}

func (s *bulkStage) connect(ctx context.Context) error {
	at := s.server.endpoint
	if s.setup.roundTrip > 0 {
		link, err := newSlowLink(ctx, at.Addr, s.setup.roundTrip)
		if err != nil {
			return err
		}
		s.closers, at.Addr = append(s.closers, link.close), link.addr()
	}
	c, err := dialReprise(ctx, at)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, c.close)
	s.js, err = jetstream.New(c.nc, nil)
	if err := errors.Join(err, c.bind(ctx)); err != nil {
		return err
	}
	if s.letters, err = deadletter.Open(ctx, s.js, streamName, &deadletter.Config{MustExist: true}); err != nil {
		return err
	}
	s.retries, err = retries.Open(ctx, c.consumer)
	return err
}
