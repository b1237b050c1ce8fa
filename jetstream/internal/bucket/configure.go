package bucket

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
)

// Configure writes a store's settings into the config of its stream, which has only the
// name and the kind's fixed settings if the stream is new. What it leaves alone is kept.
type Configure func(cfg *jetstream.StreamConfig) error

// Create creates the stream of a store, unless the very same one exists.
func (k *Kind) Create(ctx context.Context, js *jetstream.Client, name string, configure Configure) (*jetstream.Stream, error) {
	if err := k.CheckName(name); err != nil {
		return nil, err
	}
	cfg := jetstream.StreamConfig{
		Name: k.StreamPrefix + name, Discard: jetstream.DiscardNew, AllowRollup: true, AllowDirect: true, DenyDelete: k.DenyDelete,
	}
	if err := configure(&cfg); err != nil {
		return nil, err
	}
	preferences := copyPreferences(ctx, js, &cfg)
	if isCopy(&cfg) {
		preferences = append(preferences, preferUsualWindow)
	}
	stream, err := applyPreferring(ctx, js.CreateStream, cfg, preferences)
	if errors.Is(err, jetstream.ErrStreamExists) && isCopy(&cfg) {
		// It may have been made with other preferences, when its origin was within reach.
		if existing, lookupErr := js.Stream(ctx, cfg.Name); lookupErr == nil {
			adoptPreferences(&cfg, &existing.CachedInfo().Config)
			stream, err = js.CreateStream(ctx, cfg)
		}
	}
	return stream, k.Explain(name, err)
}

// Update changes the stream of a store.
func (k *Kind) Update(ctx context.Context, js *jetstream.Client, name string, configure Configure) (*jetstream.Stream, error) {
	stream, err := k.Open(ctx, js, name)
	if err != nil {
		return nil, err
	}
	old := &stream.CachedInfo().Config
	cfg := *old
	if err := configure(&cfg); err != nil {
		return nil, err
	}
	if cfg.MaxAge > 0 {
		cfg.Duplicates = min(cfg.Duplicates, cfg.MaxAge)
	}
	preferences := copyPreferences(ctx, js, &cfg)
	// The usual window follows the age, so that a Create with the new config still agrees.
	if cfg.MaxAge != old.MaxAge && old.Duplicates == usualWindow(old.MaxAge) {
		if isCopy(&cfg) {
			preferences = append(preferences, preferUsualWindow)
		} else {
			cfg.Duplicates = 0
		}
	}
	stream, err = applyPreferring(ctx, js.UpdateStream, cfg, preferences)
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
