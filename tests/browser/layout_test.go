package browser_test

import (
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
)

// spilling lists the elements that reach beyond the window, but for those in a box that scrolls.
const spilling = `[...document.querySelectorAll("body *")]
	.filter((e) => e.checkVisibility() && !e.closest(".unseen") && e.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
	.map((e) => e.outerHTML.slice(0, 80))`

func TestEveryPageFitsItsWindowAndShowsStoredTextAsText(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, true)
	long := strings.Repeat("w", 200)
	markup := `<img src=x onerror="throw 1"><script>throw 2</script>`
	s.fail(2, long, markup+long)
	s.fail(2, long, "busy "+markup+long)
	b.open(s.summary)
	b.fill("The key to pause", long+kb.Enter)
	b.see("was paused")
	b.click("Changes")
	change := value[string](b, `document.querySelector("#changes a").href`)
	b.open(s.retries)
	retry := value[string](b, `document.querySelector("#rows a").href`)

	for _, width := range []int64{320, 800, 1280} {
		b.do(chromedp.EmulateViewport(width, 800))
		for _, page := range []string{
			s.overview, s.summary, s.retries, retry, s.dead + "?error=" + long, s.dead + "/1", s.dead + "/confirm?action=replay&scope=all&error=" + long,
			s.overview + "changes", change, s.overview + "nowhere",
		} {
			b.open(page)
			b.await(`!document.querySelector(".reading")`)
			assert.Empty(t, value[[]string](b, spilling), "%s at %d", page, width)
			assert.Zero(t, value[int](b, `document.querySelectorAll("main img, main script").length`), page)
		}
	}
	b.open(s.dead + "/1")
	b.see(markup)
}

func TestThePagesFollowTheColourScheme(t *testing.T) {
	t.Parallel()
	s, b := openShop(t), newTab(t, true)
	b.open(s.overview)
	for scheme, comparison := range map[string]string{"light": "<", "dark": ">"} {
		must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		}))
		b.await(`(({color, backgroundColor}) => parseInt(color.slice(4)) ` + comparison + ` parseInt(backgroundColor.slice(4)))(getComputedStyle(document.body))`)
	}
}
