package jetstream

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise-go/reprise/internal/conn"
)

// serverRelease is a server version and the API level that it introduced.
type serverRelease struct {
	version string
	level   int
}

var (
	server211 = serverRelease{"2.11", 1}
	server212 = serverRelease{"2.12", 2}
	server214 = serverRelease{"2.14", 4}
)

// feature is something that the oldest supported server, 2.10, lacks.
type feature struct {
	name  string
	since serverRelease
	used  bool
}

// require fails if JetStream is too old for a feature in use. An old server would silently drop an
// unknown field, or leave an unknown request unanswered.
//
// It asks JetStream for its API level. Behind a leaf node, or in a cluster that is being upgraded, the
// version of the connection's server does not tell that level.
func (c *Client) require(ctx context.Context, features ...feature) error {
	if !slices.ContainsFunc(features, func(f feature) bool { return f.used }) {
		return nil
	}
	account, err := c.AccountInfo(ctx)
	if err != nil {
		return err
	}
	return checkLevel(account.API.Level, features)
}

// checkFeatures is like require, but for a publish, which should not cost an extra request and may lack
// the permission for one. It goes by the version of the connection's server, and allows everything
// before the first link. Only if that server is too old and the client has a domain or a prefix does it
// ask JetStream, and it caches the answer.
func (c *Client) checkFeatures(ctx context.Context, features ...feature) error {
	server := c.nc.ServerInfo()
	if server.Version == "" || server.APILevel >= server214.level {
		return nil
	}
	level := server.APILevel
	if server.AtLeast(2, 11) {
		level = max(level, server211.level) // Only later servers put their level in INFO.
	}
	refusal := checkLevel(max(level, int(c.remoteLevel.Load())), features)
	if refusal == nil || c.prefix == defaultAPIPrefix {
		return refusal
	}
	account, err := c.AccountInfo(forPreparation(ctx))
	if err != nil {
		return fmt.Errorf("jetstream: ask which features the server has: %w", err)
	}
	c.remoteLevel.Store(int64(account.API.Level))
	return checkLevel(account.API.Level, features)
}

// forPreparation returns the context for a request that is made before a publish. It masks the caller's
// conn.OnQueued callback, which must run when the publish is queued and not for this request.
func forPreparation(ctx context.Context) context.Context { return conn.OnQueued(ctx, func() {}) }

// levelIn returns the API level of the server that has reported a stream's or a consumer's metadata.
func levelIn(metadata map[string]string) int {
	level, _ := strconv.Atoi(metadata["_nats.level"]) // A 2.10 server has none.
	return level
}

// configWith returns the stream's config, which it reads anew if the cached one lacks what the caller needs.
func (s *Stream) configWith(ctx context.Context, suffices func(*StreamConfig) bool) (*StreamConfig, error) {
	if cfg := &s.CachedInfo().Config; suffices(cfg) {
		return cfg, nil
	}
	info, err := s.Info(forPreparation(ctx), nil)
	if err != nil {
		return nil, err
	}
	return &info.Config, nil
}

// featureError returns the error for a feature that the stream does not allow: ErrUnsupported if the stream's
// server is too old for the feature, and otherwise the error disabled.
func (cfg *StreamConfig) featureError(name string, since serverRelease, disabled error) error {
	if err := checkLevel(levelIn(cfg.Metadata), []feature{{name, since, true}}); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s", disabled, cfg.Name)
}

func checkLevel(level int, features []feature) error {
	var lacking []string
	for _, f := range features {
		if f.used && level < f.since.level {
			lacking = append(lacking, fmt.Sprintf("%s needs nats-server %s or later", f.name, f.since.version))
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("%w: %s", ErrUnsupported, strings.Join(lacking, "; "))
	}
	return nil
}
