// Package bucket holds what the key-value and object stores share: managing the
// stream behind one, and following its messages.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"strings"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
)

// Kind is one of the two kinds of store. Its methods take a store's name, not its stream's.
type Kind struct {
	// StreamPrefix and the store's name make the stream's name.
	StreamPrefix string
	// Fits reports whether a stream of the right name is laid out as this kind.
	Fits func(name string, cfg *jetstream.StreamConfig) bool

	ErrInvalidName, ErrNotFound, ErrExists error
}

// Configure writes a store's settings into the config of its stream, which is empty
// but for the name if the stream is new. What it leaves alone is kept.
type Configure func(cfg *jetstream.StreamConfig) error

// IsNameChar reports whether a store's name may hold r.
func IsNameChar(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' || r == '_'
}

// IsName reports whether s can name a store.
func IsName(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !IsNameChar(r) })
}

// CheckName refuses what cannot name a store.
func (k *Kind) CheckName(name string) error {
	const longestStreamName = 255
	if longest := longestStreamName - len(k.StreamPrefix); !IsName(name) || len(name) > longest {
		return fmt.Errorf(`%w %q: it must be 1 to %d letters, digits, "-" and "_"`, k.ErrInvalidName, name, longest)
	}
	return nil
}

// Explain adds the kind's own error to one that says that the stream is missing or taken.
func (k *Kind) Explain(name string, err error) error {
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("%w: %q: %w", k.ErrNotFound, name, err)
	case errors.Is(err, jetstream.ErrStreamExists):
		return fmt.Errorf("%w: %q: %w", k.ErrExists, name, err)
	}
	return err
}

// ExplainPublish is Explain for a publish, whose error does not tell a stream that is
// gone from one that has no leader.
func (k *Kind) ExplainPublish(ctx context.Context, stream *jetstream.Stream, err error) error {
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		if _, why := stream.Info(ctx, nil); errors.Is(why, jetstream.ErrStreamNotFound) {
			return k.Explain(strings.TrimPrefix(stream.Name(), k.StreamPrefix), why)
		}
	}
	return err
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
		return nil, fmt.Errorf("%w: %q: the stream %s is not laid out as one", k.ErrNotFound, name, stream.Name())
	}
	return stream, nil
}

// Create creates the stream of a store, unless the very same one exists.
func (k *Kind) Create(ctx context.Context, js *jetstream.Client, name string, configure Configure) (*jetstream.Stream, error) {
	if err := k.CheckName(name); err != nil {
		return nil, err
	}
	cfg := jetstream.StreamConfig{Name: k.StreamPrefix + name, Discard: jetstream.DiscardNew, AllowRollup: true, AllowDirect: true}
	if err := configure(&cfg); err != nil {
		return nil, err
	}
	stream, err := js.CreateStream(ctx, cfg)
	return stream, k.Explain(name, err)
}

// Update changes the stream of a store.
func (k *Kind) Update(ctx context.Context, js *jetstream.Client, name string, configure Configure) (*jetstream.Stream, error) {
	stream, err := k.Open(ctx, js, name)
	if err != nil {
		return nil, err
	}
	cfg := stream.CachedInfo().Config
	if err := configure(&cfg); err != nil {
		return nil, err
	}
	if cfg.MaxAge != stream.CachedInfo().Config.MaxAge {
		cfg.Duplicates = 0 // The server then picks a window that fits the new age.
	}
	stream, err = js.UpdateStream(ctx, cfg)
	return stream, k.Explain(name, err)
}

// CreateOrUpdate is Update, or Create for a missing store. Several programs may call it at once.
func (k *Kind) CreateOrUpdate(ctx context.Context, js *jetstream.Client, name string, configure Configure) (*jetstream.Stream, error) {
	stream, err := k.Update(ctx, js, name, configure)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = k.Create(ctx, js, name, configure)
	}
	if errors.Is(err, k.ErrExists) {
		return k.Update(ctx, js, name, configure)
	}
	return stream, err
}

// Delete deletes the stream of a store. It spares a stream that merely has the name.
func (k *Kind) Delete(ctx context.Context, js *jetstream.Client, name string) error {
	stream, err := k.Open(ctx, js, name)
	if err != nil {
		return err
	}
	return k.Explain(name, js.DeleteStream(ctx, stream.Name()))
}

// List yields what describe makes of each store of a kind, in order of name.
func List[T any](ctx context.Context, js *jetstream.Client, k *Kind, describe func(string, *jetstream.StreamInfo) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		// A filter by subject would miss mirrors, which have no subjects.
		for info, err := range js.Streams(ctx, nil) {
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			name, ok := strings.CutPrefix(info.Config.Name, k.StreamPrefix)
			if ok && IsName(name) && k.Fits(name, &info.Config) && !yield(describe(name, info), nil) {
				return
			}
		}
	}
}

// Latest returns the newest message on a subject as the stream's leader has it, or
// as any replica has it for a user who may only make direct gets.
func Latest(ctx context.Context, stream *jetstream.Stream, subject string) (*jetstream.StoredMsg, error) {
	m, err := stream.GetLastMsg(ctx, subject, &jetstream.GetOptions{Leader: true})
	if errors.Is(err, reprise.ErrPermission) {
		return stream.GetLastMsg(ctx, subject, nil)
	}
	return m, err
}

// Compression turns a store's switch into a stream's setting.
func Compression(on bool) jetstream.Compression {
	if on {
		return jetstream.S2Compression
	}
	return jetstream.NoCompression
}

// UserMetadata returns a stream's metadata without the server's own entries.
func UserMetadata(all map[string]string) map[string]string {
	own := maps.Clone(all)
	maps.DeleteFunc(own, func(key, _ string) bool { return strings.HasPrefix(key, "_nats.") })
	if len(own) == 0 {
		return nil
	}
	return own
}
