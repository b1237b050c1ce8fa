package kv

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// MaxHistory is the largest [Config.History].
const MaxHistory = 64

// Config describes a bucket. The zero value keeps the last value of each key for ever, in one
// replica on disk.
type Config struct {
	Description string
	// Metadata holds any data of yours. Keys that start with "_nats." are reserved for the server.
	Metadata map[string]string

	// History is how many revisions of a key are kept, up to MaxHistory. 0 means 1.
	History int
	// TTL removes each revision at this age. 0 means never.
	TTL time.Duration
	// LimitMarkerTTL makes the server leave a marker when a key expires, and is the marker's
	// lifetime. Watchers see the marker as OpPurge. Setting it also allows the TTL options of
	// [Bucket.Create] and [Bucket.Purge].
	//
	// It must be 0 or at least a second, cannot be set back to 0, and needs server 2.11. A mirror
	// makes no markers of its own: on a mirror, any value above 0 lets the markers that it copies
	// from its origin expire.
	LimitMarkerTTL time.Duration
	// MaxValueSize bounds a value together with its headers. 0 means no limit.
	MaxValueSize int32
	// MaxBytes bounds the bucket, which refuses writes when it is full. 0 means no limit.
	MaxBytes int64
	// MaxConsumers limits how many watchers and calls of Keys, History and Compact can run at once,
	// across all programs. Each takes a JetStream consumer. If it is not set, nats-server 2.15
	// allows 1000, unless the account has a limit. In an update, 0 keeps the bucket's limit and -1
	// removes it.
	MaxConsumers int

	Storage jetstream.StorageType
	// Compression compresses the bucket's files.
	Compression bool
	// Replicas is the number of copies in a cluster. 0 means 1.
	Replicas  int
	Placement *jetstream.Placement

	// Republish publishes each write again once it is stored.
	Republish *jetstream.Republish
	// Mirror makes this bucket a copy of the named bucket, its origin. Reads are served by the
	// copy, and writes go to the origin.
	Mirror *jetstream.StreamSource
	// Sources names buckets whose writes are copied into this one. A source with SubjectTransforms
	// is passed to the server unchanged, so its Name must be that of a stream.
	Sources []jetstream.StreamSource
}

// configure returns the function that applies c to the stream config of a bucket.
func (c *Config) configure(name string) bucket.Configure {
	c = cmp.Or(c, &Config{})
	return func(s *jetstream.StreamConfig) error {
		if err := c.check(s); err != nil {
			return err
		}
		s.Description, s.Metadata = c.Description, c.Metadata
		s.MaxMsgsPerSubject, s.MaxAge = int64(max(c.History, 1)), c.TTL
		s.MaxMsgSize, s.MaxBytes = c.MaxValueSize, c.MaxBytes
		s.Storage, s.Compression = c.Storage, bucket.Compression(c.Compression)
		s.Replicas, s.Placement, s.Republish = c.Replicas, c.Placement, c.Republish
		s.MaxConsumers = cmp.Or(c.MaxConsumers, s.MaxConsumers)
		if c.Mirror == nil {
			s.SubjectDeleteMarkerTTL = c.LimitMarkerTTL
		}
		s.AllowMsgTTL = s.AllowMsgTTL || c.LimitMarkerTTL > 0
		c.setInputs(name, s)
		return nil
	}
}

func (c *Config) check(current *jetstream.StreamConfig) error {
	var fault string
	switch {
	case c.History < 0 || c.History > MaxHistory:
		fault = fmt.Sprintf("History is %d, and must be from 1 to %d", c.History, MaxHistory)
	case c.TTL < 0 || c.Replicas < 0 || c.MaxValueSize < -1 || c.MaxBytes < -1 || c.MaxConsumers < -1:
		fault = "TTL, Replicas, MaxValueSize, MaxBytes and MaxConsumers must not be negative"
	case c.LimitMarkerTTL != 0 && c.LimitMarkerTTL < time.Second:
		fault = fmt.Sprintf("LimitMarkerTTL is %v, and must be 0 or at least a second", c.LimitMarkerTTL)
	case c.LimitMarkerTTL == 0 && current.SubjectDeleteMarkerTTL != 0:
		fault = "LimitMarkerTTL cannot be turned off"
	case c.Mirror != nil && len(c.Sources) > 0:
		fault = "Mirror excludes Sources"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", jetstream.ErrInvalidConfig, fault)
}

// setInputs sets the stream's subjects, mirror and sources, as ADR-57 specifies.
func (c *Config) setInputs(name string, s *jetstream.StreamConfig) {
	// Keep two choices that another client may have made: a mirror that does not answer direct gets
	// for its origin, and a bucket that has sources but no subjects.
	mirrorDirect := s.Mirror == nil || s.MirrorDirect
	onlySources := len(s.Sources) > 0 && len(c.Sources) > 0

	s.Mirror, s.MirrorDirect, s.Sources = nil, false, slices.Clone(c.Sources)
	if c.Mirror != nil {
		mirror := *c.Mirror
		mirror.Name = streamPrefix + bucketOf(mirror.Name)
		s.Mirror, s.MirrorDirect = &mirror, mirrorDirect
		return
	}
	if len(s.Subjects) == 0 && !onlySources {
		s.Subjects = []string{keyPrefix(name) + ">"}
	}
	for i := range s.Sources {
		source := &s.Sources[i]
		if len(source.SubjectTransforms) > 0 {
			continue
		}
		origin := bucketOf(source.Name)
		source.Name = streamPrefix + origin
		if origin != name {
			// A source cannot have both a transform and a filter, so the filter becomes the
			// transform's source.
			from := cmp.Or(source.FilterSubject, keyPrefix(origin)+">")
			to := keyPrefix(name) + numberWildcards(strings.TrimPrefix(from, keyPrefix(origin)))
			source.FilterSubject, source.SubjectTransforms = "", []jetstream.SubjectTransform{{Source: from, Destination: to}}
		}
	}
}

// numberWildcards turns a filter into a transform's destination that copies the token of each "*".
func numberWildcards(filter string) string {
	for n := 1; strings.Contains(filter, "*"); n++ {
		filter = strings.Replace(filter, "*", fmt.Sprintf("{{wildcard(%d)}}", n), 1)
	}
	return filter
}

// bucketOf returns a bucket's name, given that name or the name of its stream.
func bucketOf(name string) string { return strings.TrimPrefix(name, streamPrefix) }

// Status is a bucket's config and size at one moment.
type Status struct {
	Name string
	// Config can be changed and passed to [Update].
	Config Config
	// Values counts all revisions that are kept, deletes included.
	Values uint64
	Bytes  uint64
	// Stream describes the JetStream stream that backs the bucket.
	Stream *jetstream.StreamInfo
}

func newStatus(name string, info *jetstream.StreamInfo) *Status {
	s := &info.Config
	return &Status{Name: name, Values: info.State.Msgs, Bytes: info.State.Bytes, Stream: info, Config: Config{
		Description: s.Description, Metadata: bucket.UserMetadata(s.Metadata),
		History: int(s.MaxMsgsPerSubject), TTL: s.MaxAge, LimitMarkerTTL: s.SubjectDeleteMarkerTTL,
		MaxValueSize: max(s.MaxMsgSize, 0), MaxBytes: max(s.MaxBytes, 0), MaxConsumers: max(s.MaxConsumers, 0),
		Storage: s.Storage, Compression: s.Compression != jetstream.NoCompression,
		Replicas: s.Replicas, Placement: s.Placement,
		Republish: s.Republish, Mirror: s.Mirror, Sources: s.Sources,
	}}
}
