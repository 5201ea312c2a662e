package test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// oneBrowser keeps the tests from starting more of them than a small machine can bear.
var oneBrowser sync.Mutex

// tab is a page in Chromium. The test fails if it logs a script error or a breach of
// the content security policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *tab {
	t.Helper()
	skipIfShort(t)
	skipUnderRace(t)
	path, err := exec.LookPath("chromium")
	if err != nil {
		unavailable(t, "chromium is not installed")
	}
	oneBrowser.Lock()
	t.Cleanup(oneBrowser.Unlock)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.WSURLReadTimeout(patience),
		// No name resolves but the tests' own, so the browser talks to loopback alone.
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	return (&tab{t, ctx}).another()
}

// another opens a tab in the same browser.
func (b *tab) another() *tab {
	ctx, cancel := chromedp.NewContext(b.ctx)
	next, messages := &tab{b.t, ctx}, chromedp.Console(ctx)
	heard := inBackground(func() (faults []string) {
		for message, err := range messages {
			// The browser logs each refusal by the API too, and the tests provoke those.
			isFault := message.Type == chromedp.ConsoleException || (message.Type == "error" && !strings.HasPrefix(message.Text, "Failed to load resource"))
			if err == nil && isFault {
				faults = append(faults, message.Text)
			}
		}
		return faults
	})
	b.t.Cleanup(func() {
		cancel()
		for _, fault := range <-heard {
			if !strings.Contains(fault, "provoked") && !strings.Contains(fault, "TrustedHTML") {
				b.t.Errorf("the browser logged: %s", fault)
			}
		}
	})
	next.look(1280, "light")
	return next
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) look(width int64, scheme string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 760))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	must(b.t, err)
}

func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	must(b.t, err)
	return value
}

func literal(text string) string {
	encoded, _ := json.Marshal(text) // a string always encodes
	return string(encoded)
}

// until waits for a script to be true. It may fail while a page loads.
func (b *tab) until(script string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+script+")")); err == nil && holds {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\nThe page says:\n%.3000s", script, b.text())
		}
	}
}

func (b *tab) text() string { return evaluate[string](b, "document.body.innerText") }

func (b *tab) sees(pieces ...string) {
	b.t.Helper()
	for _, piece := range pieces {
		b.until("document.body.innerText.includes(" + literal(piece) + ")")
	}
}

func (b *tab) seesNo(piece string) {
	b.t.Helper()
	b.until("!document.body.innerText.includes(" + literal(piece) + ")")
}

// visit goes to a page of the console, such as "#/audit".
func (b *tab) visit(place string) {
	b.t.Helper()
	evaluate[bool](b, fmt.Sprintf(`location.hash === %s || new Promise((done) => { addEventListener("hashchange", () => done(true)); location.hash = %[1]s })`, literal(place)))
}

// control finds what the reader would take to have those words, in a dialog if one is open.
func control(label string) string {
	return fmt.Sprintf(`[...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button, summary")].find((c) => c.innerText.includes(%s))`, literal(label))
}

// aim returns the middle of a control, or nothing while it is missing. The page is live, and may
// move before the mouse gets there, so a click that lands elsewhere is kept from the page.
const aim = `(() => {
	const find = () => %s, c = find();
	if (!c?.getClientRects().length) return [];
	window.clickLanded = new Promise((done) => addEventListener("click", (event) => {
		const landed = Boolean(find()?.contains(event.target));
		if (!landed) { event.preventDefault(); event.stopImmediatePropagation(); }
		done(landed);
	}, {capture: true, once: true, signal: (window.aiming = new AbortController()).signal}));
	c.scrollIntoView({block: "center"});
	const r = c.getClientRects()[0];
	return [r.x + r.width / 2, r.y + r.height / 2];
})()`

// click uses the mouse, so what is covered or out of reach cannot be clicked.
func (b *tab) click(label string) {
	b.t.Helper()
	b.until(control(label))
	eventually(b.t, "the mouse reaches "+label, func() bool {
		at := evaluate[[]float64](b, fmt.Sprintf(aim, control(label)))
		if len(at) == 0 {
			return false
		}
		b.do(chromedp.MouseClickXY(at[0], at[1]))
		// A page that the click loaded knows nothing of it.
		return evaluate[bool](b, `window.aiming?.abort(), Promise.race([window.clickLanded ?? true, false])`)
	})
}

// press reaches a control with Tab alone, and works it with Enter.
func (b *tab) press(label string) {
	b.t.Helper()
	b.until(control(label))
	for range 100 {
		if evaluate[bool](b, "document.activeElement === "+control(label)) {
			b.do(chromedp.KeyEvent("\r"))
			return
		}
		b.do(chromedp.KeyEvent("\t"))
	}
	b.t.Fatalf("Tab never reaches %q", label)
}

// enter types into the field of that name, and presses Enter.
func (b *tab) enter(name, value string) {
	b.t.Helper()
	field := `document.querySelector("[name=` + name + `]")`
	b.until(field)
	evaluate[bool](b, field+".focus(), "+field+".select?.(), true")
	b.do(chromedp.KeyEvent(value + "\r"))
}

func (b *tab) signIn(g *gateway, token string) {
	b.t.Helper()
	b.do(chromedp.Navigate("http://" + g.Admin))
	b.enter("token", token)
	b.sees("Sign out")
}

// screenshot saves the page if EGRESS_PEP_TEST_SCREENSHOTS names a directory.
func (b *tab) screenshot(name string) {
	b.t.Helper()
	if dir := os.Getenv("EGRESS_PEP_TEST_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644))
	}
}
