package console_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

// readRoutes has each route that reads the stream "S".
var readRoutes = []string{
	consumerPage, lettersPage, lettersPage + "/1", lettersPage + "/1/body", lettersPage + "/confirm?scope=all&action=delete",
	retriesPage, retriesPage + "/1", retriesPage + "/1/body", retriesPage + "/confirm?scope=all&action=cancel",
}

// openWithLetters returns a shop with two letters, and for each action a form that would start it.
func openWithLetters(t *testing.T) (*shop, map[console.Action]submission) {
	t.Helper()
	s := open(t)
	s.bury(2, "s.private", "private error")
	counted := s.console(writable).get(lettersPage).follow("Replay all").form("Replay 2 dead letters", nil)
	forms := make(map[console.Action]submission)
	for target, actions := range map[string][]console.Action{
		lettersPage + "?scope=all":   {console.ActionReplay, console.ActionRepublish, console.ActionDelete},
		retriesPage + "?scope=all":   {console.ActionRunNow, console.ActionCancel},
		consumerPage + "/keys?key=k": {console.ActionPauseKey, console.ActionResumeKey, console.ActionCloseBreaker},
	} {
		for _, action := range actions {
			fields, err := url.ParseQuery(counted.fields.Encode())
			require.NoError(t, err)
			fields.Set("action", string(action))
			fields.Set("change", strings.Repeat(string(rune('A'+len(forms))), 26))
			forms[action] = submission{http.MethodPost, target, fields}
		}
	}
	return s, forms
}

func TestTheConsoleIsReadOnlyUnlessChangesAreSwitchedOn(t *testing.T) {
	t.Parallel()
	s, forms := openWithLetters(t)
	v := s.console(console.Config{Authorize: func(*http.Request, console.Access) bool { return true }})
	for action, form := range forms {
		p := v.submit(form)
		assert.Equal(t, http.StatusForbidden, p.status, action)
		assert.Contains(t, p.text(), "read-only, so nothing was changed")
	}
	for _, p := range v.crawl("/") {
		assert.Contains(t, p.text(), "Read-only")
		assert.NotContains(t, p.html, `method="post"`)
		assert.NotContains(t, p.html, `name="action"`)
		assert.NotContains(t, p.html, "action=delete")
	}
	assert.Len(t, s.dead(), 2)
	assert.Empty(t, v.logged())
}

func TestTheHookDecidesForEachAction(t *testing.T) {
	t.Parallel()
	s, forms := openWithLetters(t)
	v := s.console(console.Config{AllowChanges: true, Authorize: func(r *http.Request, a console.Access) bool {
		return a.Action == console.ActionView || a.Action == console.Action(r.Header.Get("May")) && a.Stream == "S"
	}})
	list := v.with("May", "replay").get(lettersPage)
	assert.NotContains(t, list.text(), "Delete")
	assert.NotContains(t, list.follow("Replay all").text(), "Republish")
	assert.Equal(t, http.StatusForbidden, list.v.get(lettersPage+"/confirm?scope=all&action=delete").status)

	for action, form := range forms {
		for right := range forms {
			w := v.with("May", string(right)).send(form.method, form.action, form.fields)
			if right != action {
				assert.Equal(t, http.StatusForbidden, w.Code, "%s with the right to %s", action, right)
			} else {
				assert.Equal(t, http.StatusSeeOther, w.Code, action)
			}
		}
	}
	var begun []console.Action
	for _, e := range v.logged() {
		if strings.HasSuffix(e.Msg, "begun") {
			begun = append(begun, console.Action(e.Action))
		}
	}
	assert.Len(t, begun, len(forms))
}

func TestStoppingAChangeTakesTheRightToStartIt(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(60, "s.a", "timeout")
	s.mend()
	s.work(worker.Limits{})
	v := s.console(console.Config{AllowChanges: true, Authorize: func(r *http.Request, a console.Access) bool {
		role := r.Header.Get("Role")
		return role == "operator" || a.Action == console.ActionView && (role == "reader" || a.Stream == "")
	}})
	running := v.with("Role", "operator").get(lettersPage).follow("Replay all").press("Replay 60 dead letters", slowly)
	stop := running.form("Stop", nil)

	reader := v.with("Role", "reader")
	assert.Nil(t, reader.glance(running.url).first("button", "Stop"))
	assert.Equal(t, http.StatusForbidden, reader.submit(stop).status)
	assert.Equal(t, http.StatusNotFound, v.submit(stop).status, "who may not see the stream does not see its changes")
	assert.Equal(t, http.StatusNotFound, v.glance(running.url).status)
	assert.Contains(t, v.get("/changes").text(), "Overview Changes Changes No changes yet")
	assert.Equal(t, http.StatusForbidden, running.v.with("Sec-Fetch-Site", "cross-site").submit(stop).status)
	assert.Equal(t, http.StatusNotFound, running.v.glance(stop.action).status, "a GET stops nothing")
	assert.Contains(t, reader.glance(running.url).text(), "Replay 60 dead letters running")
}

func TestAStreamThatMayNotBeSeenIsOnNoPage(t *testing.T) {
	t.Parallel()
	s, forms := openWithLetters(t)
	_, err := s.js.CreateConsumer(t.Context(), "S", jetstream.ConsumerConfig{Durable: "private", MaxDeliver: 3})
	require.NoError(t, err)
	openOn(t, s.js, "PUBLIC", "open", 1).bury(1, "public.a", "it failed")

	for status, cfg := range map[int]console.Config{
		http.StatusNotFound:  {Streams: []string{"PUBLIC"}},
		http.StatusForbidden: {Authorize: func(_ *http.Request, a console.Access) bool { return a.Stream != "S" || a.Action != console.ActionView }},
	} {
		cfg.AllowChanges = true
		v := s.console(cfg)
		pages := v.crawl("/")
		assert.Equal(t, []string{"open"}, pages[0].names("consumers"))
		assert.Contains(t, pages[0].byID("totals").text(), "Dead 1 ")
		for _, target := range readRoutes {
			p := v.get(target)
			pages = append(pages, p)
			assert.Equal(t, status, p.status, target)
		}
		for _, p := range pages {
			assert.NotContains(t, p.html, "private", p.url)
		}
		for action, form := range forms {
			assert.Equal(t, status, v.submit(form).status, action)
		}
	}
	assert.Len(t, s.dead(), 2)
}

func TestAVisitorWhomTheHookRefusesGetsNothingButTheAssets(t *testing.T) {
	t.Parallel()
	s, forms := openWithLetters(t)
	v := s.console(console.Config{AllowChanges: true, Authorize: func(*http.Request, console.Access) bool { return false }})
	for _, target := range append([]string{"/", "/changes", "/changes/X", "/nowhere"}, readRoutes...) {
		assert.Equal(t, http.StatusForbidden, v.get(target).status, target)
	}
	for action, form := range forms {
		assert.Equal(t, http.StatusForbidden, v.submit(form).status, action)
	}
	assert.Equal(t, http.StatusOK, v.send(http.MethodGet, "/assets/console.css", nil).Code)
}

func TestOnlyAPostFromTheConsoleItselfChangesAnything(t *testing.T) {
	t.Parallel()
	s, forms := openWithLetters(t)
	v := s.console(writable)
	for action, form := range forms {
		for _, elsewhere := range []*visitor{v.with("Sec-Fetch-Site", "cross-site"), v.with("Sec-Fetch-Site", "same-site"), v.with("Origin", "https://other.example")} {
			p := elsewhere.submit(form)
			assert.Equal(t, http.StatusForbidden, p.status, action)
			assert.Contains(t, p.text(), "came from another site")
		}
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodDelete} {
			v.send(method, form.action+"&"+form.fields.Encode(), form.fields)
		}
	}
	v.crawl("/")
	assert.Empty(t, v.logged())
	assert.Len(t, s.dead(), 2)

	v.with("Sec-Fetch-Site", "same-origin").submit(forms[console.ActionDelete]).settled()
	assert.Empty(t, s.dead())
}

func TestEveryAnswerHasAStrictPolicy(t *testing.T) {
	t.Parallel()
	s, _ := openWithLetters(t)
	v := s.console(console.Config{})
	for _, target := range append([]string{"/", "/changes", "/nowhere", "/assets/icon.svg", "/assets/none"}, readRoutes...) {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			h := v.send(method, target, nil).Header()
			assert.Regexp(t, `^default-src 'none'; (sandbox|.*frame-ancestors 'none')$`, h.Get("Content-Security-Policy"), target)
			assert.NotRegexp(t, `unsafe|\*|:`, h.Get("Content-Security-Policy"))
			assert.Equal(t, "nosniff", h.Get("X-Content-Type-Options"), target)
			assert.Equal(t, "no-store", h.Get("Cache-Control"), target)
		}
	}
}

func TestEveryAddressStaysUnderThePrefix(t *testing.T) {
	t.Parallel()
	s, _ := openWithLetters(t)
	for prefix, root := range map[string]string{"/": "/", "/admin/reprise": "/admin/reprise/", "/a b/{é}/": "/a%20b/%7B%C3%A9%7D/"} {
		v := s.console(console.Config{Prefix: prefix, AllowChanges: true})
		var assets []string
		for _, p := range v.crawl(root) {
			for _, e := range p.all("*") {
				address := e.attr["href"] + e.attr["src"] + e.attr["action"]
				assert.True(t, address == "" || address == "#main" || strings.HasPrefix(address, root), "%s on %s", address, p.url)
				if strings.Contains(address, "/assets/") && !slices.Contains(assets, address) {
					assets = append(assets, address)
				}
			}
		}
		var types []string
		for _, asset := range assets {
			w := v.send(http.MethodGet, asset, nil)
			types = append(types, w.Header().Get("Content-Type"))
			assert.Contains(t, w.Header().Get("Cache-Control"), "immutable")
		}
		assert.Equal(t, []string{"image/svg+xml", "text/css; charset=utf-8", "text/javascript; charset=utf-8"}, types)
		if root != "/" {
			assert.Equal(t, root, v.send(http.MethodGet, strings.TrimSuffix(root, "/"), nil).Header().Get("Location"))
			assert.Contains(t, v.send(http.MethodGet, "/", nil).Body.String(), "needs the whole path")
		}
	}
}

func TestNewRefusesABadConfig(t *testing.T) {
	t.Parallel()
	js := open(t).js
	for cause, cfg := range map[string]console.Config{
		`"admin"`: {Prefix: "admin"}, `"//host"`: {Prefix: "//host"}, `"/a/../b"`: {Prefix: "/a/../b"}, `"/a?b"`: {Prefix: "/a?b"},
		`"ORDERS.*"`: {Streams: []string{"ORDERS.*"}}, "Streams": {Streams: []string{""}},
	} {
		_, err := console.New(js, &cfg)
		assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)
		assert.ErrorContains(t, err, cause)
	}
	_, err := console.New(nil, nil)
	assert.ErrorIs(t, err, jetstream.ErrInvalidConfig)

	// The check for leaks shows that a console which is not closed ends with its connection.
	_, err = console.New(js, nil)
	assert.NoError(t, err)
}

func TestWhoMaySeeOneStreamAloneCanFollowAChangeToIt(t *testing.T) {
	t.Parallel()
	s, _ := openWithLetters(t)
	v := s.console(console.Config{AllowChanges: true, Authorize: func(_ *http.Request, a console.Access) bool {
		return a.Stream == "S" && a.Action != console.ActionReplay
	}})
	end := v.get(lettersPage).follow("Republish all").press("Republish 2 dead letters", nil).settled()
	assert.Contains(t, end.text(), "2 of 2 republished")
	assert.Equal(t, http.StatusSeeOther, v.send(http.MethodPost, end.url+"/stop", nil).Code)
	assert.Equal(t, http.StatusForbidden, v.get("/changes").status)
}
