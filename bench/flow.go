package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

// A flow is a steady stream of messages, of which some fail once and are retried after a delay.
type flow struct {
	naks, acks  int // A second.
	waiting     int // Retries with a long delay, made before the flow starts.
	delay       time.Duration
	length      time.Duration
	connections int
	replicas    int
	// unpaced adds a nats.go worker to the consumer, and doubles the retries so that it has as
	// many.
	unpaced bool
	// lease is the consumer's AckWait, or 0 for the default. A longer delay stays on the server's timer.
	lease time.Duration
}

// The first byte of a payload says what becomes of the message. The next four are the number of a
// retry.
const (
	fateAck byte = iota
	fateRetry
	fateWait
)

// A retrier is a client that can take part in a flow.
type retrier interface {
	client
	// each hands over messages until the context ends.
	each(ctx context.Context, fn func(delivery)) error
}

// A flowLog records what happens to the messages of a flow, from any number of connections.
type flowLog struct {
	start                    time.Time
	delay                    time.Duration
	nakAt                    []atomic.Int64 // Since start; 0 before the NAK.
	lateness                 []atomic.Int64
	foreign                  []atomic.Bool // The unpaced worker has NAKed it, so it is not measured.
	waiting, acked, returned *tally
}

func (l *flowLog) handle(m delivery, foreign bool) {
	now, data := time.Since(l.start), m.Data()
	switch id := binary.BigEndian.Uint32(data[1:]); {
	case data[0] == fateWait:
		nakForLater.settle(m, 0, l.waiting)
	case data[0] == fateAck:
		justAck.settle(m, 0, l.acked)
	case l.nakAt[id].CompareAndSwap(0, int64(max(now, 1))):
		l.foreign[id].Store(foreign)
		_ = m.NakWithDelay(l.delay) // A failure shows as a missing retry.
	default:
		l.lateness[id].Store(int64(now-l.delay) - l.nakAt[id].Load())
		justAck.settle(m, 0, l.returned)
	}
}

// An outcome has the lateness of every retry in milliseconds, and the rate at which the NAKs really went.
type outcome struct {
	lateness []float64
	early    int
	rate     float64
}

func (l *flowLog) outcome() (out outcome) {
	first, last := l.nakAt[0].Load(), int64(0)
	for i := range l.lateness {
		if l.foreign[i].Load() {
			continue
		}
		late := l.lateness[i].Load()
		if late < 0 {
			out.early++
		}
		out.lateness = append(out.lateness, float64(late)/1e6)
		first, last = min(first, l.nakAt[i].Load()), max(last, l.nakAt[i].Load())
	}
	out.rate = float64(len(out.lateness)-1) / time.Duration(last-first).Seconds()
	return out
}

// run fails unless every retry comes back exactly once.
func (f flow) run(ctx context.Context, o *options, s *server, name string) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if _, err := s.resetStream(ctx, natsjs.MemoryStorage, f.replicas); err != nil {
		return outcome{}, err
	}
	consumer, err := s.resetConsumer(ctx, natsjs.ConsumerConfig{AckWait: f.lease})
	if err != nil {
		return outcome{}, err
	}
	clients, rate := slices.Repeat([]string{name}, f.connections), f.naks
	if f.unpaced {
		clients, rate = append(clients, natsName), 2*rate
	}
	count := func(rate int) int { return o.scaled(int(float64(rate) * f.length.Seconds())) }
	retries, acks, waiting := count(rate), count(f.acks), o.scaled(f.waiting)
	log := &flowLog{
		start: time.Now(), delay: f.delay, nakAt: make([]atomic.Int64, retries), lateness: make([]atomic.Int64, retries),
		foreign: make([]atomic.Bool, retries), waiting: newTally(waiting), acked: newTally(acks), returned: newTally(retries),
	}
	for i, name := range clients {
		c, err := dialRetrier(ctx, name, s.endpoint)
		if err != nil {
			return outcome{}, err
		}
		wg.Go(func() {
			defer c.close()
			if err := c.each(ctx, func(m delivery) { log.handle(m, i == f.connections) }); err != nil {
				fail(err)
			}
		})
	}
	// Every flow has at least one message of each fate, so this first feed also shows that the
	// clients are pulling.
	if err := cmp.Or(feed(ctx, s, fateWait, waiting, 20_000), log.waiting.wait(ctx)); err != nil {
		return outcome{}, err
	}
	time.Sleep(200 * time.Millisecond) // The waiting retries reach the server.
	stopProfile, err := o.profiler.start(name)
	if err != nil {
		return outcome{}, err
	}
	fed := make(chan error, 1)
	go func() { fed <- feed(ctx, s, fateAck, acks, max(1, f.acks)) }()
	err = errors.Join(feed(ctx, s, fateRetry, retries, rate), <-fed, log.returned.wait(ctx), log.acked.wait(ctx), stopProfile())
	if err != nil {
		return outcome{}, err
	}
	return log.outcome(), awaitConsumer(ctx, consumer, waiting+acks+2*retries, waiting)
}

func dialRetrier(ctx context.Context, name string, at endpoint) (c retrier, err error) {
	if name == repriseName {
		c, err = dialReprise(ctx, at)
	} else {
		c, err = dialNATS(at, natsDefault)
	}
	if err != nil {
		return nil, err
	}
	return c, c.bind(ctx)
}

// feed publishes n messages at an even rate a second.
func feed(ctx context.Context, s *server, fate byte, n, rate int) error {
	data, start := make([]byte, smallSize), time.Now()
	data[0] = fate
	for i := range n {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(rate))))
		binary.BigEndian.PutUint32(data[1:], uint32(i))
		if err := cmp.Or(ctx.Err(), s.admin.nc.Publish(streamSubject, data)); err != nil {
			return err
		}
	}
	return nil
}
