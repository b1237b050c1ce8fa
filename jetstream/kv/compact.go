package kv

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// Compact removes every revision of the keys that were deleted or purged at least age ago,
// including the delete itself. A key that was deleted more recently keeps its whole history. A
// watcher that has not yet received a delete never will once it is removed, so choose an age that
// gives watchers time to catch up.
func (b *Bucket) Compact(ctx context.Context, age time.Duration) error {
	for {
		if done, err := b.compactOnce(ctx, age); done || err != nil {
			return err
		}
	}
}

// compactOnce makes one pass of Compact. It stops early, with done == false, if the bucket has been
// deleted and created again: the revisions that it found for deletes could then belong to live
// values.
func (b *Bucket) compactOnce(ctx context.Context, age time.Duration) (done bool, err error) {
	const purgesAtOnce = 16
	scanned, err := b.Status(ctx)
	if err != nil {
		return false, err
	}
	deletes, err := b.deletesOlderThan(ctx, age)
	if err != nil {
		return false, err
	}
	for keys := range slices.Chunk(slices.Collect(maps.Keys(deletes)), purgesAtOnce) {
		if now, err := b.Status(ctx); err != nil || !now.Stream.Created.Equal(scanned.Stream.Created) {
			return false, err
		}
		_, errs := bucket.Each(keys, func(key string) (uint64, error) {
			// Before keeps the purge from removing a value that was written since the scan.
			return b.stream.Purge(ctx, &jetstream.PurgeOptions{Subject: b.readPrefix + key, Before: deletes[key] + 1})
		})
		if err := cmp.Or(errs...); err != nil {
			return false, buckets.Explain(b.name, err)
		}
	}
	return true, nil
}

// deletesOlderThan returns the revisions of deletes and purges, by key.
func (b *Bucket) deletesOlderThan(ctx context.Context, age time.Duration) (map[string]uint64, error) {
	limit := time.Now().Add(-age)
	deletes := make(map[string]uint64)
	err := b.scan(ctx, &WatchOptions{MetaOnly: true}, func(e *Entry) {
		if e.Operation != OpPut && (age <= 0 || e.Created.Before(limit)) {
			deletes[e.Key] = e.Revision
		}
	})
	return deletes, err
}
