package console

import (
	"context"
	"net/http"
	"time"

	"github.com/reprise-go/reprise/console/internal/cache"
)

// pageWait is how long a page waits for NATS. Data that takes longer arrives with a refresh.
const pageWait = 500 * time.Millisecond

// visit is the state of one HTTP request.
type visit struct {
	*console
	response http.ResponseWriter
	request  *http.Request
	// place has the stream and the consumer in the path, if any.
	place place
	// pageCtx ends when the page must be sent, whether or not its data is complete.
	pageCtx context.Context
	// authorized caches the results of Config.Authorize.
	authorized map[question]bool

	// offline says that there is no link to NATS.
	offline bool
	// incomplete is true if a part of the page has no data yet. updating is true if a part is being
	// read again.
	incomplete, updating bool
	// status is that of the worst failure in a part of the page, or 0.
	status int
}

// visits turns serve into a handler. serve runs only if the visitor may see the stream, or the
// change, that the path names.
func (c *console) visits(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pageCtx, cancel := context.WithTimeout(r.Context(), pageWait)
		defer cancel()
		v := &visit{
			console: c, response: w, request: r, pageCtx: pageCtx, authorized: make(map[question]bool),
			place: place{r.PathValue("stream"), r.PathValue("consumer")}, offline: !c.online(),
		}
		if err := v.admit(serve); err != nil {
			v.showRefusal(refusalOf(err))
		}
	})
}

func (v *visit) admit(serve func(*visit) error) error {
	concerned := v.place.Stream
	if ch, err := v.findChange(v.request.PathValue("change")); err == nil {
		concerned = ch.spec.place.Stream
	}
	if err := v.require(ActionView, concerned); err != nil {
		return err
	}
	if err := v.place.check(); err != nil {
		return err
	}
	// Refuse a query that does not parse completely: ignoring a part of a filter would make it
	// match more.
	if err := v.request.ParseForm(); err != nil {
		return badRequest("The request cannot be read: %v.", err)
	}
	return serve(v)
}

func (v *visit) redirect(to string) error {
	http.Redirect(v.response, v.request, to, http.StatusSeeOther)
	return nil
}

// part is a part of a page that is read from NATS.
type part[V any] struct {
	Value V
	partState
}

// partState says whether a part has been read, and when.
type partState struct {
	// At is when the value was read, or zero if there is none yet.
	At time.Time
	// Failure says why the last read failed, if it did.
	Failure           string
	Offline, Updating bool

	err error
}

// Ready reports whether there is a value.
func (s partState) Ready() bool { return !s.At.IsZero() }

// Old reports whether the value is old enough for the page to say so.
func (s partState) Old() bool { return s.Ready() && time.Since(s.At) > 10*time.Second }

// start begins to read a part, so that the reads of one page run concurrently.
func start[K comparable, V any](v *visit, from *cache.Cache[K, V], key K) {
	if !v.offline {
		from.Start(key)
	}
}

// read returns a part. If its data is not ready within pageWait, it returns what the cache has.
func read[K comparable, V any](v *visit, from *cache.Cache[K, V], key K) part[V] {
	return readUntil(v.pageCtx, v, from, key)
}

// readBriefly is like read for a part that is known to be slow. It waits only a moment.
func readBriefly[K comparable, V any](v *visit, from *cache.Cache[K, V], key K) part[V] {
	brief, cancel := context.WithTimeout(v.pageCtx, pageWait/5)
	defer cancel()
	return readUntil(brief, v, from, key)
}

func readUntil[K comparable, V any](ctx context.Context, v *visit, from *cache.Cache[K, V], key K) part[V] {
	var r cache.Reading[V]
	if v.offline {
		r = from.Peek(key)
		r.Err = nil
	} else {
		r = from.Get(ctx, key)
	}
	state := partState{At: r.At, Offline: v.offline, Updating: r.Pending, err: r.Err}
	if r.Err != nil {
		failure := refusalOf(r.Err)
		state.Failure, v.status = failure.Detail, max(v.status, failure.Status)
	}
	v.updating = v.updating || r.Pending
	v.incomplete = v.incomplete || !state.Ready() && r.Err == nil
	return part[V]{r.Value, state}
}
