// Package retrystore is the only code that reads and writes a consumer's retry stream.
//
//   - For every worker, it creates the stream, parks and queues retries, reads and counts them,
//     finds those that are overdue, and stores crash markers and notes.
//   - For workers with keys, it holds the shelves of messages that are set aside, the claims on the
//     shelves, and the state of shared limits.
//   - For operators, it lists retries, brings them forward and removes them. It also carries the
//     notices, answers and reports between operators and workers.
//
// docs/stored-formats.md describes the subjects and payloads.
package retrystore

import (
	"context"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// UnsafeError reports settings of a retry stream, or of its consumer, that would lose retries.
type UnsafeError struct{ need string }

func (e *UnsafeError) Error() string { return "it must " + e.need }

// Options say what a worker needs of the stream.
type Options struct {
	// Create creates the stream if it is missing, and updates it if it lacks a setting. Park
	// enables schedules on it.
	Create, Park bool
	// Keys lets the stream hold shelves and shared limits.
	Keys bool
	// Notes lets the stream hold notes: the failure histories of NAKed messages.
	Notes bool
	// MaxBytes is the limit of a new stream. An existing stream with a lower limit is raised to it.
	MaxBytes int64
}

// Store is the retry stream of one consumer. It is safe for many goroutines.
type Store struct {
	stream *recordstream.Stream
	names  envelope.Retries
	clock  ServerClock
	probes probes
	outage outage
	// headroom is nil unless the worker has keys. Such a worker cannot run messages without room to
	// store claims and shared limits.
	headroom *recordstream.Headroom
	// leaderOnly is set once a direct get has been refused for lack of permission, and pauseRefused
	// once a pause of the due consumer has.
	leaderOnly, pauseRefused atomic.Bool
	// removalTime is the time.Duration that an operator's last removal took.
	removalTime atomic.Int64
}

// Find opens the stream as it is, or fails with jetstream.ErrStreamNotFound.
func Find(ctx context.Context, js *jetstream.Client, names envelope.Retries) (*Store, error) {
	asked := time.Now()
	stream, err := js.Stream(ctx, names.Name())
	if err != nil {
		return nil, err
	}
	s := newStore(stream, names)
	s.clock.Observe(stream.CachedInfo().Timestamp, asked, time.Now())
	return s, nil
}

func newStore(stream *jetstream.Stream, names envelope.Retries) *Store {
	return &Store{stream: recordstream.New(stream, names.Prefix(), true), names: names}
}

// Open opens the stream for a worker. An existing stream keeps its storage type, replicas and
// placement, so that an operator can choose them.
func Open(ctx context.Context, js *jetstream.Client, names envelope.Retries, o Options) (*Store, error) {
	var stream *jetstream.Stream
	var err error
	if open := startup.Stream(js, names.Name()); o.Create {
		stream, err = startup.OpenOrCreate(ctx, js, open, func(ctx context.Context) (*jetstream.Stream, error) { return create(ctx, js, names, o) })
	} else {
		stream, err = open(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := checkRetention(&stream.CachedInfo().Config); err != nil {
		return nil, err
	}
	if o.Create {
		if stream, err = upgrade(ctx, stream, names, o); err != nil {
			return nil, err
		}
	}
	s := newStore(stream, names)
	if o.Keys {
		s.headroom = new(recordstream.Headroom)
	}
	_, err = startup.Do(ctx, js, s.Refresh)
	return s, err
}

func checkRetention(cfg *jetstream.StreamConfig) error {
	if cfg.Retention != jetstream.WorkQueuePolicy || cfg.MaxAge > 0 {
		return &UnsafeError{"be a work queue without MaxAge"}
	}
	return nil
}

func create(ctx context.Context, js *jetstream.Client, names envelope.Retries, o Options) (*jetstream.Stream, error) {
	source, err := startup.Need(ctx, js, startup.Stream(js, names.Stream))
	if err != nil {
		return nil, err
	}
	like := source.CachedInfo()
	cfg := jetstream.StreamConfig{
		Name:        names.Name(),
		Description: fmt.Sprintf("Parked retries and replays of consumer %s on stream %s", names.Consumer, names.Stream),
		Subjects:    []string{names.Subjects()},
		Retention:   jetstream.WorkQueuePolicy, MaxBytes: o.MaxBytes,
		Storage: like.Config.Storage, Replicas: like.Config.Replicas, Placement: like.Config.Placement,
		AllowMsgSchedules: o.Park, AllowRollup: o.Park || o.Keys || o.Notes, AllowDirect: o.Park, AllowMsgTTL: o.Keys,
	}
	if recordstream.AddDomain(&cfg, names.Prefix(), like) {
		cfg.FirstSeq = firstSequence(like.Domain)
	}
	return recordstream.Create(ctx, js, cfg)
}

// firstSequence gives each JetStream domain its own range of sequences, below 2^53. By default an
// ack subject names no domain. With overlapping ranges, an ack would also delete the retry with the
// same sequence in every other domain.
func firstSequence(domain string) uint64 {
	return (uint64(crc32.ChecksumIEEE([]byte(domain))&0xffff) + 1) << 36
}

// upgrade updates a stream's config to what o needs. If the update fails and would only have added
// direct gets or the domain's subjects, it returns the stream unchanged.
func upgrade(ctx context.Context, stream *jetstream.Stream, names envelope.Retries, o Options) (*jetstream.Stream, error) {
	info := stream.CachedInfo()
	cfg := info.Config
	changed := recordstream.AddDomain(&cfg, names.Prefix(), info)
	if cfg.MaxBytes > 0 && cfg.MaxBytes < o.MaxBytes {
		cfg.MaxBytes, changed = o.MaxBytes, true
	}
	if o.Park && Obstacle(&cfg) == "" && (!cfg.AllowMsgSchedules || !cfg.AllowDirect) {
		cfg.AllowMsgSchedules, cfg.AllowRollup, cfg.AllowDirect, changed = true, true, true, true
	}
	if o.Keys && (!cfg.AllowMsgTTL || !cfg.AllowRollup) {
		cfg.AllowMsgTTL, cfg.AllowRollup, changed = true, true, true
	}
	if o.Notes && !cfg.AllowRollup {
		cfg.AllowRollup, changed = true, true
	}
	if !changed {
		return stream, nil
	}
	updated, err := recordstream.Update(ctx, stream.Client(), cfg)
	if err != nil && cfg.AllowMsgSchedules == info.Config.AllowMsgSchedules && cfg.MaxBytes == info.Config.MaxBytes &&
		cfg.AllowMsgTTL == info.Config.AllowMsgTTL && cfg.AllowRollup == info.Config.AllowRollup {
		return stream, nil
	}
	return updated, err
}

const perSubjectObstacle = "MaxMsgsPerSubject, under which one due retry would discard another"

// Obstacle returns the setting, if any, under which a retry stream cannot hold parked retries.
func Obstacle(cfg *jetstream.StreamConfig) string {
	switch {
	case cfg.Discard == jetstream.DiscardNew:
		return "DiscardNew, under which the server allows no schedules"
	case cfg.MaxMsgsPerSubject > 0:
		return perSubjectObstacle
	}
	return ""
}

// Name returns the stream's name.
func (s *Store) Name() string { return s.stream.Name() }

// Info returns the stream's info as it was last read.
func (s *Store) Info() *jetstream.StreamInfo { return s.stream.CachedInfo() }

// Refresh reads the stream's info, and with it the server's clock and the limits to keep to.
func (s *Store) Refresh(ctx context.Context) (*jetstream.StreamInfo, error) {
	asked := time.Now()
	info, err := s.stream.Info(ctx, nil)
	if err == nil {
		s.clock.Observe(info.Timestamp, asked, time.Now())
	}
	return info, err
}

// Check returns an [*UnsafeError] if the stream, as last read, would lose retries.
func (s *Store) Check() error { return checkRetention(&s.Info().Config) }

// NearlyFull reports whether the stream, as last read, is at least half full.
func (s *Store) NearlyFull() bool { return recordstream.NearlyFull(s.Info()) }

// Now returns the time on the clock of the stream's server.
func (s *Store) Now() time.Time { return s.clock.At(time.Now()) }
