package web

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/usagebus/usagebus/internal/test/lab"
)

// tab is a page in real Chromium. Whatever it logs fails the test, but for requests that a test makes fail.
type tab struct {
	t   testing.TB
	ctx context.Context
}

func openTab(t testing.TB) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], // among them, no background networking
		chromedp.ExecPath(lab.Need(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1000, 600),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI"), // seconds of CPU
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

// until waits in the page, which is far cheaper than asking it again and again.
func (p tab) until(condition string) {
	p.t.Helper()
	if _, err := chromedp.Run(p.ctx, chromedp.Poll[bool](condition, chromedp.WithPollingInterval(50*time.Millisecond), chromedp.WithPollingTimeout(lab.Patience))); err != nil {
		p.t.Fatalf("%s: %v. The page shows:\n%s", condition, err, p.eval("document.body.innerText"))
	}
}

// await waits until the first visible element that matches has a text.
func (p tab) await(selector, part string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].find((e) => e.checkVisibility())?.innerText.includes(%q)`, selector, part))
}

// awaitChange waits until an expression has another value.
func (p tab) awaitChange(expression string) {
	p.t.Helper()
	p.eval("window.before = " + expression)
	p.until("window.before !== " + expression)
}
