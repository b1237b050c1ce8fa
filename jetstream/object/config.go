package object

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// Config describes a store. The zero value keeps objects for ever, in one replica on disk.
type Config struct {
	Description string
	// Metadata holds any data of yours. Keys that start with "_nats." are reserved for the server.
	Metadata map[string]string

	// TTL removes each object at this age, counted from its first chunk. 0 means never.
	TTL time.Duration
	// MaxBytes bounds the store, which refuses puts when it is full. 0 means no limit.
	MaxBytes int64
	// MaxConsumers limits how many watchers, calls of List, and readers of objects with more than
	// one chunk can run at once, across all programs. Each takes a JetStream consumer. If it is not
	// set, nats-server 2.15 allows 1000, unless the account has a limit. In an update, 0 keeps the
	// store's limit and -1 removes it.
	MaxConsumers int

	Storage jetstream.StorageType
	// Compression compresses the store's files.
	Compression bool
	// Replicas is the number of copies in a cluster. 0 means 1.
	Replicas  int
	Placement *jetstream.Placement
}

// configure returns the function that applies c to the stream config of a store.
func (c *Config) configure(store string) bucket.Configure {
	c = cmp.Or(c, &Config{})
	return func(s *jetstream.StreamConfig) error {
		if c.TTL < 0 || c.Replicas < 0 || c.MaxBytes < -1 || c.MaxConsumers < -1 {
			return fmt.Errorf("%w: TTL, Replicas, MaxBytes and MaxConsumers must not be negative", jetstream.ErrInvalidConfig)
		}
		if len(s.Subjects) == 0 && s.Mirror == nil && len(s.Sources) == 0 {
			s.Subjects = []string{chunkPrefix(store) + ">", infoPrefix(store) + ">"}
		}
		s.Description, s.Metadata = c.Description, c.Metadata
		s.MaxAge, s.MaxBytes, s.MaxConsumers = c.TTL, c.MaxBytes, cmp.Or(c.MaxConsumers, s.MaxConsumers)
		s.Storage, s.Compression = c.Storage, bucket.Compression(c.Compression)
		s.Replicas, s.Placement = c.Replicas, c.Placement
		return nil
	}
}

// Status is a store's config and size at one moment.
type Status struct {
	Name string
	// Config can be changed and passed to [Update].
	Config Config
	// Bytes is the size of all chunks and infos.
	Bytes  uint64
	Sealed bool
	// Stream describes the JetStream stream that backs the store.
	Stream *jetstream.StreamInfo
}

func newStatus(store string, info *jetstream.StreamInfo) *Status {
	s := &info.Config
	return &Status{Name: store, Bytes: info.State.Bytes, Sealed: s.Sealed, Stream: info, Config: Config{
		Description: s.Description, Metadata: bucket.UserMetadata(s.Metadata),
		TTL: s.MaxAge, MaxBytes: max(s.MaxBytes, 0), MaxConsumers: max(s.MaxConsumers, 0),
		Storage: s.Storage, Compression: s.Compression != jetstream.NoCompression,
		Replicas: s.Replicas, Placement: s.Placement,
	}}
}
