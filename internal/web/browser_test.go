package web

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/usagebus/usagebus/internal/lab"
)

// tab is a page in real Chromium. Whatever it logs fails the test, but for requests that a test makes fail.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func openTab(t testing.TB) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], // among them, no background networking
		chromedp.ExecPath(lab.Need(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1360, 900),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Env("HOME="+t.TempDir()), chromedp.WSURLReadTimeout(lab.Patience))
	allocated, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocated)
	console := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for message, err := range console {
			if err == nil && message.Type != "debug" && (message.Source != "network" || !strings.Contains(message.URL, "/api/")) {
				t.Errorf("the page logged: %v", message)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		release()
		watching.Wait()
	})
	return tab{t, ctx}
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, lab.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

// press sends a key's text with its keydown, as a keyboard does. chromedp.KeyEvent types it even if the page prevents that.
func (p tab) press(keys string) {
	p.t.Helper()
	for _, r := range keys {
		key := kb.Keys[r]
		p.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
			_, err := chromedp.Call(ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{
				Type: input.DispatchKeyEventTypeKeyDown, Key: key.Key, Code: key.Code, Text: key.Text, WindowsVirtualKeyCode: key.Windows,
			})
			return err
		}))
	}
}

// eval returns an expression's value as text.
func (p tab) eval(expression string) (text string) {
	p.t.Helper()
	p.do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) (err error) {
		text, err = chromedp.Evaluate[string]("String("+expression+")")(ctx, target)
		return err
	}))
	return text
}

// text returns what can be seen of the first element that matches.
func (p tab) text(selector string) string {
	p.t.Helper()
	return p.eval(fmt.Sprintf(`[...document.querySelectorAll(%q)].find((e) => e.checkVisibility())?.innerText ?? ''`, selector))
}

// await waits until an element's text has a part.
func (p tab) await(selector, part string) {
	p.t.Helper()
	lab.Eventually(p.t, fmt.Sprintf("%s to show %q", selector, part), func() bool { return strings.Contains(p.text(selector), part) })
}

// awaitChange waits until an expression has another value.
func (p tab) awaitChange(expression string) {
	p.t.Helper()
	before := p.eval(expression)
	lab.Eventually(p.t, expression+" to change", func() bool { return p.eval(expression) != before })
}
