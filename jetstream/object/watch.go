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

	// FromRevision starts with the infos of this revision and later ones. To resume a
	// watch, add 1 to the last revision that it brought.
	FromRevision uint64
	// UpdatesOnly starts with the next change. It excludes FromRevision.
	UpdatesOnly bool
	// IgnoreDeletes leaves out the infos of deleted objects.
	IgnoreDeletes bool
}

// Watcher brings a store's infos in order of revision, each once, through reconnects
// and restarts. It misses only one that is replaced before it is read, or is not valid.
// If the store is deleted it ends with [ErrStoreNotFound], even if another has taken the name.
//
// One goroutine reads at a time; any may call Close. A drain of the connection waits
// until the watcher is read to its end or closed. The body of its loops may start a drain.
type Watcher struct {
	feed *bucket.Feed[Info]
}

// Watch starts a watch. ctx bounds only the start. The caller closes the watcher.
func (s *Store) Watch(ctx context.Context, o *WatchOptions) (*Watcher, error) {
	o = cmp.Or(o, &WatchOptions{})
	ignoreDeletes := o.IgnoreDeletes
	feed, err := bucket.NewFeed(ctx, s.js, stores, s.name, bucket.FeedConfig[Info]{
		Start:   bucket.Start{UpdatesOnly: o.UpdatesOnly, FromRevision: o.FromRevision},
		Filters: []string{infoPrefix(s.name) + ">"},
		Decode: func(m *jetstream.Msg) *Info {
			at := m.Metadata()
			// One stray message must not hide all the other objects.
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

// Initial yields infos until the watcher has caught up with the store, and nothing
// from then on. If it ends without an error, the caller has the whole initial state.
// Changes before that moment count as initial, so a name can come more than once.
func (w *Watcher) Initial(ctx context.Context) iter.Seq2[*Info, error] { return w.feed.Initial(ctx) }

// Updates yields each info that has not been read yet, initial or not. It ends without
// an error when ctx ends or the watcher is closed. Leaving the loop does not close it.
func (w *Watcher) Updates(ctx context.Context) iter.Seq2[*Info, error] { return w.feed.Updates(ctx) }

// Next waits for one info, initial or not. If ctx ends first, the watch goes on. Any
// other error, such as [ErrWatcherClosed] or [ErrStoreNotFound], is its end.
func (w *Watcher) Next(ctx context.Context) (*Info, error) { return w.feed.Next(ctx) }

// Close ends the watch. It may be called again.
func (w *Watcher) Close() { w.feed.Close() }
