package cli_test

import (
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/msg"
)

var (
	consoleURL  = regexp.MustCompile(`^The console is at (http://127\.0\.0\.1:\d+)/\n`)
	hiddenField = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)
)

// site is a command that serves the console.
type site struct {
	t   *testing.T
	url string
	// host and password, if set, go with each request.
	host, password string
	interrupt      func()
	// wait returns once the command has ended.
	wait func() result
}

// host starts a command on a free port, and returns once it has printed its URL.
func (o *operator) host(args ...string) *site {
	o.t.Helper()
	listening, ended := make(chan *site, 1), make(chan result, 1)
	o.onOutput = func(text string, interrupt func()) {
		if match := consoleURL.FindStringSubmatch(text); match != nil {
			listening <- &site{t: o.t, url: match[1], interrupt: interrupt, wait: sync.OnceValue(func() result { return <-ended })}
		}
	}
	go func() { ended <- o.run(append(args, "--listen", "127.0.0.1:0")...) }()
	select {
	case s := <-listening:
		o.t.Cleanup(func() { s.stop() })
		return s
	case r := <-ended:
		require.FailNow(o.t, "the command has ended", "%d: %s", r.code, r.err)
		return nil
	}
}

func (s *site) stop() result {
	s.interrupt()
	return s.wait()
}

func (s *site) send(method, path string, form url.Values) (status int, body string) {
	s.t.Helper()
	r := must(http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(form.Encode())))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if r.Close, r.Host = true, s.host; s.password != "" {
		r.SetBasicAuth("on-call", s.password)
	}
	response, err := http.DefaultClient.Do(r)
	require.NoError(s.t, err)
	defer response.Body.Close()
	return response.StatusCode, html.UnescapeString(string(must(io.ReadAll(response.Body))))
}

func (s *site) status(path string) int {
	status, _ := s.send(http.MethodGet, path, nil)
	return status
}

// await reloads a page until it has some texts.
func (s *site) await(path string, texts ...string) string {
	s.t.Helper()
	for deadline := time.Now().Add(patience / 2); ; time.Sleep(50 * time.Millisecond) {
		_, page := s.send(http.MethodGet, path, nil)
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page, text) }) {
			return page
		}
		require.True(s.t, time.Now().Before(deadline), "%s lacks one of %q:\n%s", path, texts, page)
	}
}

func shopWithALetter(t *testing.T) *shop {
	t.Helper()
	s := newShop(t, jetstream.StreamConfig{})
	m := msg.Msg{Subject: "orders.new", Data: []byte("the-body")}
	m.Header.Set("Tag", "the-header")
	s.bury(s.consumer(jetstream.ConsumerConfig{Durable: "billing"}), m, "card declined")
	return s
}

func TestTheConsoleIsReadOnlyForLoopbackUntilInterrupted(t *testing.T) {
	t.Parallel()
	site := shopWithALetter(t).host("console")
	site.await("/streams/ORDERS/letters/1", "Read-only", "the-body", "the-header")
	assert.Equal(t, http.StatusForbidden, site.status("/streams/ORDERS/letters/confirm?action=delete&scope=all"))
	site.host = "other.example"
	assert.Equal(t, http.StatusForbidden, site.status("/"))

	end := site.stop()
	assert.Zero(t, end.code)
	assert.Contains(t, end.err, "--allow-changes switches changes on")
}

func TestTheConsoleTakesItsLimitsAndAPasswordAndLogsChanges(t *testing.T) {
	t.Parallel()
	s := shopWithALetter(t)
	must(s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "OTHER"}))
	s.vars["REPRISE_CONSOLE_PASSWORD"] = "from the environment"
	site := s.host("console", "--allow-changes", "--stream", "ORDERS", "--hide-bodies", "--hide-headers",
		"--console-password-file", s.file("password.txt", "\ufeffopen sesame\r\n"))
	for _, site.password = range []string{"", "from the environment"} {
		assert.Equal(t, http.StatusUnauthorized, site.status("/"))
	}
	site.password, site.host = "open sesame", "console.example"
	site.await("/streams/ORDERS/letters/1", "hides bodies", "hides headers")
	assert.Equal(t, http.StatusNotFound, site.status("/streams/OTHER/letters"))

	form := make(url.Values)
	for _, field := range hiddenField.FindAllStringSubmatch(site.await("/streams/ORDERS/letters/confirm?action=delete&scope=all", "Delete 1 dead letter?"), -1) {
		form.Set(field[1], field[2])
	}
	site.send(http.MethodPost, "/streams/ORDERS/letters?scope=all", form)
	site.await("/changes/"+form.Get("change"), "<b>1</b> of 1 deleted")
	assert.Zero(t, must(s.queue().Count(t.Context(), nil)))
	end := site.stop()
	assert.Regexp(t, `a change has begun.* action=delete stream=ORDERS .* user=on-call`, end.err)
	assert.NotContains(t, end.out+end.err, "sesame")
}

func TestTheConsoleRefusesWhatIsUnsafeOrMistyped(t *testing.T) {
	t.Parallel()
	o := offline(t)
	o.vars["HOME"] = t.TempDir()
	for cause, args := range map[string][]string{
		"needs a password: give it with --console-password-file or REPRISE_CONSOLE_PASSWORD": {"console", "--listen", ":8383", "--password", "for-nats"},
		"want a host and a port":  {"console", "--listen", "8383"},
		"gives an empty password": {"console", "--console-password-file", o.file("empty", "\n")},
		"more than one line":      {"console", "--console-password-file", o.file("two", "user\npassword\n")},
		"a name is empty":         {"console", "--stream", ""},
		"the demo's own server":   {"demo", "--console", "--server", "none://"},
		"need --console":          {"demo", "--listen", "127.0.0.1:0"},
	} {
		assert.Contains(t, o.fails(2, args...), cause)
	}
	assert.Contains(t, o.fails(1, "console", "--console-password-file", "missing.txt"), "path of a file that holds the password")

	s := newShop(t, jetstream.StreamConfig{})
	assert.Contains(t, s.fails(1, "console", "--listen", "127.0.0.1:0", "--stream", "ORDERS,orders"), `"orders": stream not found`)
	assert.Contains(t, s.fails(1, "console", "--listen", s.server.Addr()), "Choose another address with --listen.")
	assert.Contains(t, s.fails(1, "console", "--listen", "127.0.0.1:0", "--js-domain", "none"), "JetStream is not enabled")
}

func TestTheConsoleOutlastsARestartButNotItsCredentials(t *testing.T) {
	t.Parallel()
	o := newOperator(t, `authorization { token: first }`)
	site := o.host("console", "--token", "first")
	o.server.Stop()
	site.await("/", "NATS is unreachable")
	require.NoError(t, o.server.Restart(t.Context()))
	site.await("/", `<div id="notice" role="status" data-live></div>`)

	require.NoError(t, o.server.Reload(t.Context(), `authorization { token: second }`))
	end := site.wait()
	assert.Equal(t, 1, end.code)
	assert.Contains(t, end.err, "the connection to NATS has closed")
	assert.Contains(t, end.err, "Check the credentials")
}

func TestTheDemoServesTheConsoleOverVariedTraffic(t *testing.T) {
	t.Parallel()
	site := offline(t).host("demo", "--console")
	site.await("/", "billing", "shipping", "deliver", "send", "max-deliver")
	site.await("/streams/ORDERS/letters", "card declined: insufficient funds", "Replay all")
	site.await("/streams/WEBHOOKS/consumers/deliver", "Close breaker records")
	site.await("/streams/MAIL/consumers/send/retries?state=delayed", ".reminder")
	end := site.stop()
	assert.Zero(t, end.code, end.err)
}
