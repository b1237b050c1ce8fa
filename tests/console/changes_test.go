package console_test

import (
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream/deadletter"
	"github.com/reprise-go/reprise/jetstream/worker"
)

var slowly = url.Values{"rate": {"1"}}

func TestAChangeSparesWhatArrivesAfterItsCount(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(3, "s.early", "timeout")
	question := s.console(writable).get(lettersPage).follow("Delete all")
	s.bury(2, "s.late", "timeout")
	require.NoError(t, s.letters.Delete(t.Context(), 1))

	end := question.press("Delete 3 dead letters", nil).settled()
	assert.Regexp(t, `2 of 3 deleted .* The other 1 had left the queue\.`, end.text())
	assert.Equal(t, numbered("s.late", 1, 2), s.dead())
}

func TestAChangeSparesAQueueThatWasMadeAnewAndRepeatsItsIDs(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.old", "timeout")
	question := s.console(writable).get(lettersPage).follow("Delete all")
	require.NoError(t, s.js.DeleteStream(t.Context(), s.letters.Name()))
	var err error
	s.letters, err = deadletter.Open(t.Context(), s.js, "S", nil)
	require.NoError(t, err)
	s.bury(2, "s.new", "timeout")

	assert.Contains(t, question.press("Delete 2 dead letters", nil).settled().text(), "The queue has been deleted since")
	assert.Len(t, s.dead(), 2)
}

func TestAReplayKeepsItsRateShowsProgressStopsAndGoesOn(t *testing.T) {
	t.Parallel()
	const letters = 100
	s := open(t)
	s.bury(letters, "s.a", "timeout")
	s.mend()
	s.work(worker.Limits{})
	v := s.console(console.Config{AllowChanges: true, User: func(r *http.Request) string { return r.Header.Get("User") }})

	began := time.Now()
	running := v.with("User", "starter").get(lettersPage).follow("Replay all").press("Replay 100 dead letters", slowly)
	running = v.with("User", "stopper").await(running.url, func(p *page) bool { return p.all("progress")[0].attr["value"] != "0" })
	assert.True(t, running.reloads())
	assert.Contains(t, v.glance("/").byID("sections").text(), "Changes 1 running")
	assert.Regexp(t, `^Replay 100 dead letters S running \d+ .* starter$`, v.get("/changes").texts("tr")[1])

	stopped := running.press("Stop", nil).settled()
	done := letters - len(s.dead())
	assert.LessOrEqual(t, float64(done), 1+time.Since(began).Seconds(), "the rate")
	assert.Contains(t, stopped.text(), "Replay 100 dead letters stopped")
	assert.Equal(t, []logEntry{
		{Msg: "console: a change has begun", User: "starter", Action: "replay", Stream: "S", Counted: letters},
		{Msg: "console: a change is asked to stop", User: "stopper", Action: "replay", Stream: "S", Counted: letters},
		{Msg: "console: a change has ended", User: "starter", Action: "replay", Stream: "S", Counted: letters, Done: done, Stopped: true},
	}, v.logged())

	rest := stopped.follow("Go on with the rest")
	assert.Contains(t, rest.text(), "up to ID 100")
	rest.press(rest.byID("agree").text(), url.Values{"rate": {"10000"}}).settled()
	assert.ElementsMatch(t, numbered("s.a", 1, letters), s.awaitHandled(letters))
	assert.Empty(t, s.dead())
}

func TestAFormThatIsSentTwiceStartsOneChange(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "timeout")
	v := s.console(writable)
	question := v.get(lettersPage).follow("Delete all")

	first, second := question.press("Delete 2 dead letters", nil).settled(), question.press("Delete 2 dead letters", nil)
	assert.Equal(t, first.url, second.url)
	assert.Len(t, v.get("/changes").names("changes"), 1)
	assert.Len(t, v.logged(), 2)
}

func TestOneProcessCarriesOutWhatAnotherHasCounted(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "timeout")
	form := s.console(writable).get(lettersPage).follow("Delete all").form("Delete 2 dead letters", nil)
	assert.Contains(t, s.console(writable).submit(form).settled().text(), "2 of 2 deleted")
}

func TestAChangeThatWasNotCountedOrSaysTooLittleIsRefused(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "timeout")
	v := s.console(writable)
	list := v.get(lettersPage)
	good := list.follow("Replay all").form("Replay 2 dead letters", nil)
	for _, row := range []struct{ query, field, value, cause string }{
		{"scope=all", "count", "", "must come from the page that counts"},
		{"scope=all", "last", "", "must come from the page that counts"},
		{"scope=all", "created", "", "must come from the page that counts"},
		{"scope=all", "change", "../x", "must come from the page that counts"},
		{"scope=all", "rate", "", "The rate must be from 1"},
		{"scope=all", "rate", "-1", "whole number"},
		{"scope=all", "rate", "1000001", "The rate must be from 1"},
		{"scope=all", "action", "cancel", `The action "cancel" is none of`},
		{"scope=all", "padding", strings.Repeat("x", 100_000), "too large"},
		{"", "", "", "does not say which messages"},
		{"scope=all&id=1", "", "", "does not say which messages"},
		{"scope=ticked", "", "", "Nothing is selected"},
		{"scope=ticked&id=0", "", "", "is not an ID"},
		{"scope=ticked" + strings.Repeat("&id=1", 51), "", "", "At most 50"},
	} {
		bad := submission{http.MethodPost, lettersPage + "?" + row.query, maps.Clone(good.fields)}
		bad.fields.Set(row.field, row.value)
		p := v.submit(bad)
		assert.Equal(t, http.StatusBadRequest, p.status, row.cause)
		assert.Contains(t, p.text(), row.cause)
	}
	assert.Contains(t, list.press("Delete", nil).text(), "Nothing is selected")
	assert.Empty(t, v.logged())
}

func TestCloseStopsAChangeAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(60, "s.a", "timeout")
	s.mend()
	s.work(worker.Limits{})
	v := s.console(writable)
	v.get(lettersPage).follow("Replay all").press("Replay 60 dead letters", slowly)
	s.awaitHandled(1)

	v.close()
	end := v.logged()[1]
	assert.True(t, end.Stopped)
	left := s.dead()
	assert.NotEmpty(t, left)
	assert.ElementsMatch(t, numbered("s.a", 1, 60), append(s.awaitHandled(end.Done), left...))
	assert.Contains(t, v.glance("/").text(), "connection to NATS is closed")
}

func TestAChangeThatIsStoppedStillTellsOfItsFaults(t *testing.T) {
	t.Parallel()
	s := open(t)
	withoutWorker := &shop{t: t, js: s.js, letters: s.letters}
	var err error
	withoutWorker.consumer, err = worker.CreateConsumer(t.Context(), s.js, "S", "D")
	require.NoError(t, err)
	withoutWorker.bury(1, "s.a", "timeout")
	s.bury(59, "s.b", "timeout")
	s.mend()
	s.work(worker.Limits{})

	running := s.console(writable).get(lettersPage).follow("Replay all").press("Replay 60 dead letters", url.Values{"rate": {"2"}})
	running = running.v.await(running.url, func(p *page) bool { return p.all("progress")[0].attr["value"] != "0" })
	stopped := running.press("Stop", nil).settled()
	assert.Regexp(t, `stopped .*retry stream.* Go on with the rest`, stopped.text())
	assert.NotContains(t, stopped.text(), "canceled")
}
