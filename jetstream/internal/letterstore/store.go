// Package letterstore is the only code that reads and writes a dead-letter stream. It creates the
// stream, and stores, reads, counts and removes letters.
package letterstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/recordstream"
	"github.com/reprise-go/reprise/jetstream/internal/startup"
)

// Options shape a stream that Open creates. deadletter.Config describes them.
type Options struct {
	MustExist bool
	MaxAge    time.Duration
	MaxBytes  int64
	Replicas  int
	Storage   *jetstream.StorageType
}

// Store is the dead-letter stream of one source stream. It is safe for many goroutines.
type Store struct {
	stream    *recordstream.Stream
	names     envelope.Letters
	mayCreate bool
}

// Open opens the stream, and creates it if it is missing and o allows that.
func Open(ctx context.Context, js *jetstream.Client, source string, o *Options) (*Store, error) {
	names := envelope.Letters{Stream: source}
	var stream *jetstream.Stream
	var err error
	if open := startup.Stream(js, names.Name()); o.MustExist {
		stream, err = startup.Need(ctx, js, open)
	} else {
		stream, err = startup.OpenOrCreate(ctx, js, open, func(ctx context.Context) (*jetstream.Stream, error) { return create(ctx, js, names, o) })
	}
	if err != nil {
		return nil, err
	}
	cfg := stream.CachedInfo().Config
	if cfg.MaxMsgsPerSubject != 1 || cfg.DiscardNewPerSubject || cfg.Retention != jetstream.LimitsPolicy || !slices.Contains(cfg.Subjects, names.Subjects()) {
		return nil, fmt.Errorf("%w: to hold dead letters, the stream %q needs the subjects %q, limits retention, "+
			"and one message per subject which a newer one replaces", jetstream.ErrInvalidConfig, cfg.Name, names.Subjects())
	}
	if !o.MustExist {
		stream = upgrade(ctx, stream, names)
	}
	return &Store{stream: recordstream.New(stream, names.Prefix(), false), names: names, mayCreate: !o.MustExist}, nil
}

// upgrade enables direct gets on a stream and adds its domain's subjects. If the update fails, as
// for lack of permission, it returns the stream unchanged, which still works.
func upgrade(ctx context.Context, stream *jetstream.Stream, names envelope.Letters) *jetstream.Stream {
	cfg := stream.CachedInfo().Config
	if inDomain := recordstream.AddDomain(&cfg, names.Prefix(), stream.CachedInfo()); !inDomain && cfg.AllowDirect {
		return stream
	}
	cfg.AllowDirect = true
	if updated, err := recordstream.Update(ctx, stream.Client(), cfg); err == nil {
		return updated
	}
	return stream
}

func create(ctx context.Context, js *jetstream.Client, names envelope.Letters, o *Options) (*jetstream.Stream, error) {
	source, err := startup.Need(ctx, js, startup.Stream(js, names.Stream))
	if err != nil {
		return nil, err
	}
	like := &source.CachedInfo().Config
	cfg := jetstream.StreamConfig{
		Name: names.Name(), Description: "Dead letters of " + names.Stream, Subjects: []string{names.Subjects()},
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, MaxAge: o.MaxAge, MaxBytes: o.MaxBytes,
		Storage: like.Storage, Replicas: cmp.Or(o.Replicas, like.Replicas), Placement: like.Placement, AllowDirect: true,
	}
	if o.Storage != nil {
		cfg.Storage = *o.Storage
	}
	recordstream.AddDomain(&cfg, names.Prefix(), source.CachedInfo())
	return recordstream.Create(ctx, js, cfg)
}

// recreate makes a deleted stream anew, with the config that it last had.
func (s *Store) recreate(ctx context.Context) error {
	js, cfg := s.Client(), s.stream.CachedInfo().Config
	cfg.FirstSeq = 0
	_, err := startup.OpenOrCreate(ctx, js, startup.Stream(js, cfg.Name), func(ctx context.Context) (*jetstream.Stream, error) {
		return recordstream.Create(ctx, js, cfg)
	})
	return err
}

// Name returns the stream's name.
func (s *Store) Name() string { return s.stream.Name() }

// Source returns the name of the stream whose letters these are.
func (s *Store) Source() string { return s.names.Stream }

// Client returns the client that opened the store.
func (s *Store) Client() *jetstream.Client { return s.stream.Client() }
