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

// Config configures a console. With the zero value it is mounted at the root, shows
// every stream to everyone who can reach it, and changes nothing.
type Config struct {
	// Prefix is the path that the console is mounted under, such as "/admin/reprise".
	// Requests must reach it with their whole path, so do not wrap it in [http.StripPrefix].
	Prefix string

	// AllowChanges switches on every [Action] beyond [ActionView].
	AllowChanges bool
	// Authorize, unless it is nil, decides what a request may do. It is asked for ActionView on
	// every request but those for the style sheet, the script and the icon, and for the action too
	// before a change. A page also asks it which streams and buttons to show, so it must be quick,
	// and safe for many goroutines. It cannot allow what the other fields forbid.
	Authorize func(*http.Request, Access) bool
	// User, unless it is nil, names who has sent a request, for the log and the list of changes.
	User func(*http.Request) string

	// Streams limits the console to these streams, with their retries and dead letters.
	// An empty list means all.
	Streams []string
	// HideBodies and HideHeaders keep those of messages off the pages, and HideBodies
	// refuses downloads too. Subjects, keys and the text of errors are always shown.
	HideBodies, HideHeaders bool

	// Logger gets the start and the end of each change. The default is slog.Default.
	Logger *slog.Logger
}

// Access is what a request wants to do.
type Access struct {
	Action Action
	// Stream is the stream whose consumers, retries or dead letters it concerns. It is empty
	// for a page that spans streams, which then asks about each of them too.
	Stream string
}

// Action is one thing that a person can do in the console. Later releases may add
// more, so let [Config.Authorize] name those that it allows.
type Action string

// The actions. Stopping a change that is under way takes the right to start it.
const (
	// ActionView reads pages, and downloads bodies.
	ActionView Action = "view"

	// ActionRunNow makes waiting retries due, and ActionCancel removes them.
	ActionRunNow Action = "run-now"
	ActionCancel Action = "cancel"

	// ActionReplay sends dead letters back to the consumer that failed.
	ActionReplay Action = "replay"
	// ActionRepublish publishes dead letters on their subjects, for every consumer of those.
	ActionRepublish Action = "republish"
	// ActionDelete removes dead letters.
	ActionDelete Action = "delete"

	// ActionPauseKey, ActionResumeKey and ActionCloseBreaker steer one key of a consumer.
	ActionPauseKey     Action = "pause-key"
	ActionResumeKey    Action = "resume-key"
	ActionCloseBreaker Action = "close-breaker"
)

// checked returns a copy of a config that may be nil, with its defaults. The prefix of the
// copy is escaped for a URL, and has no slash at its end.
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
