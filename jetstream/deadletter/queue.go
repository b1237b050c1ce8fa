package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-go/reprise/internal/envelope"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
)

// Config configures [Open]. Its limits apply when the queue is created, and leave one
// that exists as it is.
type Config struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// MustExist makes Open fail with ErrQueueNotFound instead of creating the queue.
	MustExist bool

	// MaxAge discards letters that are older. 0 keeps them for ever.
	MaxAge time.Duration
	// MaxBytes bounds the queue, which refuses new letters when it is full. 0 means no limit.
	MaxBytes int64
	// Replicas of 0 means those of the source stream.
	Replicas int
	// Storage of nil means that of the source stream.
	Storage *jetstream.StorageType
}

// Queue holds the dead letters of all consumers of one stream. It is safe for many
// goroutines, and needs no closing.
type Queue struct {
	stream *jetstream.Stream
	names  envelope.Letters
}

// Open returns the dead-letter queue of a stream, and creates it if it is missing. Several
// programs may call it at once. A queue outlives its source stream. cfg may be nil.
func Open(ctx context.Context, js *jetstream.Client, sourceStream string, cfg *Config) (*Queue, error) {
	if cfg == nil {
		cfg = new(Config)
	}
	if err := wire.CheckName("stream", sourceStream); err != nil {
		return nil, err
	}
	if cfg.MaxAge < 0 || cfg.MaxBytes < 0 || cfg.Replicas < 0 {
		return nil, fmt.Errorf("%w: MaxAge, MaxBytes and Replicas must not be negative", jetstream.ErrInvalidConfig)
	}
	names := envelope.Letters{Stream: sourceStream}
	stream, err := js.Stream(ctx, names.Name())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if cfg.MustExist {
			return nil, fmt.Errorf("%w for the stream %q", ErrQueueNotFound, sourceStream)
		}
		stream, err = create(ctx, js, names, cfg)
	}
	if err != nil {
		return nil, fmt.Errorf("deadletter: open the queue of %q: %w", sourceStream, err)
	}
	if c := &stream.CachedInfo().Config; c.MaxMsgsPerSubject != 1 || c.DiscardNewPerSubject ||
		c.Retention != jetstream.LimitsPolicy || !slices.Contains(c.Subjects, names.Subjects()) {
		return nil, fmt.Errorf("%w: to hold dead letters, the stream %q needs the subjects %q, limits retention, "+
			"and one message per subject which a newer one replaces", jetstream.ErrInvalidConfig, c.Name, names.Subjects())
	}
	return &Queue{stream: stream, names: names}, nil
}

func create(ctx context.Context, js *jetstream.Client, names envelope.Letters, cfg *Config) (*jetstream.Stream, error) {
	source, err := js.Stream(ctx, names.Stream)
	if err != nil {
		return nil, err
	}
	like := &source.CachedInfo().Config
	want := jetstream.StreamConfig{
		Name: names.Name(), Description: "Dead letters of " + names.Stream, Subjects: []string{names.Subjects()},
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, MaxAge: cfg.MaxAge, MaxBytes: cfg.MaxBytes,
		Storage: like.Storage, Replicas: like.Replicas, Placement: like.Placement,
	}
	if cfg.Replicas != 0 {
		want.Replicas = cfg.Replicas
	}
	if cfg.Storage != nil {
		want.Storage = *cfg.Storage
	}
	stream, err := js.CreateStream(ctx, want)
	if errors.Is(err, jetstream.ErrStreamExists) {
		return js.Stream(ctx, want.Name)
	}
	return stream, err
}

// Name returns the name of the stream that holds the letters.
func (q *Queue) Name() string { return q.stream.Name() }

// Put stores a delivery as a dead letter, and returns nil only when the server has confirmed
// it. It does not settle m: send the TERM after nil, and a NAK after an error.
//
// There is one letter for each message and consumer, however much time passes between two
// calls. A later Put replaces the letter, which then has a new ID.
func (q *Queue) Put(ctx context.Context, m *jetstream.Msg, f Failure) error {
	metadata := m.Metadata()
	if metadata.Stream != q.names.Stream {
		return fmt.Errorf("%w: the message is from the stream %q, and the dead-letter queue is that of %q",
			jetstream.ErrInvalidConfig, metadata.Stream, q.names.Stream)
	}
	if err := wire.CheckName("consumer", metadata.Consumer); err != nil {
		return err
	}
	record := envelope.Record{
		Subject: m.Subject(), Header: m.Header(), Data: m.Data(), Origin: envelope.OriginOf(metadata),
		Attempts: f.Attempts, Replays: f.Replays, FirstFailed: f.FirstFailed, LastFailed: time.Now(),
	}
	if f.Attempts <= 0 {
		record.Attempts = int(min(metadata.NumDelivered, 1<<31-1))
	}
	if f.Err != nil {
		record.Error = fmt.Sprint(f.Err) // Unlike a call of Error, this survives a nil pointer.
	}
	if err := q.names.Store(ctx, q.stream, &record); err != nil {
		return fmt.Errorf("deadletter: store message %d of %q in %q: %w", metadata.StreamSeq, metadata.Stream, q.Name(), err)
	}
	return nil
}
