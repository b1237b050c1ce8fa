package retrystore

import (
	"context"
	"fmt"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// OpenDue opens the consumer of the retries that are due, or creates it with the lease of the source consumer.
func (s *Store) OpenDue(ctx context.Context, source *jetstream.ConsumerConfig) (*jetstream.Consumer, error) {
	js := s.stream.Client()
	create := func(ctx context.Context) (*jetstream.Consumer, error) {
		return js.CreateConsumer(ctx, s.Name(), jetstream.ConsumerConfig{
			Durable: envelope.DueConsumer, FilterSubject: s.names.Due(),
			AckWait: source.Lease(1), MaxDeliver: -1, MaxAckPending: source.MaxAckPending,
		})
	}
	due, err := startup.OpenOrCreate(ctx, js, startup.Consumer(js, s.Name(), envelope.DueConsumer),
		func(ctx context.Context) (*jetstream.Consumer, error) { return startup.Do(ctx, js, create) })
	if err != nil {
		return nil, err
	}
	return due, s.CheckDue(&due.CachedInfo().Config)
}

// CheckDue returns an [*UnsafeError] if a consumer of the stream would lose retries.
func (s *Store) CheckDue(cfg *jetstream.ConsumerConfig) error {
	// Without this filter the consumer would also deliver schedules, and an ack would delete them
	// before their time.
	if cfg.MaxDeliver > 0 || cfg.FilterSubject != s.names.Due() {
		return &UnsafeError{fmt.Sprintf("have the filter %s and no MaxDeliver; delete it, and the worker makes it anew", s.names.Due())}
	}
	return nil
}

// LimitDue sets the due consumer's MaxAckPending to that of the source consumer. So all workers
// together hold no more unacked retries than the source allows unacked messages.
func (s *Store) LimitDue(ctx context.Context, due *jetstream.Consumer, maxAckPending int) error {
	cfg := due.CachedInfo().Config
	if cfg.MaxAckPending == maxAckPending || maxAckPending < 0 && cfg.MaxAckPending == s.Info().Config.ConsumerLimits.MaxAckPending {
		return nil
	}
	cfg.MaxAckPending = maxAckPending
	if _, err := s.stream.Client().UpdateConsumer(ctx, s.Name(), cfg); err != nil {
		return err
	}
	_, err := due.Info(ctx)
	return err
}
