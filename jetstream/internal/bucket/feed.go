package bucket

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/reprise-go/reprise/jetstream"
)

// Start says where a feed begins. The zero value is the last message of each subject.
type Start struct {
	History      bool
	UpdatesOnly  bool
	FromRevision uint64
}

func (s Start) policy() (jetstream.DeliverPolicy, error) {
	switch {
	case s.UpdatesOnly && (s.History || s.FromRevision > 0):
		return "", fmt.Errorf("%w: UpdatesOnly excludes the options that ask for earlier entries", jetstream.ErrInvalidConfig)
	case s.UpdatesOnly:
		return jetstream.DeliverNew, nil
	case s.FromRevision > 0:
		return jetstream.DeliverByStartSeq, nil
	case s.History:
		return jetstream.DeliverAll, nil
	}
	return jetstream.DeliverLastPerSubject, nil
}

// FeedConfig describes a feed.
type FeedConfig[T any] struct {
	Start
	Filters     []string
	HeadersOnly bool
	// Decode returns nil for a message that is to be skipped.
	Decode func(*jetstream.Msg) *T
}

// Feed delivers a store's messages in order, decoded. One goroutine reads it; any may close it.
type Feed[T any] struct {
	consumer    *jetstream.OrderedConsumer
	decode      func(*jetstream.Msg) *T
	js          *jetstream.Client
	kind        *Kind
	name        string
	updatesOnly bool
}

// NewFeed starts to follow a store. ctx bounds only the start.
func NewFeed[T any](ctx context.Context, js *jetstream.Client, k *Kind, name string, cfg FeedConfig[T]) (*Feed[T], error) {
	policy, err := cfg.policy()
	if err != nil {
		return nil, err
	}
	consumer, err := js.OrderedConsumer(ctx, k.StreamPrefix+name, &jetstream.OrderedOptions{
		FilterSubjects: cfg.Filters, DeliverPolicy: policy, OptStartSeq: cfg.FromRevision, HeadersOnly: cfg.HeadersOnly,
	})
	if err != nil {
		return nil, k.ExplainConsumer(ctx, js, name, err)
	}
	return &Feed[T]{consumer: consumer, decode: cfg.Decode, js: js, kind: k, name: name, updatesOnly: cfg.UpdatesOnly}, nil
}

// Next waits for an item.
func (f *Feed[T]) Next(ctx context.Context) (*T, error) { return f.read(ctx, f.consumer.Next) }

func (f *Feed[T]) read(ctx context.Context, next func(context.Context) (*jetstream.Msg, error)) (*T, error) {
	for {
		m, err := next(ctx)
		if m == nil {
			return nil, f.kind.ExplainConsumer(ctx, f.js, f.name, err)
		}
		if item := f.decode(m); item != nil {
			return item, nil
		}
	}
}

// Initial yields items until the feed has caught up. If anything ends it sooner, it yields an
// error.
func (f *Feed[T]) Initial(ctx context.Context) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		defer EnterUserCode(f.js)()
		for !f.updatesOnly {
			item, err := f.read(ctx, f.consumer.NextInitial)
			if item == nil && err == nil || !yield(item, err) || err != nil {
				return
			}
		}
	}
}

// Updates yields items. It ends without an error when ctx ends or the feed is closed, and otherwise
// with one.
func (f *Feed[T]) Updates(ctx context.Context) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		defer EnterUserCode(f.js)()
		for {
			item, err := f.Next(ctx)
			if err != nil && (ctx.Err() != nil || errors.Is(err, jetstream.ErrReceiverClosed)) || !yield(item, err) || err != nil {
				return
			}
		}
	}
}

// Close ends the feed. It may be called again.
func (f *Feed[T]) Close() { f.consumer.Close() }

// Scan passes the initial items to visit, and closes the feed. If ctx has no deadline, the client's
// timeout bounds the wait for each item, so that an outage cannot block it for ever.
func (f *Feed[T]) Scan(ctx context.Context, visit func(*T)) error {
	defer f.Close()
	next := func(ctx context.Context) (*jetstream.Msg, error) {
		ctx, cancel := Bound(ctx, f.js)
		defer cancel()
		return f.consumer.NextInitial(ctx)
	}
	for {
		item, err := f.read(ctx, next)
		if item == nil {
			return err
		}
		visit(item)
	}
}
