package browser_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withAndWithoutScript runs a job twice.
func withAndWithoutScript(t *testing.T, job func(*testing.T, *shop, *tab)) {
	t.Helper()
	t.Parallel()
	for name, script := range map[string]bool{"with the script": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, b := openShop(t), newTab(t, script)
			job(t, s, b)
			assert.Equal(t, script, value[bool](b, `document.documentElement.classList.contains("has-script")`))
		})
	}
}

func TestFromTheOverviewToACauseAndItsReplay(t *testing.T) {
	withAndWithoutScript(t, func(t *testing.T, s *shop, b *tab) {
		s.fail(100, "a", "HTTP 503")
		s.fail(3, "b", "card declined")
		s.mended.Store(true)

		b.reloadUntil(s.overview, "103")
		b.click("103")
		b.click("Replay, for the cause HTTP 503")
		b.fill("rate", "1")
		b.click("Replay 100 dead letters")
		b.await(`document.querySelector("progress")?.value >= 2`)
		// Without the script the page reloads itself, and may do so under the pointer.
		for clicks := 0; b.clickUnless("!"+control("Stop"), "Stop"); clicks++ {
			require.Less(t, clicks, 10)
		}
		b.see("stopped")
		assert.Greater(t, s.counts().dead, 3)

		b.click("Go on with the rest")
		b.fill("rate", "100"+kb.Enter)
		b.await(`document.querySelector("progress.done")`)
		s.await(counts{handled: 100, dead: 3})

		b.click("Back to the list")
		b.click("Remove: cause HTTP 503 ×")
		b.click("Select dead letter 101")
		b.click("Select dead letter 103")
		b.click("Replay selected")
		b.click("Replay 2 dead letters")
		b.see("2 of 2 replayed")
		s.await(counts{handled: 102, dead: 1})

		b.click("Dead letters")
		b.click("sample")
		b.see("Attempt 1 failed")
		b.click("Delete")
		b.click("Delete 1 dead letter")
		b.see("1 of 1 deleted")
		s.await(counts{handled: 102})
	})
}

func TestRetriesAreFilteredRunAndCancelledAndAKeyIsPaused(t *testing.T) {
	withAndWithoutScript(t, func(_ *testing.T, s *shop, b *tab) {
		s.fail(3, "a", "busy")
		s.fail(2, "b", "busy")
		s.mended.Store(true)

		b.open(s.summary)
		b.fill("The key to pause", "a"+kb.Enter)
		b.see("The key a was paused")

		b.click("Waiting retries")
		b.fill("key", "b"+kb.Enter)
		b.click("Cancel all that match")
		b.click("Cancel 2 retries")
		b.see("2 of 2 cancelled")
		b.click("Waiting retries")
		b.click("Run all now")
		b.click("Run 3 retries now")
		b.see("3 of 3 made due")
		s.await(counts{waiting: 3})

		b.click("Summary")
		b.click("Resume a")
		b.see("The key a was resumed")
		s.await(counts{handled: 3})
	})
}

func TestASelectionIsDeletedByKeyboardAlone(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, true)
	s.fail(3, "a", "card declined")
	use := func(name, key string) {
		b.tabTo(name)
		b.do(chromedp.KeyEvent(key))
	}

	b.open(s.overview)
	use("Skip to the content", kb.Enter)
	use("ORDERS", kb.Enter)
	use("Select all on this page", " ")
	use("Select dead letter 2", " ")
	b.see("2 selected")
	use("Delete selected", kb.Enter)
	use("Delete 2 dead letters", kb.Enter)
	b.see("2 of 2 deleted")
	s.await(counts{dead: 1})
	_, err := s.letters.Get(t.Context(), 2)
	assert.NoError(t, err)
}
