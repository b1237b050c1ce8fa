package kv

import (
	"context"
	"iter"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

const streamPrefix = "KV_"

var buckets = &bucket.Kind{
	StreamPrefix:   streamPrefix,
	Fits:           func(_ string, s *jetstream.StreamConfig) bool { return s.MaxMsgsPerSubject > 0 },
	DenyDelete:     true,
	ErrInvalidName: ErrInvalidName, ErrNotFound: ErrBucketNotFound, ErrExists: ErrBucketExists,
}

func keyPrefix(bucket string) string { return "$KV." + bucket + "." }

// Bucket is a handle on a bucket. It is safe for many goroutines, and needs no closing.
type Bucket struct {
	js     *jetstream.Client
	stream *jetstream.Stream
	name   string
	getter *bucket.Getter
	origin bucket.Origin
	// A key is stored under readPrefix, and published under writePrefix. They differ for a mirror,
	// and for a bucket in another domain or account.
	readPrefix, writePrefix string
}

// Open opens a bucket, or fails with [ErrBucketNotFound].
func Open(ctx context.Context, js *jetstream.Client, bucket string) (*Bucket, error) {
	return newBucket(buckets.Open(ctx, js, bucket))
}

// Create creates a bucket. If one of that name exists, the call succeeds when the
// configs are the same, and fails with [ErrBucketExists] when they are not.
func Create(ctx context.Context, js *jetstream.Client, bucket string, cfg *Config) (*Bucket, error) {
	return newBucket(buckets.Create(ctx, js, bucket, cfg.configure(bucket)))
}

// Update replaces a bucket's config, or fails with [ErrBucketNotFound]. A field that cfg
// leaves zero goes back to its default, except for MaxConsumers. Settings of the stream that
// Config lacks are kept.
func Update(ctx context.Context, js *jetstream.Client, bucket string, cfg *Config) (*Bucket, error) {
	return newBucket(buckets.Update(ctx, js, bucket, cfg.configure(bucket)))
}

// CreateOrUpdate updates a bucket as [Update] does, or creates it if it is missing.
// Several programs may call it at once.
func CreateOrUpdate(ctx context.Context, js *jetstream.Client, bucket string, cfg *Config) (*Bucket, error) {
	return newBucket(buckets.CreateOrUpdate(ctx, js, bucket, cfg.configure(bucket)))
}

// Delete deletes a bucket with all its keys, or fails with [ErrBucketNotFound].
func Delete(ctx context.Context, js *jetstream.Client, bucket string) error {
	return buckets.Delete(ctx, js, bucket)
}

// List yields the status of each bucket, sorted by name. It reports errors as
// [jetstream.Client.Streams] does.
func List(ctx context.Context, js *jetstream.Client) iter.Seq2[*Status, error] {
	return bucket.List(ctx, js, buckets, newStatus)
}

func newBucket(stream *jetstream.Stream, err error) (*Bucket, error) {
	if err != nil {
		return nil, err
	}
	b := &Bucket{js: stream.Client(), stream: stream, name: bucketOf(stream.Name()), getter: bucket.NewGetter(stream)}
	b.readPrefix, b.writePrefix = keyPrefix(b.name), keyPrefix(b.name)
	api := b.js.APIPrefix()
	if mirror := stream.CachedInfo().Config.Mirror; mirror != nil {
		b.writePrefix = keyPrefix(bucketOf(mirror.Name))
		if !renamesInto(mirror, b.readPrefix) {
			b.readPrefix = b.writePrefix
		}
		if mirror.External != nil && mirror.External.APIPrefix != "" {
			api = mirror.External.APIPrefix
		}
	}
	// Servers do not forward "$KV.>" between domains. From outside, a bucket's subjects are reached
	// under the domain's API prefix.
	if api != bucket.LocalAPIPrefix {
		b.writePrefix = api + "." + b.writePrefix
	}
	return b, nil
}

// renamesInto reports whether a mirror transforms its keys' subjects to start with prefix. Any
// other mirror keeps the subjects of its origin.
func renamesInto(mirror *jetstream.StreamSource, prefix string) bool {
	return len(mirror.SubjectTransforms) > 0 && strings.HasPrefix(mirror.SubjectTransforms[0].Destination, prefix)
}

// Name returns the bucket's name.
func (b *Bucket) Name() string { return b.name }

// Status reads the bucket's config and size.
func (b *Bucket) Status(ctx context.Context) (*Status, error) {
	info, err := b.stream.Info(ctx, nil)
	if err != nil {
		return nil, buckets.Explain(b.name, err)
	}
	return newStatus(b.name, info), nil
}
