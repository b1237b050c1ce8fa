package console_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
)

func TestLettersAreGroupedByCauseAndPagedNewestFirst(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(110, "s.a", "HTTP 503")
	s.bury(3, "s.b", "HTTP 404")

	first := s.console(console.Config{}).get(lettersPage)
	causes := first.byID("causes").texts("li")
	require.Len(t, causes, 2)
	assert.Regexp(t, `^110 HTTP 503 for order \* C · first`, causes[0])
	assert.Regexp(t, `^3 HTTP 404 for order \* C · first`, causes[1])
	assert.Contains(t, first.byID("matching").text(), "113 dead letters")
	assert.Contains(t, first.follow("sample").text(), "HTTP 503 for order 110")

	second := first.follow("Next")
	last := second.follow("Next")
	assert.Equal(t, append(numbered("s.b", 3, 1), numbered("s.a", 110, 64)...), first.names("rows"))
	assert.Equal(t, numbered("s.a", 63, 14), second.names("rows"))
	assert.Equal(t, numbered("s.a", 13, 1), last.names("rows"))
	assert.Nil(t, first.first("a", "Previous"))
	assert.Nil(t, last.first("a", "Next"))
	assert.Equal(t, second.names("rows"), last.follow("Previous").names("rows"))
	assert.Equal(t, first.names("rows"), last.follow("First").names("rows"))

	ofCause := first.follow("HTTP 503 for order *")
	assert.Equal(t, numbered("s.a", 60, 11), ofCause.follow("Next").names("rows"), "paging keeps the filter")
	assert.Equal(t, []string{"s.a.7"}, ofCause.press("Filter", url.Values{"subject": {"*.*.7"}}).names("rows"))
	assert.Equal(t, []string{"s.a.2"}, ofCause.press("Filter", url.Values{"subject": {"*.*.2"}}).names("rows"), "the form keeps the cause")
}

func TestEachFilterOfLettersSelects(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "timeout")
	other := &shop{t: t, js: s.js, letters: s.letters}
	var err error
	other.consumer, err = worker.CreateConsumer(t.Context(), s.js, "S", "D", "s.b.>")
	require.NoError(t, err)
	other.bury(2, "s.b", "refused")
	third, err := s.letters.Get(t.Context(), 3)
	require.NoError(t, err)
	between := third.Stored.In(time.FixedZone("", 7200)).Format(time.RFC3339Nano)

	p := s.console(console.Config{}).get(lettersPage)
	for _, row := range []struct {
		field, value string
		want         []string
	}{
		{"consumer", "D", numbered("s.b", 2, 1)},
		{"subject", " s.*.1 ", []string{"s.b.1", "s.a.1"}},
		{"error", "timeout", numbered("s.a", 2, 1)},
		{"seq", "2", []string{"s.a.2"}},
		{"from", between, numbered("s.b", 2, 1)},
		{"until", between, numbered("s.a", 2, 1)},
		{"until", "2001-01-01T09:30", nil},
		{"from", "9000-01-01", nil},
		{"until", "9000-01-01", []string{"s.b.2", "s.b.1", "s.a.2", "s.a.1"}},
	} {
		found := p.press("Filter", url.Values{row.field: {row.value}})
		assert.Equal(t, row.want, found.names("rows"), row.field)
		assert.Equal(t, row.want, found.press("Filter", nil).names("rows"), "the form keeps %s", row.field)
		chip := slices.IndexFunc(found.all("a"), func(a *element) bool { return strings.HasPrefix(a.text(), "Remove:") })
		assert.Equal(t, lettersPage, found.all("a")[chip].attr["href"])
	}
}

func TestAFilterThatCannotBeUsedSaysWhyAndSelectsNothing(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(1, "s.a", "it failed")
	v := s.console(writable)
	for query, cause := range map[string]string{
		"subject=a..b":                       "a..b",
		"consumer=a+b":                       "a b",
		"seq=x":                              `"seq" is "x"`,
		"from=yesterday":                     "must be a time such as",
		"from=2030-01-02&until=2030-01-01":   "ends before it begins",
		"key=k":                              "no key or state",
		"error=a&error=b":                    "more than once",
		"error=" + strings.Repeat("x", 5000): "longer than 4096 bytes",
		"error=%zz":                          "cannot be read",
		"error=a;b":                          "cannot be read",
	} {
		for _, target := range []string{lettersPage + "?", lettersPage + "/confirm?action=delete&scope=all&"} {
			p := v.get(target + query)
			assert.Equal(t, http.StatusBadRequest, p.status, query)
			assert.Contains(t, p.text(), cause)
			assert.NotContains(t, p.text(), "s.a.1")
		}
	}
	assert.Contains(t, v.get(retriesPage+"?state=late").text(), `The state "late" is none of`)
}

func TestLettersAreReplayedOrDeletedByOneSelectionCauseOrFilter(t *testing.T) {
	t.Parallel()
	for name, choose := range map[string]func(p *page, verb string) (question *page, chosen []string){
		"one": func(p *page, verb string) (*page, []string) {
			return p.follow("s.b.2").follow(verb), []string{"s.b.2"}
		},
		"selection": func(p *page, verb string) (*page, []string) {
			return p.press(verb, p.ticks("s.a.1", "s.b.3")), []string{"s.a.1", "s.b.3"}
		},
		"cause": func(p *page, verb string) (*page, []string) {
			return p.v.get(p.linkIn(p.byID("causes").all("li")[1], verb)), numbered("s.b", 1, 3)
		},
		"filter": func(p *page, verb string) (*page, []string) {
			return p.press("Filter", url.Values{"subject": {"s.*.1"}}).follow(verb + " all that match"), []string{"s.a.1", "s.b.1"}
		},
		"all": func(p *page, verb string) (*page, []string) {
			return p.follow(verb + " all"), append(numbered("s.a", 1, 4), numbered("s.b", 1, 3)...)
		},
	} {
		for _, verb := range []string{"Replay", "Delete"} {
			t.Run(verb+" "+name, func(t *testing.T) {
				t.Parallel()
				s := open(t)
				s.bury(4, "s.a", "timeout")
				s.bury(3, "s.b", "refused")
				s.mend()
				s.work(worker.Limits{})
				before := s.dead()

				question, chosen := choose(s.console(writable).get(lettersPage), verb)
				assert.Equal(t, before, s.dead(), "asking changes nothing")
				deed := question.byID("agree").text()
				assert.Regexp(t, "^"+verb+" "+string(rune('0'+len(chosen)))+" dead letters?$", deed)
				end := question.press(deed, nil).settled()

				assert.Contains(t, end.byID("progress").text(), deed+" done")
				left := slices.DeleteFunc(before, func(subject string) bool { return slices.Contains(chosen, subject) })
				assert.ElementsMatch(t, left, s.dead())
				assert.Subset(t, left, end.v.await(end.link("Back to the list"), isUpToDate).names("rows"))
				if verb == "Replay" {
					assert.ElementsMatch(t, chosen, s.awaitHandled(len(chosen)))
				} else {
					assert.Empty(t, s.waiting())
				}
			})
		}
	}
}

// isUpToDate reports a page none of whose parts is being read.
func isUpToDate(p *page) bool { return p.byID("main").attr["data-refresh"] == "3000" }

func TestAReplayWithNowhereToGoKeepsItsLettersAndCanRepublish(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "timeout")

	question := s.console(writable).get(lettersPage).follow("Replay all")
	failed := question.press("Replay 2 dead letters", nil).settled()
	assert.Regexp(t, `failed 0 of 2 replayed .*retry stream.* still in the queue`, failed.byID("progress").text())
	assert.Len(t, s.dead(), 2)

	end := failed.follow("Go on with the rest").follow("Republish instead").press("Republish 2 dead letters", nil).settled()
	assert.Contains(t, end.text(), "2 of 2 republished")
	assert.Empty(t, s.dead())
	again, err := s.consumer.Fetch(t.Context(), 2, &jetstream.FetchOptions{MaxWait: patience})
	require.NoError(t, err)
	assert.Equal(t, "s.a.1", again[0].Subject())
}

func TestASummaryAndACountReadOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	const letters = 600
	s := open(t)
	s.bury(letters, "s.a", "timeout")
	js := connect(t, s.server.URL())
	list := serve(t, js, writable).get(lettersPage)
	s.bury(1, "s.b", "timeout")
	s.bury(1, "s.c", "refused")

	before := js.Conn().Stats().InMsgs
	assert.Equal(t, "Delete 602 dead letters", list.follow("Delete all").byID("agree").text())
	assert.Equal(t, "Delete 601 dead letters", list.v.get(list.linkIn(list.byID("causes"), "Delete")).byID("agree").text())
	assert.Less(t, js.Conn().Stats().InMsgs-before, uint64(letters))

	require.NoError(t, s.letters.Delete(t.Context(), 1))
	list.v.awaitText(lettersPage, "601 dead letters")
}
