package console

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
)

// Config configures a console. The zero value gives a read-only console that is mounted at the root
// and shows every stream to everyone who can reach it.
type Config struct {
	// Prefix is the path that the console is mounted under, such as "/admin/reprise".
	// Requests must reach it with their whole path, so do not wrap it in [http.StripPrefix].
	Prefix string

	// AllowChanges enables every [Action]. Without it, only [ActionView] is possible.
	AllowChanges bool
	// Authorize, if not nil, decides what a request may do. It can only restrict what the other
	// fields allow.
	//
	// It is called with ActionView for every request, except those for the style sheet, the script
	// and the icon. Before a change, it is also called with that change's action. A page calls it
	// several more times, to decide which streams and buttons to show. So it must be quick, and
	// safe for many goroutines.
	Authorize func(*http.Request, Access) bool
	// User, if not nil, returns the name of the person who sent a request, for the log and the list
	// of changes.
	User func(*http.Request) string

	// Streams limits the console to these streams, with their retries and dead letters.
	// An empty list means all.
	Streams []string
	// HideBodies and HideHeaders keep the bodies and the headers of messages off the pages.
	// HideBodies also refuses downloads. Subjects, keys and error texts are always shown.
	HideBodies, HideHeaders bool

	// Logger gets the start and the end of each change. The default is slog.Default.
	Logger *slog.Logger
}

// Access is what a request wants to do.
type Access struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	Action Action
	// Stream is the stream whose consumers, retries or dead letters the request concerns. It is
	// empty for a page that covers several streams. Such a page then also asks about each stream.
	Stream string
}

// Action is one thing that a person can do in the console. Later releases may add more, so write
// [Config.Authorize] to list the actions that it allows, not those that it forbids.
type Action string

// The actions. Stopping a running change needs the same permission as starting it.
const (
	// ActionView reads pages, and downloads bodies.
	ActionView Action = "view"

	// ActionRunNow makes waiting retries due, and ActionCancel removes them.
	ActionRunNow Action = "run-now"
	ActionCancel Action = "cancel"

	// ActionReplay sends dead letters back to the consumer that failed.
	ActionReplay Action = "replay"
	// ActionRepublish publishes dead letters on their original subjects, so every consumer of those
	// subjects gets them.
	ActionRepublish Action = "republish"
	// ActionDelete removes dead letters.
	ActionDelete Action = "delete"

	// ActionPauseKey, ActionResumeKey and ActionCloseBreaker act on one key of a consumer.
	ActionPauseKey     Action = "pause-key"
	ActionResumeKey    Action = "resume-key"
	ActionCloseBreaker Action = "close-breaker"
)

// checked validates a config, which may be nil, and returns a copy with the defaults filled in. The
// copy's Prefix is escaped for a URL, and has no trailing slash.
func (c *Config) checked() (Config, error) {
	var cfg Config
	if c != nil {
		cfg = *c
	}
	prefix := strings.TrimSuffix(cfg.Prefix, "/")
	if prefix != "" && (prefix == "/" || prefix[0] != '/' || path.Clean(prefix) != prefix || strings.ContainsAny(prefix, "?#")) {
		return Config{}, fmt.Errorf(`%w: the console's Prefix is %q, and must be a path such as "/admin/reprise"`, jetstream.ErrInvalidConfig, cfg.Prefix)
	}
	cfg.Prefix = (&url.URL{Path: prefix}).EscapedPath()
	for _, stream := range cfg.Streams {
		if err := wire.CheckName("stream", stream); err != nil {
			return Config{}, fmt.Errorf("%w: the console's Streams: %w", jetstream.ErrInvalidConfig, err)
		}
	}
	cfg.Streams = slices.Compact(slices.Sorted(slices.Values(cfg.Streams)))
	if cfg.Logger == nil {
		cfg.Logger = slog.Default()
	}
	return cfg, nil
}

// covers reports whether a stream is among those that the console is limited to.
func (c *Config) covers(stream string) bool {
	return len(c.Streams) == 0 || slices.Contains(c.Streams, stream)
}
