package bucket

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reprise-go/reprise/jetstream"
)

// preference sets an optional part of a stream's config: one that the user has not asked for, and
// that a store can work without.
type preference func(cfg *jetstream.StreamConfig)

// errInvalidStream is the server's refusal of a setting in a stream's config.
var errInvalidStream = &jetstream.APIError{ErrCode: 10052}

// applyPreferring creates or updates a stream with as many preferences as possible. It drops a
// preference if the server refuses it, or if the stream already exists without it. Later
// preferences are dropped first.
func applyPreferring(
	ctx context.Context, apply func(context.Context, jetstream.StreamConfig) (*jetstream.Stream, error),
	cfg jetstream.StreamConfig, preferences []preference,
) (*jetstream.Stream, error) {
	if len(preferences) == 0 {
		return apply(ctx, cfg)
	}
	preferred := cfg
	preferences[0](&preferred)
	stream, err := applyPreferring(ctx, apply, preferred, preferences[1:])
	if errors.Is(err, jetstream.ErrStreamExists) || errors.Is(err, jetstream.ErrUnsupported) || errors.Is(err, errInvalidStream) {
		return applyPreferring(ctx, apply, cfg, preferences[1:])
	}
	return stream, err
}

// adoptPreferences takes from an existing stream each setting that a preference can change.
func adoptPreferences(cfg, existing *jetstream.StreamConfig) {
	cfg.Duplicates, cfg.MirrorDirect = existing.Duplicates, existing.MirrorDirect && cfg.Mirror != nil
	cfg.AllowMsgTTL = cfg.AllowMsgTTL || existing.AllowMsgTTL
	if cfg.MaxAge > 0 {
		cfg.Duplicates = min(cfg.Duplicates, cfg.MaxAge)
	}
}

func preferUsualWindow(cfg *jetstream.StreamConfig) { cfg.Duplicates = usualWindow(cfg.MaxAge) }

// usualWindow is the duplicate window that other clients ask for. A server picks the same
// by itself, except for a stream that copies others.
func usualWindow(maxAge time.Duration) time.Duration {
	const longest = 2 * time.Minute
	if maxAge > 0 {
		return min(maxAge, longest)
	}
	return longest
}

func isCopy(cfg *jetstream.StreamConfig) bool { return cfg.Mirror != nil || len(cfg.Sources) > 0 }

// copyPreferences returns the preferences of a mirror, or of a stream with sources. They depend on
// the streams that it copies, as far as those can be read.
func copyPreferences(ctx context.Context, js *jetstream.Client, cfg *jetstream.StreamConfig) (preferences []preference) {
	ctx, cancel := boundOptional(ctx)
	defer cancel()
	if answersForNamesake(ctx, js, cfg) {
		preferences = append(preferences, func(cfg *jetstream.StreamConfig) { cfg.MirrorDirect = false })
	}
	if !cfg.AllowMsgTTL && copiesTTLs(ctx, js, cfg) {
		preferences = append(preferences, func(cfg *jetstream.StreamConfig) { cfg.AllowMsgTTL = true })
	}
	return preferences
}

// answersForNamesake reports whether a mirror would answer direct gets for the wrong stream. That
// happens if its origin is in another domain or account, and an unrelated local stream has the
// origin's name.
func answersForNamesake(ctx context.Context, js *jetstream.Client, cfg *jetstream.StreamConfig) bool {
	if cfg.Mirror == nil || cfg.Mirror.External == nil || !cfg.MirrorDirect || cfg.Mirror.Name == cfg.Name {
		return false
	}
	beside, err := js.Stream(ctx, cfg.Mirror.Name)
	if err != nil {
		return false
	}
	origin, err := openSource(ctx, js, cfg.Mirror)
	return err != nil || !origin.CachedInfo().Created.Equal(beside.CachedInfo().Created)
}

// copiesTTLs reports whether a stream copies from one that allows message TTLs. The copy must then
// allow them too, or it keeps those messages for ever.
func copiesTTLs(ctx context.Context, js *jetstream.Client, cfg *jetstream.StreamConfig) bool {
	sources := cfg.Sources
	if cfg.Mirror != nil {
		sources = []jetstream.StreamSource{*cfg.Mirror}
	}
	return slices.ContainsFunc(sources, func(source jetstream.StreamSource) bool {
		origin, err := openSource(ctx, js, &source)
		return err == nil && origin.CachedInfo().Config.AllowMsgTTL
	})
}
