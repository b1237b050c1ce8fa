package console_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
)

func TestTheOverviewHasTheWorstConsumerFirst(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "it failed")
	openOn(t, s.js, "CALM", "idle", 1)
	busy := openOn(t, s.js, "BUSY", "behind", 1)
	for range 7 {
		busy.publish(&msg.Msg{Subject: "busy.a"})
	}
	held, err := busy.consumer.Fetch(t.Context(), 3, nil)
	require.NoError(t, err)
	require.Len(t, held, 3)
	_, err = s.js.CreateConsumer(t.Context(), "CALM", jetstream.ConsumerConfig{Durable: "lossy", MaxDeliver: 3})
	require.NoError(t, err)

	p := s.console(console.Config{}).get("/")
	assert.Equal(t, http.StatusOK, p.status)
	assert.Equal(t, []string{
		"Consumer Undelivered In flight Waiting Dead Trend",
		"lossy 1 problem CALM 0 0 0 0", "C S 0 0 0 2", "behind BUSY 4 3 0 0", "idle CALM 0 0 0 0",
	}, p.byID("consumers").texts("tr"))
	assert.Len(t, p.byID("consumers").all("polyline"), 4)
	assert.Regexp(t, `Undelivered 4 .* In flight 3 .* Waiting 0 .* Dead 2 `, p.byID("totals").text())
	assert.Regexp(t, `CALM / lossy max-deliver Workers refuse this consumer\. .*MaxDeliver 3.* Cure: set MaxDeliver to -1`, p.byID("problems").text())
	assert.Equal(t, []string{"S 2"}, p.byID("queues").texts("li"))

	assert.Equal(t, numbered("s.a", 2, 1), p.follow("2").names("rows"))
	assert.Contains(t, p.follow("lossy").byID("problems").text(), "Cure: set MaxDeliver to -1")
	assert.Equal(t, []string{"lossy", "idle"}, p.press("Find", url.Values{"name": {" calm "}}).names("consumers"))
	assert.Equal(t, []string{"S 2"}, p.press("Find", url.Values{"name": {"S / C"}}).byID("queues").texts("li"))
	assert.Contains(t, p.press("Find", url.Values{"name": {"none"}}).text(), "No stream or consumer has “none” in its name.")
}

func TestLettersAreFoundWhenTheirConsumerAndStreamAreGone(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "it failed")
	require.NoError(t, s.js.DeleteStream(t.Context(), "S"))

	p := s.console(console.Config{}).get("/")
	assert.Empty(t, p.names("consumers"))
	assert.Equal(t, numbered("s.a", 2, 1), p.follow("S").names("rows"))
}

func TestEmptyPagesSayWhatWouldAppear(t *testing.T) {
	t.Parallel()
	js := connect(t, natstest.Start(t, nil).URL())
	assert.Contains(t, serve(t, js, writable).get("/").text(), "No consumers Each JetStream consumer appears here")

	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S"})
	require.NoError(t, err)
	_, err = worker.CreateConsumer(t.Context(), js, "S", "C")
	require.NoError(t, err)
	v := serve(t, js, writable)
	for target, texts := range map[string][]string{
		"/":                         {"None found A setting", "A stream appears here when"},
		consumerPage:                {"Nothing waits Parked", "A key appears here while", "None found A setting"},
		retriesPage:                 {"Nothing waits A message appears here while it is parked", "where it cannot be listed"},
		lettersPage:                 {"No dead letters A message appears here when a worker has given it up"},
		lettersPage + "?consumer=C": {"No dead letters A message appears here when a worker of this consumer"},
		lettersPage + "?error=x":    {"Nothing matches"},
		lettersPage + "?below=9":    {"Nothing more on this page"},
		"/changes":                  {"No changes yet"},
		lettersPage + "/confirm?action=delete&scope=all": {"No dead letter matches."},
		retriesPage + "/confirm?action=cancel&scope=all": {"No retry matches."},
	} {
		p := v.get(target)
		assert.Equal(t, http.StatusOK, p.status, target)
		for _, text := range texts {
			assert.Contains(t, p.text(), text, target)
		}
	}
	var streams []string
	for name, err := range js.StreamNames(t.Context(), nil) {
		require.NoError(t, err)
		streams = append(streams, name)
	}
	assert.Equal(t, []string{"S"}, streams, "looking creates nothing")
}

func TestWhatDoesNotExistIsNotFound(t *testing.T) {
	t.Parallel()
	v := open(t).console(writable)
	for target, text := range map[string]string{
		"/nowhere":                                           "no page at this address",
		"/streams/X/letters":                                 "stream not found",
		"/streams/a.b/letters":                               "No stream can have that name",
		"/streams/S/consumers/X":                             "consumer not found",
		"/streams/S/consumers/*":                             "No consumer can have that name",
		"/streams/S/consumers/X/retries":                     "consumer not found",
		"/streams/X/letters/confirm?action=delete&scope=all": "stream not found",
		lettersPage + "/1":                                   "Dead letter 1 is not in the queue",
		lettersPage + "/1/body":                              "does not exist",
		lettersPage + "/-1":                                  "No dead letter can have that ID",
		retriesPage + "/1?seq=4":                             "Retry 1 is not in the queue",
		"/changes/X":                                         "knows of no such change",
	} {
		p := v.get(target)
		assert.Equal(t, http.StatusNotFound, p.status, target)
		assert.Contains(t, p.text(), text, target)
	}
	assert.Equal(t, lettersPage+"?consumer=C&seq=4", v.get(retriesPage+"/1?seq=4").link("Look among the dead letters"))
}
