package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/internal/wire"
	"github.com/reprise-go/reprise/jetstream"
)

// Route sends the messages of some subjects to a handler. For those messages, its Backoff, MaxAttempts
// and Timeout replace the ones in the [Config], also when the handler panics.
type Route struct {
	_ [0]func() // Not comparable, so that it can gain fields of any type.

	// Subject may have the wildcards "*" and ">".
	Subject string
	Handler Handler
	// Backoff gives the delay after a failure. nil means the config's.
	Backoff ack.Policy
	// For MaxAttempts and Timeout, 0 means the config's value, and a negative value means no limit.
	MaxAttempts int
	Timeout     time.Duration
}

// NewMux is like [New], with a handler for each route. [Config.Middleware] wraps each of them.
//
// If several routes match a subject, the most specific one gets the message, whatever their order. At
// the first token in which two routes differ, a literal wins over "*", and "*" wins over ">".
//
// A message without a route is not given up, since a newer worker may have a route for it. It comes back
// after growing delays, for any worker, and is reported as [ProblemNoRoute]. It becomes a dead letter
// only if it cannot be parked, and MaxDeliver or the stream's MaxAge would otherwise end it.
func NewMux(routes []Route, cfg Config) (*Worker, error) {
	w, err := newWorker(cfg)
	if err != nil {
		return nil, err
	}
	if len(routes) == 0 {
		return nil, invalidConfig("a mux needs a route")
	}
	for i := range routes {
		if err := w.addRoute(&routes[i]); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(w.routes, func(a, b *route) int { return strings.Compare(specificityKey(a.subject), specificityKey(b.subject)) })
	// The fallback is not wrapped, so that no middleware can turn its error into a success.
	w.fallback.handler = func(_ context.Context, m *jetstream.Msg) error {
		return fmt.Errorf("%w %q", ErrNoRoute, m.Subject())
	}
	w.fallback.cfg = new(w.cfg)
	w.fallback.cfg.Backoff, w.fallback.cfg.DropExhausted = troubleBackoff, false
	return w, nil
}

// route is a handler, with the config that holds for its messages.
type route struct {
	subject string
	handler Handler
	cfg     *Config
}

func (w *Worker) addRoute(r *Route) error {
	cfg := w.cfg
	cfg.MaxAttempts, cfg.Timeout = max(cmp.Or(r.MaxAttempts, cfg.MaxAttempts), 0), max(cmp.Or(r.Timeout, cfg.Timeout), 0)
	if r.Backoff != nil {
		cfg.Backoff = r.Backoff
	}
	added := &route{subject: r.Subject, handler: cfg.wrap(r.Handler), cfg: &cfg}
	fault := cfg.fault()
	switch err := wire.CheckFilter(r.Subject); {
	case err != nil:
		return fmt.Errorf("%w: %w", invalidConfig("the subject of a route"), err)
	case added.handler == nil:
		fault = "the handler is nil"
	case slices.ContainsFunc(w.routes, func(other *route) bool { return other.subject == r.Subject }):
		fault = "another route has the same subject"
	}
	if fault != "" {
		return invalidConfig(fmt.Sprintf("the route %q: %s", r.Subject, fault))
	}
	w.routes = append(w.routes, added)
	return nil
}

// specificityKey returns a sort key with a letter for each token of a pattern. Of two patterns that
// match one subject, the more specific has the smaller key.
func specificityKey(pattern string) string {
	var letters []byte
	for token := range strings.SplitSeq(pattern, ".") {
		letters = append(letters, byte('b'+slices.Index([]string{"*", ">"}, token)))
	}
	return string(letters)
}

// routeOf returns the fallback if no route matches.
func (w *Worker) routeOf(subject string) *route {
	for _, r := range w.routes {
		if wire.Covers(r.subject, subject) {
			return r
		}
	}
	return &w.fallback
}

func (w *Worker) lacksRoute(a *attempt) bool { return w.routes != nil && a.route == &w.fallback }

// configs returns the config of each route, or the worker's own if it is not a mux.
func (w *Worker) configs() (all []*Config) {
	if w.routes == nil {
		return []*Config{&w.cfg}
	}
	for _, r := range w.routes {
		all = append(all, r.cfg)
	}
	return all
}

func noRouteProblem(subject string) Problem {
	return Problem{
		Kind:   ProblemNoRoute,
		Detail: fmt.Sprintf("no route matches the subject %q, so its messages wait for a worker that has one", subject),
		Cure:   `add a route for it, or a route ">" that returns ack.Permanent to make dead letters of such messages`,
	}
}
