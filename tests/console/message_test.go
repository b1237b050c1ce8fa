package console_test

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

var failed = deadletter.Failure{Err: errors.New("it failed")}

func TestAMessageShowsItsHeadersAndItsAttempts(t *testing.T) {
	t.Parallel()
	s := open(t)
	m := &msg.Msg{Subject: "s.a", Data: []byte("text")}
	m.Header.Add("Tag", "one")
	m.Header.Add("Tag", "two")
	at := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	s.buryMsg(m, deadletter.Failure{Err: errors.New("last\nof all"), Attempts: 4, FirstFailed: at.Add(-time.Hour), History: &[]deadletter.Attempt{
		{N: 3, Failed: at, HandlerTime: 20 * time.Millisecond, Error: "third", Worker: "web-1"},
		{N: 4, Failed: at.Add(92 * time.Second), HandlerTime: 2 * time.Second, Error: "last\nof all", Worker: "web-2"},
	}})

	p := s.console(console.Config{}).get(lettersPage + "/1")
	assert.Contains(t, p.text(), "Dead letter 1 Subject s.a Sequence in the stream 1 Attempts 4 Last error last of all")
	assert.Equal(t, "Headers Tag one Tag two", p.byID("headers").text())
	steps := p.byID("attempts").texts("li")
	require.Len(t, steps, 5)
	assert.Equal(t, []string{
		"2 earlier attempts from 2020-01-02 02:04:05 UTC",
		"Attempt 3 failed in 20 ms 2020-01-02 03:04:05 UTC · web-1 third",
		"Attempt 4 failed in 2 s 2020-01-02 03:05:37 UTC · waited 1 min 30 s · web-2 last of all",
	}, steps[1:4])
	assert.Regexp(t, "^Published .*Given up ", steps[0]+steps[4])
}

func TestABodyIsShownByItsKindAndDownloadedWhole(t *testing.T) {
	t.Parallel()
	s := open(t)
	for _, row := range []struct{ data, kind, start string }{
		{`{"id":12345678901234567890,"a":[1]}`, "JSON", "{\n  \"id\": 12345678901234567890,\n  \"a\": [\n    1\n  ]\n}"},
		{"<html><script>alert(1)</script>\n", "text", "<html><script>alert(1)</script>\n"},
		{"\x00\x01\xffA", "binary", "00000000  00 01 ff 41"},
		{strings.Repeat("é", 524_000), "text", "ééé"},
		{strings.Repeat("\x00", 900_000), "binary", "00000000  00 00"},
	} {
		s.buryMsg(&msg.Msg{Subject: "s.a", Data: []byte(row.data)}, failed)
		v := s.console(console.Config{})
		p := v.get(lettersPage).follow("s.a")
		body := p.byID("body")
		assert.Contains(t, body.text(), "Body "+row.kind+", ")
		assert.True(t, strings.HasPrefix(body.all("pre")[0].raw(), "\n"+row.start), "%.80q", body.all("pre")[0].raw())
		assert.Equal(t, len(row.data) > 1000, strings.Contains(body.text(), "only its start"))
		assert.Less(t, len(p.html), 100_000)

		download := v.send(http.MethodGet, p.link("Download"), nil)
		assert.True(t, bytes.Equal([]byte(row.data), download.Body.Bytes()))
		assert.Equal(t, "application/octet-stream", download.Header().Get("Content-Type"))
		assert.Equal(t, "nosniff", download.Header().Get("X-Content-Type-Options"))
		assert.Contains(t, download.Header().Get("Content-Security-Policy"), "sandbox")
		assert.Regexp(t, `^attachment; filename="message-\d\.bin"$`, download.Header().Get("Content-Disposition"))
	}
}

func TestBodiesAndHeadersCanBeHidden(t *testing.T) {
	t.Parallel()
	s := open(t)
	m := &msg.Msg{Subject: "s.a", Data: []byte("secret-body")}
	m.Header.Set("Secret-Name", "secret-value")
	s.buryMsg(m, failed)
	for _, cfg := range []console.Config{{HideBodies: true}, {HideHeaders: true}, {HideBodies: true, HideHeaders: true}} {
		cfg.AllowChanges = true
		v := s.console(cfg)
		var all strings.Builder
		for _, p := range v.crawl("/") {
			all.WriteString(p.html)
		}
		download := v.send(http.MethodGet, lettersPage+"/1/body", nil)
		assert.Equal(t, cfg.HideBodies, download.Code == http.StatusForbidden)
		assert.Equal(t, cfg.HideBodies, !strings.Contains(all.String()+download.Body.String(), "secret-body"))
		assert.Equal(t, cfg.HideHeaders, !strings.Contains(all.String(), "Secret-Name"))
		assert.Equal(t, cfg.HideHeaders, !strings.Contains(all.String(), "secret-value"))
	}
}

// crawl returns every page that links lead to from one.
func (v *visitor) crawl(start string) (pages []*page) {
	v.t.Helper()
	for targets := []string{start}; len(pages) < len(targets); {
		p := v.get(targets[len(pages)])
		require.Equal(v.t, http.StatusOK, p.status, "%s\n%s", p.url, p.text())
		pages = append(pages, p)
		for _, a := range p.all("a") {
			target, _, _ := strings.Cut(a.attr["href"], "#")
			// The links of the chart change with the clock.
			if target != "" && !strings.HasSuffix(target, "/body") && !strings.Contains(target, "from=") && !strings.Contains(target, "until=") && !slices.Contains(targets, target) {
				targets = append(targets, target)
			}
		}
	}
	return pages
}

func TestStoredTextStaysTextOnEveryPage(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.0")
	const (
		name     = `<blink'"&amp;%41?#é`
		markup   = `"'><blink/onclick=x>{{0}}&amp;%41?#`
		controls = "\x1b[2J\u202e\xff"
	)
	s := openOn(t, connect(t, natstest.Start(t, nil).URL()), "S"+name, "C"+name, 1)
	prefix := strings.ToLower("S"+name) + "." + markup
	m := &msg.Msg{Subject: prefix, Data: []byte("</pre>" + markup + "\u202e")}
	m.Header.Set("<blink>", markup+controls)
	s.buryMsg(m, deadletter.Failure{
		Err: errors.New("</script>" + markup + controls + "\x00\r\n"), History: &[]deadletter.Attempt{{N: 1, Error: markup + controls, Worker: markup + controls}},
	})
	s.work(worker.Limits{})
	s.park(1, prefix, markup+controls, time.Hour)

	v := s.console(console.Config{AllowChanges: true, User: func(*http.Request) string { return markup + controls }})
	v.get("/").follow("C"+name).press("Pause", url.Values{"key": {markup}}).settled()
	seen := make(map[string]bool)
	for _, p := range v.crawl("/") {
		seen[p.byID("main").attr["data-view"]] = true
		assert.Empty(t, p.all("blink"), p.url)
		assert.Len(t, p.all("script"), 1, p.url)
		assert.False(t, strings.ContainsAny(p.text(), "\x00\x1b\u202e"), p.url)
		for _, e := range p.all("*") {
			assert.NotContains(t, e.attr, "onclick", p.url)
			assert.NotContains(t, e.attr, "style", "the policy would block it on %s", p.url)
		}
	}
	assert.Len(t, seen, 7, "every kind of page but a refusal")

	letters := v.get("/").follow("S" + name)
	assert.Contains(t, letters.follow(prefix).text(), "</script>"+markup+`\x1b[2J\u202e`)
	v.get(letters.linkIn(letters.byID("causes"), "Delete")).press("Delete 1 dead letter", nil).settled()
	assert.Empty(t, s.dead(), "the cause comes back from its link as it was")
	assert.Contains(t, v.get("/").follow("C"+name).press("Resume", nil).settled().text(), "The key "+markup+" was resumed")
}
