package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// CreateOptions adjust one [Bucket.Create].
type CreateOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// TTL removes the key after this time, rounded up to whole seconds, unless it is
	// written again. The bucket needs a LimitMarkerTTL.
	TTL time.Duration
}

// DeleteOptions adjust one [Bucket.Delete].
type DeleteOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Revision, unless 0, must be the key's last, or the call fails with ErrWrongRevision.
	Revision uint64
}

// PurgeOptions adjust one [Bucket.Purge].
type PurgeOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Revision, unless 0, must be the key's last, or the call fails with ErrWrongRevision.
	Revision uint64
	// TTL removes the purge's own entry after this time, rounded up to whole seconds.
	// The bucket needs a LimitMarkerTTL.
	TTL time.Duration
}

// Put gives a key a value, and returns the revision. Like every write, it may have
// taken effect if it fails with a timeout or reprise.ErrDisconnected.
func (b *Bucket) Put(ctx context.Context, key string, value []byte) (uint64, error) {
	return b.write(ctx, key, value, nil)
}

// Update is Put that fails with [ErrWrongRevision] unless revision is the key's last.
func (b *Bucket) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	return b.write(ctx, key, value, &jetstream.PublishOptions{ExpectLastSubjectSeq: &revision})
}

// Create is Put that fails with [ErrKeyExists] if the key has a value. A key that was
// deleted, was purged or has expired has none.
func (b *Bucket) Create(ctx context.Context, key string, value []byte, o *CreateOptions) (uint64, error) {
	// A try is lost only to another write, or to the expiry of a marker.
	const tries = 16
	var last uint64
	publish := &jetstream.PublishOptions{ExpectLastSubjectSeq: &last, TTL: cmp.Or(o, &CreateOptions{}).TTL}
	for try := 1; ; try++ {
		revision, conflict := b.write(ctx, key, value, publish)
		if !errors.Is(conflict, ErrWrongRevision) {
			return revision, conflict
		}
		switch m, err := bucket.Latest(ctx, b.stream, b.readPrefix+key); {
		case err != nil && !errors.Is(err, jetstream.ErrMsgNotFound):
			return 0, buckets.Explain(b.name, err)
		case try == tries, err == nil && operationOf(m.Header) == OpPut:
			return 0, fmt.Errorf("%w: %q in %s", ErrKeyExists, key, b.name)
		case err == nil:
			last = m.Sequence
		default:
			last = 0
		}
	}
}

// Delete removes a key's value and keeps its history. The key need not exist.
func (b *Bucket) Delete(ctx context.Context, key string, o *DeleteOptions) error {
	_, err := b.write(ctx, key, nil, removal(OpDelete, cmp.Or(o, &DeleteOptions{}).Revision))
	return err
}

// Purge removes a key's value and its history, and leaves one entry that says so.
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

// Compact removes all trace of the keys that were deleted or purged at least age ago.
// A watcher that has not yet seen such a delete never will, so leave it time.
func (b *Bucket) Compact(ctx context.Context, age time.Duration) error {
	limit := time.Now().Add(-age)
	deletes := make(map[string]uint64)
	err := b.scan(ctx, &WatchOptions{MetaOnly: true}, func(e *Entry) {
		if e.Operation != OpPut && (age <= 0 || e.Created.Before(limit)) {
			deletes[e.Key] = e.Revision
		}
	})
	if err != nil {
		return err
	}
	for key, revision := range deletes {
		// The bound spares a value that was written meanwhile.
		if _, err := b.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: b.readPrefix + key, Before: revision + 1}); err != nil {
			return buckets.Explain(b.name, err)
		}
	}
	return nil
}
