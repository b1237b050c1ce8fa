package deadletter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/envelope"
	"github.com/reprise-go/reprise/jetstream/internal/letterstore"
)

// Config configures [Open]. Its limits and storage settings apply only when Open creates the queue.
// They do not change an existing queue.
type Config struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// MustExist makes Open fail with ErrQueueNotFound instead of creating the queue.
	MustExist bool

	// MaxAge is the age at which letters are discarded. 0 keeps them for ever.
	MaxAge time.Duration
	// MaxBytes limits the queue's size. A full queue refuses new letters. 0 means no limit. If the
	// account requires a limit, 0 means 256 MiB, or a quarter of the account's remaining storage if
	// that is less.
	MaxBytes int64
	// Replicas is the number of replicas of the queue's stream. 0 means as many as the source
	// stream has.
	Replicas int
	// Storage is the storage type of the queue's stream. nil means that of the source stream.
	Storage *jetstream.StorageType
}

// Queue holds the dead letters of all consumers of one stream. It is safe for many
// goroutines, and needs no closing.
type Queue struct {
	store *letterstore.Store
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
	store, err := letterstore.Open(ctx, js, sourceStream, &letterstore.Options{
		MustExist: cfg.MustExist, MaxAge: cfg.MaxAge, MaxBytes: cfg.MaxBytes, Replicas: cfg.Replicas, Storage: cfg.Storage,
	})
	if cfg.MustExist && errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("%w for the stream %q", ErrQueueNotFound, sourceStream)
	} else if err != nil {
		return nil, fmt.Errorf("deadletter: open the queue of %q: %w", sourceStream, err)
	}
	return &Queue{store: store}, nil
}

// Name returns the name of the stream that holds the letters.
func (q *Queue) Name() string { return q.store.Name() }

// Put stores a delivery as a dead letter. It returns nil only once the server has confirmed the
// letter. It does not settle m: send a TERM if Put succeeds, and a NAK if it fails.
//
// The queue holds one letter for each message and consumer. A second Put, however much later,
// replaces the letter and gives it a new ID. If the queue's stream has been deleted, Put creates it
// again, unless the queue was opened with MustExist.
func (q *Queue) Put(ctx context.Context, m *jetstream.Msg, f Failure) error {
	metadata := m.Metadata()
	if metadata.Stream != q.store.Source() {
		return fmt.Errorf("%w: the message is from the stream %q, and the dead-letter queue is that of %q",
			jetstream.ErrInvalidConfig, metadata.Stream, q.store.Source())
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
	if f.History != nil {
		for _, a := range *f.History {
			record.History = append(record.History, envelope.Attempt(a))
		}
	}
	if err := q.store.Put(ctx, &record); err != nil {
		return fmt.Errorf("deadletter: store message %d of %q in %q: %w", metadata.StreamSeq, metadata.Stream, q.Name(), err)
	}
	return nil
}
