package object

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// Config describes a store. The zero value keeps objects for good, in one replica on disk.
type Config struct {
	Description string
	// Metadata is free for the user, but for keys that start with "_nats.".
	Metadata map[string]string

	// TTL removes each object at this age, counted from its first chunk. 0 means never.
	TTL time.Duration
	// MaxBytes bounds the store, which refuses puts when it is full. 0 means no limit.
	MaxBytes int64
	// MaxConsumers bounds the watchers, the readers of more than one chunk and the calls of List
	// that run at once in all programs. Without it, nats-server 2.15 allows 1000 unless the account
	// has a limit. An update keeps the store's limit if this is 0, and removes it if this is -1.
	MaxConsumers int

	Storage jetstream.StorageType
	// Compression compresses the store's files.
	Compression bool
	// Replicas of 0 means 1.
	Replicas  int
	Placement *jetstream.Placement
}

// configure returns what applies the config to the stream of a store.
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
	// Bytes is the size of all chunks and descriptions.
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
