package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/worker"
	"github.com/reprise-go/reprise/msg"
	"github.com/reprise-go/reprise/natstest"
	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// behindProxy returns a console whose link to NATS passes through a proxy.
func (s *shop) behindProxy(cfg console.Config) (*visitor, *testkit.Proxy) {
	proxy := testkit.NewProxy(s.t, s.server.URL())
	return serve(s.t, connect(s.t, proxy.URL()), cfg), proxy
}

func TestPagesSayThatNATSIsDownAndRecover(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "timeout")
	v, proxy := s.behindProxy(writable)
	question := v.get(lettersPage).follow("Delete all")
	proxy.Refuse()
	proxy.Cut()

	old := v.awaitText(lettersPage, "NATS is unreachable.")
	assert.Equal(t, numbered("s.a", 2, 1), old.names("rows"), "what was read stays")
	for _, target := range append([]string{"/"}, readRoutes...) {
		p := v.glance(target)
		assert.Equal(t, http.StatusServiceUnavailable, p.status, target)
		assert.Contains(t, p.text(), "NATS is unreachable", target)
		assert.Equal(t, !strings.HasSuffix(target, "/body"), p.reloads(), target)
	}
	assert.Contains(t, question.press("Delete 2 dead letters", nil).text(), "so nothing was done")

	s.bury(1, "s.b", "timeout")
	proxy.Resume()
	back := v.awaitText(lettersPage, "s.b.1")
	assert.Equal(t, http.StatusOK, back.status)
	assert.NotContains(t, back.text(), "unreachable")
	assert.Len(t, s.dead(), 3)
}

func TestAPageDoesNotWaitForAServerThatIsSilent(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "timeout")
	v, proxy := s.behindProxy(writable)
	proxy.Stall()
	early := v.glance(lettersPage)
	assert.Contains(t, early.text(), "Reading from NATS…")
	assert.True(t, early.reloads())
	counting := v.glance(lettersPage + "/confirm?action=delete&scope=all")
	assert.Contains(t, counting.text(), "Counting…")
	assert.Empty(t, counting.all("form"))

	proxy.Resume()
	assert.Equal(t, numbered("s.a", 2, 1), v.get(lettersPage).names("rows"))
	assert.Equal(t, "Delete 2 dead letters", v.get(counting.url).byID("agree").text())
}

func TestManyTabsShareTheirReads(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(3, "s.a", "timeout")
	pages := []string{"/", consumerPage, lettersPage, retriesPage, lettersPage + "/1"}
	requestsOf := func(tabs int) (requests, rounds int) {
		v, proxy := s.behindProxy(console.Config{})
		began := time.Now()
		// Half of the tabs ask at once, and the others in turn.
		var open sync.WaitGroup
		for i := range tabs / 2 * len(pages) {
			open.Go(func() { v.send(http.MethodGet, pages[i%len(pages)], nil) })
		}
		open.Wait()
		for i := range (tabs - tabs/2) * len(pages) {
			v.get(pages[i%len(pages)])
		}
		// A slow machine may need so long that results expire.
		return len(proxy.Frames()), 1 + int(time.Since(began)/(2*time.Second))
	}
	one, _ := requestsOf(1)
	many, rounds := requestsOf(40)
	assert.LessOrEqual(t, many, one*rounds+one/2)
}

func TestAConsumersLettersAreCountedAgainOnlyWhenTheQueueHasChanged(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(2, "s.a", "timeout")
	v, proxy := s.behindProxy(console.Config{})
	counts := func() int {
		return len(slices.DeleteFunc(proxy.Frames(), func(f testkit.Frame) bool {
			return f.Subject != "$JS.API.STREAM.INFO.REPRISE_DEAD_S" || !strings.Contains(f.Data, ".C.")
		}))
	}
	v.awaitText(consumerPage, "Dead 2")
	s.publish(&msg.Msg{Subject: "s.b"})
	v.awaitText("/", "C S 1 0 0 2")
	assert.Equal(t, 1, counts())

	require.NoError(t, s.letters.Delete(t.Context(), 1))
	v.awaitText(consumerPage, "Dead 1")
}

func TestAReplayOutlastsElectionsAndALostLink(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.0")
	const letters = 60
	cluster := testkit.StartClusterToBreak(t, nil)
	s := openOn(t, connect(t, cluster.URL()), "S", "C", 3)
	s.server = cluster.Servers()[0]
	s.bury(letters, "s.a", "timeout")
	s.mend()
	s.work(worker.Limits{})
	v, proxy := s.behindProxy(writable)

	running := v.get(lettersPage).follow("Replay all").press("Replay 60 dead letters", url.Values{"rate": {"30"}})
	s.awaitHandled(5)
	require.NoError(t, cluster.StepDownStream(t.Context(), s.letters.Name()))
	proxy.Cut()
	v.awaitText(running.url, "Replay 60 dead letters done")
	assert.Empty(t, s.dead())
	testkit.Await(t, "each letter to run", func() bool {
		return len(slices.Compact(slices.Sorted(slices.Values(s.awaitHandled(letters))))) == letters
	})
}

// readingSubjects are those that docs/console.md lists for a console that is read-only.
var readingSubjects = []string{
	"$JS.API.STREAM.LIST", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.INFO.*", "$JS.API.CONSUMER.NAMES.*", "$JS.API.CONSUMER.INFO.*.*",
	"$JS.API.STREAM.MSG.GET.*",
}

func TestTheDocumentedPermissionsShowEveryPageAndALackIsNamed(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.0")
	server := natstest.Start(t, &natstest.Config{Text: fmt.Sprintf(`authorization { users: [
		{user: app, password: p}
		{user: narrow, password: p, permissions: {publish: {deny: "$JS.API.STREAM.NAMES"}}}
		{user: reader, password: p, permissions: {publish: ["%s"], subscribe: "_INBOX.>"}}
	]}`, strings.Join(readingSubjects, `", "`))})
	s := openOn(t, connect(t, "nats://app:p@"+server.Addr()), "S", "C", 1)
	s.bury(1, "s.dead", "timeout")
	s.work(worker.Limits{})
	s.park(1, "s.a", "timeout", time.Hour)

	v := serve(t, connect(t, "nats://reader:p@"+server.Addr()), writable)
	for _, p := range v.crawl("/") {
		assert.NotContains(t, p.html, "note bad", p.url)
	}
	refused := v.get(lettersPage).follow("Delete all").press("Delete 1 dead letter", nil).settled()
	assert.Regexp(t, `failed 0 of 1 deleted .*\$JS\.API\.STREAM\.(PURGE|MSG\.DELETE)\.REPRISE_DEAD_S`, refused.text())
	assert.Len(t, s.dead(), 1)

	narrow := serve(t, connect(t, "nats://narrow:p@"+server.Addr()), console.Config{})
	assert.Contains(t, narrow.get("/").byID("problems").text(), "Not checked for orphan: it needs the permission to list the names of streams.")
}

func TestAStreamThatIsOfflineHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	natstest.SkipBelow(t, "2.12.0")
	cluster := testkit.StartClusterToBreak(t, nil)
	js := connect(t, cluster.URL())
	openOn(t, js, "S", "C", 3).bury(2, "s.a", "timeout")
	fragile := openOn(t, js, "FRAGILE", "C", 1)
	fragile.bury(1, "fragile.a", "timeout")
	lost, err := cluster.StreamLeader(t.Context(), fragile.letters.Name())
	require.NoError(t, err)
	lost.Stop()

	// No request of this console times out, so a read of the stream that is offline never ends.
	patient, err := jetstream.New(connect(t, cluster.URL()).Conn(), &jetstream.Config{Timeout: time.Hour})
	require.NoError(t, err)
	for _, stream := range []string{"S", "REPRISE_DEAD_S"} {
		_, err = cluster.StreamLeader(t.Context(), stream)
		require.NoError(t, err)
	}
	v := serve(t, patient, console.Config{Streams: []string{"S", "FRAGILE"}})
	var tabs sync.WaitGroup
	for i := range 10 {
		tabs.Go(func() { v.send(http.MethodGet, fmt.Sprint("/streams/FRAGILE/letters?seq=", i+1), nil) })
	}
	tabs.Wait()
	assert.Equal(t, numbered("s.a", 2, 1), v.awaitText(lettersPage, "2 dead letters").names("rows"))
}

func TestALetterThatCannotBeReadIsReportedAndHidesNoOther(t *testing.T) {
	t.Parallel()
	s := open(t)
	s.bury(1, "s.a", "timeout")
	stream, err := s.js.Stream(t.Context(), s.letters.Name())
	require.NoError(t, err)
	stored, err := stream.GetMsg(t.Context(), 1, nil)
	require.NoError(t, err)
	_, err = s.js.Publish(t.Context(), stored.Subject+"9", []byte(`{"format":"reprise.letter","version":99}`+"\n"), nil)
	require.NoError(t, err)
	s.bury(1, "s.b", "timeout")

	p := s.console(writable).get(lettersPage)
	assert.Equal(t, []string{"s.b.1", "s.a.1"}, p.names("rows"))
	assert.Contains(t, p.text(), "Some messages are left out")
	question := p.follow("Delete all")
	assert.Contains(t, question.text(), "Some messages cannot be read, and are not counted")
	question.press("Delete 2 dead letters", nil).settled()
	_, err = stream.GetMsg(t.Context(), 2, nil)
	assert.NoError(t, err, "what was not counted stays")
}
