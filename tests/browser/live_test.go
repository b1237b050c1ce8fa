package browser_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/jetstream"
)

func TestAPageKeepsUpWithoutDisturbingItsReader(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, true)
	for _, failure := range []string{"one", "two", "three", "four", "five", "six"} {
		s.fail(1, failure, failure)
	}
	b.open(s.dead)
	b.await("window.sameDocument = true")
	b.click("1 more cause")
	b.click("Select dead letter 1")
	b.fill("subject", "half-typed")
	b.tabTo("five")

	s.fail(2, "late", "one")
	b.see("8 dead letters")
	assert.False(t, value[bool](b, shows("orders.late.2")), "rows stay while one is ticked")
	b.see("1 selected")
	b.await(`document.activeElement === ` + control("five") + ` && document.getElementById("further").open`)
	b.await(control("subject") + `.value === "half-typed"`)

	b.click("Select dead letter 1")
	b.see("orders.late.2")
	b.await("window.sameDocument")
}

func TestTheLiveSwitchStopsTheRequests(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, true)
	b.open(s.dead)
	b.see("0 dead letters")
	b.click("Live")
	s.fail(1, "a", "card declined")

	// A tab that is live shows how long it takes to be sure.
	witness := newTab(t, true)
	witness.open(s.dead)
	witness.awaitRefresh()
	assert.True(t, value[bool](b, shows("0 dead letters")))
	b.click("Live")
	b.see("orders.a.1")
}

func TestAPageSaysWhatIsDownAndRecoversByItself(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, true)
	s.fail(1, "a", "card declined")
	b.open(s.dead)
	b.see("orders.a.1")

	s.server.Stop()
	b.see("NATS is unreachable")
	b.see("orders.a.1")
	require.NoError(t, s.server.Restart(t.Context()))
	b.await("!" + shows("NATS is unreachable"))

	s.proxyFails.Store(true)
	b.see("The console does not answer")
	s.fail(1, "b", "card declined")
	s.proxyFails.Store(false)
	b.see("orders.b.1")
	assert.False(t, value[bool](b, shows("does not answer")))
}

func TestWithoutTheScriptAPageThatWaitsReloadsAtAnyAddress(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, false)
	s.fail(1, "a", "card & bank; url=x")
	s.fail(1, "c", "declined")
	s.server.Stop()
	b.reloadUntil(s.overview, "NATS is unreachable")
	b.open(s.dead + "?error=card+%26+bank%3B+url%3Dx#main")
	b.see("NATS is unreachable")

	require.NoError(t, s.server.Restart(t.Context()))
	b.see("orders.a.1")
	assert.False(t, value[bool](b, shows("orders.c.1")), "the filter is kept")
}

func TestTheOutcomeOfAPauseIsInView(t *testing.T) {
	withAndWithoutScript(t, func(_ *testing.T, s *shop, b *tab) {
		s.fail(1, "a", "busy")
		b.do(chromedp.EmulateViewport(400, 500))
		b.open(s.summary)
		b.fill("The key to pause", "a"+kb.Enter)
		b.see("The key a was paused")
		b.await(`document.querySelector("#keys .note").getBoundingClientRect().bottom <= innerHeight`)
	})
}

func TestAFilterLeavesItsEmptyFieldsOutOfTheAddress(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, true)
	b.open(s.dead)
	b.fill("error", "a&b")
	b.click("Filter")
	b.await(`location.search === "?error=a%26b"`)
}

func TestAPageComesBackWithItsConsumer(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, true)
	create := func() { must(s.js.CreateConsumer(t.Context(), "ORDERS", jetstream.ConsumerConfig{Durable: "audit"})) }
	create()
	b.open(s.overview + "streams/ORDERS/consumers/audit")
	b.see("Backlog")
	require.NoError(t, s.js.DeleteConsumer(t.Context(), "ORDERS", "audit"))
	b.see("Not found")
	create()
	b.see("Backlog")
}
