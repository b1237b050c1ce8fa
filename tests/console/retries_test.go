package console_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/ack"
	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// openWorking is open with a worker that parks.
func openWorking(t *testing.T, limits worker.Limits) *shop {
	t.Helper()
	natstest.SkipBelow(t, "2.12.0")
	s := open(t)
	s.work(limits)
	return s
}

func TestRetriesAreChartedFilteredAndPaged(t *testing.T) {
	t.Parallel()
	s := openWorking(t, worker.Limits{})
	s.park(60, "s.soon", "timeout", 40*time.Minute)
	s.park(2, "s.late", "refused", 48*time.Hour)
	v := s.console(console.Config{})

	summary := v.await(consumerPage, func(p *page) bool { return !p.reloads() && len(p.byID("backlog").all("polyline")) == 4 })
	assert.Regexp(t, `Undelivered 0 .* In flight 0 .* Waiting 62 .* Dead 0 `, summary.byID("backlog").text())
	assert.Equal(t, []string{
		"0 now due now", "0 1 min due within a minute", "0 5 min due in 1 to 5 minutes", "0 15 min due in 5 to 15 minutes",
		"60 1 h due in 15 to 60 minutes", "0 6 h due in 1 to 6 hours", "0 24 h due in 6 to 24 hours", "2 later due in more than a day",
	}, summary.byID("due").texts("li"))
	assert.ElementsMatch(t, numbered("s.late", 1, 2), summary.follow("2 later due in more than a day").names("rows"))

	first := summary.follow("Waiting retries")
	second := first.follow("Next")
	assert.Contains(t, first.byID("matching").text(), "62 retries")
	assert.Equal(t, s.waiting(), append(first.names("rows"), second.names("rows")...))
	assert.Equal(t, first.names("rows"), second.follow("Previous").names("rows"))
	assert.Regexp(t, `key soon timeout for order \d+ parked 1 in 3\d min$`, first.byID("rows").texts("tr")[1])
	for field, value := range map[string]string{"key": "late", "error": "refused", "subject": "s.late.>"} {
		assert.ElementsMatch(t, numbered("s.late", 1, 2), first.press("Filter", url.Values{field: {value}}).names("rows"), field)
	}
	assert.Empty(t, first.press("Filter", url.Values{"state": {"snoozed"}}).names("rows"))

	one := second.follow("s.late.2")
	assert.Regexp(t, `parked Subject s\.late\.2 Key late .* refused for order 2 .* Attempt 1 failed .* Due in 1 d 23 h`, one.text())
	assert.Equal(t, "48h0m0s", v.send(http.MethodGet, one.link("Download"), nil).Body.String())
}

func TestRetriesAreRunOrCancelledByOneSelectionOrFilter(t *testing.T) {
	t.Parallel()
	for name, choose := range map[string]func(p *page, verb string) (question *page, chosen []string){
		"one": func(p *page, verb string) (*page, []string) {
			return p.follow("s.b.2").follow(verb), []string{"s.b.2"}
		},
		"selection": func(p *page, verb string) (*page, []string) {
			return p.press(verb, p.ticks("s.a.1", "s.b.2")), []string{"s.a.1", "s.b.2"}
		},
		"filter": func(p *page, verb string) (*page, []string) {
			link := map[string]string{"Run now": "Run all that match now", "Cancel": "Cancel all that match"}[verb]
			return p.press("Filter", url.Values{"key": {"a"}}).follow(link), numbered("s.a", 1, 3)
		},
	} {
		for _, verb := range []string{"Run now", "Cancel"} {
			t.Run(verb+" "+name, func(t *testing.T) {
				t.Parallel()
				s := openWorking(t, worker.Limits{})
				s.park(3, "s.a", "timeout", time.Hour)
				s.park(2, "s.b", "timeout", time.Hour)
				question, chosen := choose(s.console(writable).get(retriesPage), verb)
				s.park(1, "s.a.after", "timeout", time.Hour)
				left := slices.DeleteFunc(s.waiting(), func(subject string) bool { return slices.Contains(chosen, subject) })
				s.mend()

				deed := question.byID("agree").text()
				assert.Contains(t, question.press(deed, nil).settled().byID("progress").text(), deed+" done")
				testkit.Await(t, "only the others to wait", func() bool { return slices.Equal(left, s.waiting()) })
				if verb == "Cancel" {
					chosen = nil
				}
				assert.ElementsMatch(t, chosen, s.awaitHandled(len(chosen)))
			})
		}
	}
}

func TestAKeyIsPausedAndResumed(t *testing.T) {
	t.Parallel()
	s := openWorking(t, worker.Limits{})
	s.mend()
	v := s.console(writable)

	paused := v.get(consumerPage).press("Pause", url.Values{"key": {" a "}}).settled()
	assert.Contains(t, paused.text(), "The key a was paused")
	testkit.Await(t, "the worker to hold a message of the key", func() bool {
		s.publish(&msg.Msg{Subject: "s.a.held"})
		return len(s.waiting()) > 0
	})
	held := v.await(consumerPage, func(p *page) bool { return slices.Equal(p.names("held"), []string{"a"}) })
	assert.Regexp(t, `^a paused \d+ .* Resume$`, held.byID("held").texts("tr")[1])
	assert.Contains(t, held.follow("a").names("rows"), "s.a.held")

	assert.Contains(t, held.press("Resume", nil).settled().text(), "The key a was resumed")
	testkit.Await(t, "the retries to run", func() bool { return len(s.waiting()) == 0 })
	assert.Contains(t, held.press("Resume", nil).settled().text(), "Resuming a has failed: the key was not paused.")
	assert.Equal(t, logEntry{Msg: "console: a change has begun", Action: "pause-key", Stream: "S", Consumer: "C", Key: "a"}, v.logged()[0])
	assert.Contains(t, v.get("/changes").follow("Pause the key “a”").text(), "Pause the key “a” done")
	assert.Contains(t, paused.v.submit(submission{http.MethodPost, consumerPage + "/keys", url.Values{"action": {"pause-key"}}}).text(), "The key is missing")
}

func TestABreakerIsShownAndClosed(t *testing.T) {
	t.Parallel()
	s := openWorking(t, worker.Limits{Breaker: &worker.Breaker{Failures: 1, Cooldown: ack.Schedule{time.Hour}}})
	s.park(1, "s.a", "refused", time.Hour)
	s.mend()
	s.publish(&msg.Msg{Subject: "s.a.behind"})

	held := s.console(writable).awaitText(consumerPage, "breaker 1")
	require.Regexp(t, `^a refused for order 1 breaker 1 .* in 59 min Close breaker Pause$`, held.byID("held").texts("tr")[1])
	assert.Empty(t, s.awaitHandled(0))
	assert.Contains(t, held.press("Close breaker", nil).settled().text(), "The breaker of a was closed")
	assert.Equal(t, []string{"s.a.behind"}, s.awaitHandled(1))
}

func TestACancelByStateSparesARetryThatComesIntoThatStateLater(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.0")
	const setAside = retriesPage + "?state=set-aside"
	s := open(t)
	stop := s.work(worker.Limits{Ordered: true})
	s.park(2, "s.a", "timeout", time.Hour)
	s.park(1, "s.soon", "timeout", 3*time.Second)
	stop()
	v := s.console(writable)
	question := v.get(setAside).follow("Cancel all that match")
	v.awaitText(setAside, "2 retries")

	// On a slow machine, the third was due before the count.
	deed := question.byID("agree").text()
	want := map[string][]string{"Cancel 1 retry": {"s.a.1", "s.soon.1"}, "Cancel 2 retries": {"s.a.1"}}[deed]
	question.press(deed, nil).settled()
	assert.ElementsMatch(t, want, s.waiting())
}

func TestACancelThatIsTooLateSaysSoAndOffersNoRest(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.buryMsg(&msg.Msg{Subject: "s.a", Data: []byte("hang")}, failed)
	s.work(worker.Limits{})
	_, err := s.letters.Replay(t.Context(), nil, nil)
	require.NoError(t, err)
	testkit.Await(t, "the worker to have the message", func() bool {
		due, err := s.js.Consumer(t.Context(), worker.RetryStreamName("S", "C"), "due")
		return err == nil && due.CachedInfo().NumAckPending == 1
	})

	end := s.console(writable).get(retriesPage).follow("Cancel all").press("Cancel 1 retry", nil).settled()
	assert.Regexp(t, `incomplete 0 of 1 cancelled .*too late to cancel may run`, end.text())
	assert.NotRegexp(t, "still in the queue|Go on", end.text())
}

func TestAProcessSaysThatItDoesNotKnowHowAnotherHasChangedAKey(t *testing.T) {
	t.Parallel()
	s := open(t)
	failure := s.console(writable).get(consumerPage).press("Pause", url.Values{"key": {"a"}}).settled()
	assert.Contains(t, failure.text(), "Pausing a has failed")
	assert.Contains(t, s.console(writable).get(failure.url).text(), "Another process has made the change")
}
