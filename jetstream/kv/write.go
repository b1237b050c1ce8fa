package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/leaf"
)

// DeleteOptions adjust one [Bucket.Delete].
type DeleteOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Revision, if not 0, must be the key's last revision, or the call fails with ErrWrongRevision.
	Revision uint64
}

// PurgeOptions adjust one [Bucket.Purge].
type PurgeOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Revision, if not 0, must be the key's last revision, or the call fails with ErrWrongRevision.
	Revision uint64
	// TTL removes the entry that records the purge after this time, rounded up to whole seconds.
	// The bucket must have a LimitMarkerTTL.
	TTL time.Duration
}

// Put gives a key a value, and returns the revision. Like every write, it may have
// taken effect if it fails with a timeout or reprise.ErrDisconnected.
func (b *Bucket) Put(ctx context.Context, key string, value []byte) (uint64, error) {
	return b.write(ctx, key, value, nil)
}

// Update is like [Bucket.Put], but fails with [ErrWrongRevision] unless revision is the key's last.
func (b *Bucket) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	return b.write(ctx, key, value, &jetstream.PublishOptions{ExpectLastSubjectSeq: &revision})
}

// Delete removes a key's value and keeps its history. The key need not exist.
func (b *Bucket) Delete(ctx context.Context, key string, o *DeleteOptions) error {
	_, err := b.write(ctx, key, nil, removal(OpDelete, cmp.Or(o, &DeleteOptions{}).Revision))
	return err
}

// Purge removes a key's value and its history. It leaves one entry, with the operation OpPurge.
func (b *Bucket) Purge(ctx context.Context, key string, o *PurgeOptions) error {
	o = cmp.Or(o, &PurgeOptions{})
	publish := removal(OpPurge, o.Revision)
	publish.Header.Set("Nats-Rollup", "sub")
	publish.TTL = o.TTL
	_, err := b.write(ctx, key, nil, publish)
	return err
}

func removal(op Operation, revision uint64) *jetstream.PublishOptions {
	o := new(jetstream.PublishOptions)
	o.Header.Set(operationHeader, string(op))
	if revision != 0 {
		o.ExpectLastSubjectSeq = &revision
	}
	return o
}

func (b *Bucket) write(ctx context.Context, key string, value []byte, o *jetstream.PublishOptions) (uint64, error) {
	if err := checkKey(key); err != nil {
		return 0, err
	}
	if err := b.checkSize(ctx, value); err != nil {
		return 0, fmt.Errorf("kv: write %q in %s: %w", key, b.name, err)
	}
	ack, err := b.js.Publish(ctx, b.writePrefix+key, value, o)
	switch {
	case err == nil:
		return ack.Sequence, nil
	case errors.Is(err, jetstream.ErrWrongLastSeq):
		return 0, fmt.Errorf("%w of %q in %s: %w", ErrWrongRevision, key, b.name, err)
	case errors.Is(err, jetstream.ErrMsgTTLDisabled):
		return 0, fmt.Errorf("kv: a TTL needs a LimitMarkerTTL on the bucket %s: %w", b.name, err)
	}
	return 0, fmt.Errorf("kv: write %q in %s: %w", key, b.name, buckets.ExplainPublish(ctx, b.stream, err))
}

// checkSize enforces MaxValueSize on the client for a bucket beyond a leaf node. The server there
// may have a lower max_payload than ours, and would drop the leaf node's link on a value that is
// too large.
func (b *Bucket) checkSize(ctx context.Context, value []byte) error {
	exceeds := func(info *jetstream.StreamInfo) bool {
		return info.Config.MaxMsgSize > 0 && len(value) > int(info.Config.MaxMsgSize) && info.Config.Mirror == nil
	}
	if !exceeds(b.stream.CachedInfo()) || leaf.IsLocal(b.stream) {
		return nil
	}
	// The limit may have been raised since the bucket was opened.
	info, err := b.stream.Info(ctx, nil)
	if err != nil || !exceeds(info) {
		return buckets.Explain(b.name, err)
	}
	return fmt.Errorf("%w: the value has %d bytes, and MaxValueSize is %d", jetstream.ErrMsgTooLarge, len(value), info.Config.MaxMsgSize)
}
