// Package bucket holds what the key-value and object stores share: managing a store's stream,
// getting single messages from it, and following its changes.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
)

// Kind describes one of the two kinds of store, key-value or object. Its methods take a store's
// name, not its stream's.
type Kind struct {
	// StreamPrefix and the store's name make the stream's name.
	StreamPrefix string
	// Fits reports whether a stream of the right name is laid out as this kind.
	Fits func(name string, cfg *jetstream.StreamConfig) bool
	// DenyDelete is the setting for a new stream. An existing stream keeps its own.
	DenyDelete bool

	ErrInvalidName, ErrNotFound, ErrExists error
}

// IsNameChar reports whether a store's name may hold r.
func IsNameChar(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' || r == '_'
}

// IsName reports whether s can name a store.
func IsName(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !IsNameChar(r) })
}

// CheckName returns an error if name is not valid for a store.
func (k *Kind) CheckName(name string) error {
	const longestStreamName = 255
	if longest := longestStreamName - len(k.StreamPrefix); !IsName(name) || len(name) > longest {
		return fmt.Errorf(`%w %q: it must be 1 to %d letters, digits, "-" and "_"`, k.ErrInvalidName, name, longest)
	}
	return nil
}

// Explain wraps a "stream not found" or "stream exists" error in the kind's own error. It returns
// any other error unchanged.
func (k *Kind) Explain(name string, err error) error {
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("%w: %q: %w", k.ErrNotFound, name, err)
	case errors.Is(err, jetstream.ErrStreamExists):
		return fmt.Errorf("%w: %q: %w", k.ErrExists, name, err)
	}
	return err
}

// ExplainPublish is Explain for the error of a publish. That error is the same for a stream that is
// gone and one that has no leader, so it reads the stream's info to find out.
func (k *Kind) ExplainPublish(ctx context.Context, stream *jetstream.Stream, err error) error {
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if _, why := stream.Info(ctx, nil); errors.Is(why, jetstream.ErrStreamNotFound) {
			return k.Explain(strings.TrimPrefix(stream.Name(), k.StreamPrefix), why)
		}
	}
	return err
}

// ExplainConsumer is Explain for the error of a watcher or a reader, which need a consumer. If the
// stream has reached a limit on consumers, the result says which limit that is and how to raise it.
func (k *Kind) ExplainConsumer(ctx context.Context, js *jetstream.Client, name string, err error) error {
	if !errors.Is(err, jetstream.ErrMaxConsumers) {
		return k.Explain(name, err)
	}
	stream, lookupErr := js.Stream(ctx, k.StreamPrefix+name)
	if lookupErr != nil {
		return err
	}
	return fmt.Errorf("%w: each watcher or reader of %q takes a consumer, and %s", err, name, consumerLimit(stream.CachedInfo()))
}

func consumerLimit(stream *jetstream.StreamInfo) string {
	switch limit, count := stream.Config.MaxConsumers, stream.State.Consumers; {
	case limit <= 0:
		return fmt.Sprintf("it has %d. Config.MaxConsumers raises the server's default limit, but not the account's max_consumers", count)
	case count < limit:
		return fmt.Sprintf("it has %d. Its Config.MaxConsumers is %d, but the account's max_consumers may be lower", count, limit)
	default:
		return fmt.Sprintf("its Config.MaxConsumers is %d", limit)
	}
}

// Open returns the stream of a store.
func (k *Kind) Open(ctx context.Context, js *jetstream.Client, name string) (*jetstream.Stream, error) {
	if err := k.CheckName(name); err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, k.StreamPrefix+name)
	if err != nil {
		return nil, k.Explain(name, err)
	}
	if !k.Fits(name, &stream.CachedInfo().Config) {
		return nil, fmt.Errorf("%w: %q: the stream %s exists, but is not laid out as this kind of store", k.ErrNotFound, name, stream.Name())
	}
	return stream, nil
}

// Delete deletes the stream of a store. It refuses a stream that has the right name but is not laid
// out as a store.
func (k *Kind) Delete(ctx context.Context, js *jetstream.Client, name string) error {
	stream, err := k.Open(ctx, js, name)
	if err != nil {
		return err
	}
	return k.Explain(name, js.DeleteStream(ctx, stream.Name()))
}
