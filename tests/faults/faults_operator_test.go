//go:build unix

package faults_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/reprise-go/reprise/jetstream/retries"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// These faults are what operators do, or fail to do, while workers run.

// deploy replaces a worker by one with other settings. In a cluster even a clean stop can
// lose a delivery that is on its way.
func (s *saboteur) deploy() {
	s.deployment.Release++
	s.replaceWorker(s.oneWorker(), syscall.SIGTERM)
}

// fillAccount lasts until parked retries have fallen due, which the server then cannot release.
func (s *saboteur) fillAccount() {
	s.cluster.limitAccount(1)
	time.Sleep(longDelay)
	s.lingerLong()
	s.cluster.limitAccount(unlimited)
}

// fillRetryStream adds ballast until the stream is above the three quarters at which workers stop writing to it.
func (s *saboteur) fillRetryStream() {
	of := s.oneWorkload().retries()
	subject, ballast := strings.TrimSuffix(of.Subjects(), ">")+"ballast", make([]byte, retryMaxBytes/32)
	var stream natsjs.Stream
	s.insist("fill the retry stream", func(ctx context.Context) (err error) {
		for {
			if stream, err = s.admin.Stream(ctx, of.Name()); err != nil || stream.CachedInfo().State.Bytes > retryMaxBytes*4/5 {
				return err
			}
			if _, err := s.admin.Publish(ctx, subject, ballast); err != nil {
				return err
			}
		}
	})
	s.lingerLong()
	s.insist("purge the ballast", func(ctx context.Context) error { return stream.Purge(ctx, natsjs.WithPurgeSubject(subject)) })
}

func (s *saboteur) deleteDueConsumer() {
	of := s.oneWorkload()
	s.insist("delete the due consumer", func(ctx context.Context) error {
		if err := s.admin.DeleteConsumer(ctx, of.retries().Name(), testkit.DueConsumer); !errors.Is(err, natsjs.ErrConsumerNotFound) {
			return err
		}
		return nil
	})
}

func (s *saboteur) changeLimits() {
	s.reconfigureConsumer(
		func(c *natsjs.ConsumerConfig) { c.MaxAckPending = 16 },
		func(c *natsjs.ConsumerConfig) { c.MaxRequestBatch = 5 },
	)
}

// changeLease can lose a delivery when the lease gets shorter again. The fallback of a timed retry then
// ends together with its timer, and of two deliveries that await a quorum a cluster sends only the second.
func (s *saboteur) changeLease() {
	s.reconfigureConsumer(
		func(c *natsjs.ConsumerConfig) { c.AckWait = 2 * lease },
		func(c *natsjs.ConsumerConfig) { c.BackOff = []time.Duration{lease, 2 * lease} },
	)
}

// reconfigureConsumer makes one of the changes, and later takes it back.
func (s *saboteur) reconfigureConsumer(changes ...func(*natsjs.ConsumerConfig)) {
	of := s.oneWorkload()
	s.configure(of, pick(s, changes...))
	s.lingerLong()
	s.configure(of, func(*natsjs.ConsumerConfig) {})
}

func (s *saboteur) pauseConsumer() {
	of := s.oneWorkload()
	s.insist("pause the consumer", func(ctx context.Context) error {
		_, err := s.admin.PauseConsumer(ctx, streamName, of.name, time.Now().Add(time.Hour))
		return err
	})
	s.lingerLong()
	s.insist("resume the consumer", func(ctx context.Context) error {
		_, err := s.admin.ResumeConsumer(ctx, streamName, of.name)
		return err
	})
}

func (s *saboteur) pauseKey() {
	keyed := slices.DeleteFunc(slices.Clone(s.ledgers), func(l *ledger) bool { return l.of.keys == 0 })
	if len(keyed) == 0 {
		return
	}
	of := pick(s, keyed...).of
	key := strconv.Itoa(s.random.IntN(of.keys))
	var queue *retries.Queue
	s.insist("pause the key", func(ctx context.Context) (err error) {
		if queue, err = openRetries(ctx, s.js, of); err != nil {
			return err
		}
		return queue.PauseKey(ctx, key)
	})
	s.lingerLong()
	s.insist("resume the key", func(ctx context.Context) error {
		_, err := queue.ResumeKey(ctx, key)
		return err
	})
}
