package console

import (
	"net/http"
)

// contentPolicy lets a page load from and connect to the console only, and run no inline script.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// largestForm bounds a request's body. It can be small, because a form's selection is in its URL.
const largestForm = 64 << 10

// guard wraps every request: it refuses cross-origin changes, limits the body, and sets the
// security headers.
func (c *console) guard(next http.Handler) http.Handler {
	sameOrigin := http.NewCrossOriginProtection()
	sameOrigin.SetDenyHandler(c.visits(func(*visit) error {
		return &refusalError{
			http.StatusForbidden, "Not allowed",
			"This request came from another site, so nothing was changed. If a proxy stands before the console, it must pass the Host header on.",
		}
	}))
	next = http.MaxBytesHandler(sameOrigin.Handler(next), largestForm)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		// Under "no-referrer" a form would send no Origin header, which over plain HTTP is all that
		// the cross-origin check has.
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// question is an Access in a form that can be the key of a map.
type question struct {
	action Action
	stream string
}

// may reports whether the visitor may take an action on a stream.
func (v *visit) may(action Action, stream string) bool {
	switch {
	case stream != "" && !v.cfg.covers(stream), action != ActionView && !v.cfg.AllowChanges:
		return false
	case v.cfg.Authorize == nil:
		return true
	}
	allowed, asked := v.authorized[question{action, stream}]
	if !asked {
		allowed = v.cfg.Authorize(v.request, Access{Action: action, Stream: stream})
		v.authorized[question{action, stream}] = allowed
	}
	return allowed
}

// require refuses an action that the visitor may not take on a stream.
func (v *visit) require(action Action, stream string) error {
	switch {
	case v.may(action, stream):
		return nil
	case stream != "" && !v.cfg.covers(stream):
		return notFound("This console does not show that stream.")
	case action == ActionView:
		return &refusalError{http.StatusForbidden, "Not allowed", "You may not see this page."}
	case !v.cfg.AllowChanges:
		return &refusalError{http.StatusForbidden, "Read-only", "This console is read-only, so nothing was changed."}
	}
	return &refusalError{http.StatusForbidden, "Not allowed", "You may not do this, so nothing was changed."}
}
