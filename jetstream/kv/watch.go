package kv

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// WatchOptions adjust a watch. By default it starts with the last revision of every
// key, deletes included, and goes on with each later write.
type WatchOptions struct {
	// Keys are filters, in which "*" stands for one token and a final ">" for the rest. If there
	// are none, all keys are watched.
	Keys []string
	// IncludeHistory starts with all revisions that the bucket keeps.
	IncludeHistory bool
	// FromRevision starts with this revision and all later ones that the bucket keeps. To resume a
	// watch, set it to the last revision that you received plus 1. Do not resume after
	// ErrBucketNotFound: a new bucket starts its revisions over.
	FromRevision uint64
	// UpdatesOnly starts with the next write. It cannot be combined with IncludeHistory or
	// FromRevision.
	UpdatesOnly bool
	// IgnoreDeletes leaves out deletes and purges.
	IgnoreDeletes bool
	// MetaOnly leaves out the values.
	MetaOnly bool
}

// Watcher delivers a bucket's entries in order of revision, each once, across reconnects and server
// restarts. It misses a revision only if the bucket drops it before it is read. If the bucket is
// deleted, the watch ends with [ErrBucketNotFound], even if a new bucket has the same name.
//
// Only one goroutine may read at a time, but any may call Close. A drain of the connection waits
// until the watcher has been read to its end or closed. It is safe to start a drain from the body
// of a loop over Initial or Updates.
type Watcher struct {
	feed *bucket.Feed[Entry]
}

// Watch starts a watch. ctx bounds only the start. The caller must close the watcher. If the bucket
// has reached [Config.MaxConsumers], Watch fails with [jetstream.ErrMaxConsumers].
func (b *Bucket) Watch(ctx context.Context, o *WatchOptions) (*Watcher, error) {
	o = cmp.Or(o, &WatchOptions{})
	subjects, err := filterSubjects(b.readPrefix, o.Keys)
	if err != nil {
		return nil, err
	}
	ignoreDeletes := o.IgnoreDeletes
	feed, err := bucket.NewFeed(ctx, b.js, buckets, b.name, bucket.FeedConfig[Entry]{
		Start:   bucket.Start{History: o.IncludeHistory, UpdatesOnly: o.UpdatesOnly, FromRevision: o.FromRevision},
		Filters: subjects, HeadersOnly: o.MetaOnly,
		Decode: func(m *jetstream.Msg) *Entry {
			if e := b.entryOf(m); e.Operation == OpPut || !ignoreDeletes {
				return e
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	return &Watcher{feed}, nil
}

// entryOf turns a message into an entry. It copies the key and the value, which share memory with
// other messages.
func (b *Bucket) entryOf(m *jetstream.Msg) *Entry {
	at := m.Metadata()
	e := &Entry{
		Bucket: b.name, Key: strings.Clone(strings.TrimPrefix(m.Subject(), b.readPrefix)),
		Revision: at.StreamSeq, Created: at.Timestamp.UTC(), Delta: at.NumPending, Operation: operationOf(m.Header()),
	}
	if len(m.Data()) > 0 {
		e.Value = bytes.Clone(m.Data())
	}
	return e
}

// Initial yields entries until the watcher has caught up with the bucket. Later calls yield
// nothing. If it ends without an error, the caller has the whole initial state. Writes that happen
// while it catches up count as initial, so a key can appear more than once.
func (w *Watcher) Initial(ctx context.Context) iter.Seq2[*Entry, error] { return w.feed.Initial(ctx) }

// Updates yields each entry that has not been read yet, including any initial ones. It ends without
// an error when ctx ends or the watcher is closed. Leaving the loop does not close the watcher.
func (w *Watcher) Updates(ctx context.Context) iter.Seq2[*Entry, error] { return w.feed.Updates(ctx) }

// Next waits for the next entry, initial or not. If ctx ends first, the watcher stays usable. Any
// other error, such as [ErrWatcherClosed] or [ErrBucketNotFound], means that the watch has ended.
func (w *Watcher) Next(ctx context.Context) (*Entry, error) { return w.feed.Next(ctx) }

// Close ends the watch. It may be called again.
func (w *Watcher) Close() { w.feed.Close() }
