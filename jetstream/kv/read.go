package kv

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// Get returns a key's value, or fails with [ErrKeyNotFound]. Any replica or mirror may answer, so
// the result can be older than the latest write. A key is still found if a mirror that filters it
// out has answered first.
func (b *Bucket) Get(ctx context.Context, key string) (*Entry, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	return b.get(ctx, key, 0)
}

// GetRevision returns the value that a key had at a revision. It fails with
// [ErrKeyNotFound] if that revision is gone, is a delete or is of another key.
func (b *Bucket) GetRevision(ctx context.Context, key string, revision uint64) (*Entry, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	if revision == 0 {
		return nil, fmt.Errorf("%w: revisions start at 1", b.errNoKey(key))
	}
	return b.get(ctx, key, revision)
}

func (b *Bucket) get(ctx context.Context, key string, revision uint64) (*Entry, error) {
	m, err := b.getter.FromAny(ctx, bucket.Query{Subject: b.readPrefix + key, Sequence: revision})
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, buckets.Explain(b.name, err)
	}
	if err != nil || operationOf(m.Header) != OpPut {
		return nil, b.errNoKey(key)
	}
	return &Entry{Bucket: b.name, Key: key, Value: m.Data, Revision: m.Sequence, Created: m.Time, Operation: OpPut}, nil
}

func (b *Bucket) errNoKey(key string) error {
	return fmt.Errorf("%w: %q in %s", ErrKeyNotFound, key, b.name)
}

// History returns the revisions that the bucket keeps of a key, oldest first and
// deletes included. If there are none, it fails with [ErrKeyNotFound].
func (b *Bucket) History(ctx context.Context, key string) ([]*Entry, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	var history []*Entry
	err := b.scan(ctx, &WatchOptions{Keys: []string{key}, IncludeHistory: true}, func(e *Entry) { history = append(history, e) })
	if err != nil {
		return nil, err
	}
	if len(history) == 0 {
		return nil, b.errNoKey(key)
	}
	for i, e := range history {
		e.Delta = uint64(len(history) - 1 - i)
	}
	return history, nil
}

// Keys returns, sorted, the keys that have a value and match any of the filters. With no filter it
// returns all keys. Finding none is not an error. To go through more keys than fit in memory, use
// [Bucket.Watch] with MetaOnly.
func (b *Bucket) Keys(ctx context.Context, filters ...string) ([]string, error) {
	// Use a set, because a key that is written during the scan arrives again.
	keys := make(map[string]struct{})
	err := b.scan(ctx, &WatchOptions{Keys: filters, MetaOnly: true}, func(e *Entry) {
		if e.Operation == OpPut {
			keys[e.Key] = struct{}{}
		} else {
			delete(keys, e.Key)
		}
	})
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(keys)), nil
}

func (b *Bucket) scan(ctx context.Context, o *WatchOptions, visit func(*Entry)) error {
	w, err := b.Watch(ctx, o)
	if err != nil {
		return err
	}
	return w.feed.Scan(ctx, visit)
}
