package console

import (
	"context"
	"net/http"
	"time"

	"github.com/reprise-go/reprise/console/internal/cache"
)

// patience is how long a page waits for NATS. What takes longer arrives with a refresh.
const patience = 500 * time.Millisecond

// visit is one request.
type visit struct {
	*console
	response http.ResponseWriter
	request  *http.Request
	// place has the stream and the consumer in the path, if any.
	place place
	// patient ends when the page must go out.
	patient context.Context
	// answers has what Config.Authorize has said.
	answers map[Access]bool

	// offline says that there is no link to NATS.
	offline bool
	// lacking says that a part of the page has nothing to show yet, and updating that one is being read anew.
	lacking, updating bool
	// status is that of the worst failure in a part of the page, or 0.
	status int
}

// visits makes a handler of serve, which only runs for a visitor who may see the stream, or the change, in the path.
func (c *console) visits(serve func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		patient, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		v := &visit{
			console: c, response: w, request: r, patient: patient, answers: make(map[Access]bool),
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
		concerned = ch.order.place.Stream
	}
	if err := v.require(ActionView, concerned); err != nil {
		return err
	}
	if err := v.place.check(); err != nil {
		return err
	}
	// A part of a filter that is passed over would widen it.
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

// partState says how far a part has come.
type partState struct {
	// At is when the value was read, or zero if there is none yet.
	At time.Time
	// Failure says why it could not be read, or read anew.
	Failure           string
	Offline, Updating bool

	err error
}

// Ready reports whether there is a value.
func (s partState) Ready() bool { return !s.At.IsZero() }

// Old reports whether the value is old enough for the page to say so.
func (s partState) Old() bool { return s.Ready() && time.Since(s.At) > 10*time.Second }

// start begins to read a part, so that the reads of one page run side by side.
func start[K comparable, V any](v *visit, from *cache.Cache[K, V], key K) {
	if !v.offline {
		from.Start(key)
	}
}

// read returns a part, as far as it has come when the page's patience ends.
func read[K comparable, V any](v *visit, from *cache.Cache[K, V], key K) part[V] {
	return readUntil(v.patient, v, from, key)
}

// glance is read for a part that is known to be slow, and is not waited for.
func glance[K comparable, V any](v *visit, from *cache.Cache[K, V], key K) part[V] {
	brief, cancel := context.WithTimeout(v.patient, patience/5)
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
	v.lacking = v.lacking || !state.Ready() && r.Err == nil
	return part[V]{r.Value, state}
}
