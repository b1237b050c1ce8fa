package console

import (
	"net/http"
)

// contentPolicy lets a page load and reach the console alone, and run nothing inline.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// largestForm bounds a request's body. What a form selects is in its URL.
const largestForm = 64 << 10

// guard applies what holds for every request.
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
		// Under "no-referrer" a form would send no Origin, which is all there is to check over plain HTTP.
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// may reports whether the visitor may take an action on a stream.
func (v *visit) may(action Action, stream string) bool {
	switch {
	case stream != "" && !v.cfg.covers(stream), action != ActionView && !v.cfg.AllowChanges:
		return false
	case v.cfg.Authorize == nil:
		return true
	}
	access := Access{action, stream}
	allowed, asked := v.answers[access]
	if !asked {
		allowed = v.cfg.Authorize(v.request, access)
		v.answers[access] = allowed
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
