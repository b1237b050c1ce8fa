package bucket

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/reprise-go/reprise/jetstream"
)

// Configure writes a store's settings into the config of its stream. For a new stream, cfg starts
// with only the name and the kind's fixed settings. For an update it starts as the current config,
// so fields that Configure does not set are kept.
type Configure func(cfg *jetstream.StreamConfig) error

// Create creates the stream of a store. It also succeeds if the stream exists with the same config.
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
		// The stream may have been created with other preferences, at a time when its origin could
		// be read.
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
	// If the duplicate window was the default for the old MaxAge, make it the default for the new
	// one. A later Create with the new config then finds the same stream config.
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

// Compression returns the stream setting for a store's Compression flag.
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
