package object

import (
	"cmp"
	"context"
	"iter"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// WatchOptions adjust a watch. By default it starts with the info of every object,
// deleted ones included, and goes on with each later change.
type WatchOptions struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// FromRevision starts with the infos of this revision and later ones. To resume a watch, set it
	// to the last revision that you received plus 1.
	FromRevision uint64
	// UpdatesOnly starts with the next change. It cannot be combined with FromRevision.
	UpdatesOnly bool
	// IgnoreDeletes leaves out the infos of deleted objects.
	IgnoreDeletes bool
}

// Watcher delivers a store's infos in order of revision, each once, across reconnects and server
// restarts. It misses an info only if that is replaced before it is read, or is not valid. If the
// store is deleted, the watch ends with [ErrStoreNotFound], even if a new store has the same name.
//
// Only one goroutine may read at a time, but any may call Close. A drain of the connection waits
// until the watcher has been read to its end or closed. It is safe to start a drain from the body
// of a loop over Initial or Updates.
type Watcher struct {
	feed *bucket.Feed[Info]
}

// Watch starts a watch. ctx bounds only the start. The caller must close the watcher.
func (s *Store) Watch(ctx context.Context, o *WatchOptions) (*Watcher, error) {
	o = cmp.Or(o, &WatchOptions{})
	ignoreDeletes := o.IgnoreDeletes
	feed, err := bucket.NewFeed(ctx, s.js, stores, s.name, bucket.FeedConfig[Info]{
		Start:   bucket.Start{UpdatesOnly: o.UpdatesOnly, FromRevision: o.FromRevision},
		Filters: []string{infoPrefix(s.name) + ">"},
		Decode: func(m *jetstream.Msg) *Info {
			at := m.Metadata()
			// An invalid info is skipped, so that one stray message does not end the watch.
			info, err := decodeInfo(s.name, m.Data(), at.StreamSeq, at.Timestamp)
			if err != nil || info.Deleted && ignoreDeletes {
				return nil
			}
			return info
		},
	})
	if err != nil {
		return nil, err
	}
	return &Watcher{feed}, nil
}

// Initial yields infos until the watcher has caught up with the store. Later calls yield nothing.
// If it ends without an error, the caller has the whole initial state. Changes that happen while it
// catches up count as initial, so a name can appear more than once.
func (w *Watcher) Initial(ctx context.Context) iter.Seq2[*Info, error] { return w.feed.Initial(ctx) }

// Updates yields each info that has not been read yet, including any initial ones. It ends without
// an error when ctx ends or the watcher is closed. Leaving the loop does not close the watcher.
func (w *Watcher) Updates(ctx context.Context) iter.Seq2[*Info, error] { return w.feed.Updates(ctx) }

// Next waits for the next info, initial or not. If ctx ends first, the watcher stays usable. Any
// other error, such as [ErrWatcherClosed] or [ErrStoreNotFound], means that the watch has ended.
func (w *Watcher) Next(ctx context.Context) (*Info, error) { return w.feed.Next(ctx) }

// Close ends the watch. It may be called again.
func (w *Watcher) Close() { w.feed.Close() }
