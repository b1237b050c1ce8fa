// Package browser_test drives the console in headless Chromium. It is a module of its own, so that
// the library's has no browser driver, and "go test ./..." there needs no browser. Run it with .ci/browser.
package browser_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-go/reprise/tests/internal/testkit"
)

// patience bounds a wait for the browser, which is slow to start on a busy machine.
const patience = time.Minute

// tab is a browser with one tab. The test fails if a page throws, or breaks its security policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T, script bool) *tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium")), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			// The browser reports each answer that is not a 200.
			if !strings.HasPrefix(m.Text, "Failed to load resource") && m.Type != chromedp.ConsoleDebug {
				assert.Fail(t, "the browser complains", "%s: %s", m.URL, m.Text)
			}
		}
	})
	t.Cleanup(func() { closeTab(); watching.Wait() })

	_, err := chromedp.Call(ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !script})
	require.NoError(t, err, "is Chromium installed?")
	return &tab{t, ctx}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func (b *tab) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

// evaluate tries an expression until it has a result that is ready. It outlasts a change of page.
func evaluate[T any](b *tab, expression string, ready func(T) bool) (result T) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if testkit.Poll(patience, func() bool {
		var err error
		result, err = chromedp.Run(ctx, chromedp.Evaluate[T](expression))
		return err == nil && ready(result)
	}) != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
		b.t.Fatalf("waited in vain for %s\non %s", expression, text)
	}
	return result
}

func value[T any](b *tab, expression string) T {
	b.t.Helper()
	return evaluate(b, expression, func(T) bool { return true })
}

// loaded holds unless a page is on its way, or a click has asked for another.
const loaded = `document.readyState === "complete" && !document.isLeft`

func (b *tab) await(condition string) {
	b.t.Helper()
	evaluate(b, loaded+` && Boolean(`+condition+")", func(holds bool) bool { return holds })
}

func quoted(text string) string {
	literal, _ := json.Marshal(text) // A string always has one.
	return string(literal)
}

func shows(text string) string { return "document.body.innerText.includes(" + quoted(text) + ")" }

func (b *tab) see(text string) {
	b.t.Helper()
	b.await(shows(text))
}

// control is the first link, button or field with a text, a label or a name.
func control(name string) string {
	return fmt.Sprintf(`[...document.querySelectorAll("a, button:enabled, summary, input")]
		.find((e) => e.checkVisibility() && [e.ariaLabel ?? e.textContent.trim(), e.matches("input") && e.name].includes(%s))`, quoted(name))
}

// click uses the mouse, so it fails for a control that something covers.
func (b *tab) click(name string) {
	b.t.Helper()
	b.clickUnless("false", name)
}

// clickUnless reports false, and does not click, once a condition holds.
func (b *tab) clickUnless(condition, name string) (clicked bool) {
	b.t.Helper()
	at := evaluate(b, `((e) => {
		if (!(`+loaded+`)) return null;
		if (`+condition+`) return [];
		e.scrollIntoView({block: "center"});
		document.isLeft = e.matches("a, button:not([type=button])");
		const box = e.getClientRects()[0];
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(`+control(name)+")", func(at []float64) bool { return at != nil })
	if len(at) > 0 {
		b.do(chromedp.MouseClickXY(at[0], at[1]))
	}
	return len(at) > 0
}

// reloadUntil opens a page again until it has a text, as a person without the script would.
func (b *tab) reloadUntil(url, text string) {
	b.t.Helper()
	testkit.Await(b.t, fmt.Sprintf("%q on %s", text, url), func() bool {
		b.open(url)
		return value[bool](b, shows(text))
	})
}

// fill replaces the text of a field.
func (b *tab) fill(name, text string) {
	b.t.Helper()
	b.click(name)
	b.await("document.activeElement.select() ?? true")
	b.do(chromedp.KeyEvent(text))
}

// tabTo presses Tab until a control has the focus.
func (b *tab) tabTo(name string) {
	b.t.Helper()
	b.await(control(name))
	for presses := 0; !value[bool](b, "document.activeElement === "+control(name)); presses++ {
		require.Less(b.t, presses, 100, "Tab does not reach %q", name)
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	assert.NotEqual(b.t, "none", value[string](b, "getComputedStyle(document.activeElement).outlineStyle"), "the focus on %q cannot be seen", name)
}

// awaitRefresh waits until the script has had an answer that it asked for after this call, and has dealt with it.
func (b *tab) awaitRefresh() {
	b.t.Helper()
	const answers = `performance.getEntriesByType("resource").filter((e) => e.initiatorType === "fetch").length`
	b.await(fmt.Sprint(answers, " >= ", value[int](b, answers)+2))
}
