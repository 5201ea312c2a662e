package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
)

func (w *world) openConsole(b *tab) *process {
	p, _, link := w.console("--no-open")
	b.do(chromedp.Navigate(link))
	b.sees("Sign out")
	return p
}

// confirm presses a button and then the same in its dialog, and expects words there.
func (b *tab) confirm(verb string, outcome ...string) {
	b.t.Helper()
	b.press(verb)
	b.sees(verb + " this Mission?")
	b.press(verb)
	b.sees(outcome...)
	b.press("Close")
}

func TestTheConsoleStopsDespiteSpoiledFilesAndResumesByCurrentOnes(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	const capabilities = "templates/capabilities/mine.yaml"
	tool := func(legs string) { w.write(capabilities, "tools: [{name: mine, capabilities: ["+legs+"]}]") }
	tool("")
	m := w.create("goal: Tidy up\ntools: [mine]")
	w.write(capabilities, "tools: [")
	w.openConsole(b)
	b.press("Tidy up")
	b.confirm("Suspend", "Every gateway has stopped")
	b.confirm("Resume", "mine.yaml", "mend it")
	tool("private_data, untrusted_input, external_comm")
	b.confirm("Resume", "all three")
	equal(t, "the state", w.show(m.ID).State, "suspended")
	tool("")
	b.confirm("Resume", "is active")

	w.configure("lease", "soon")
	console := w.openConsole(b)
	awaitText(t, &console.stderr, "going on without the config")
	awaitText(t, &console.stderr, w.stateDir)
	b.press("Tidy up")
	b.confirm("Suspend", "Every gateway has stopped")
	b.confirm("Resume", "gateway.yaml", "only watches, stops and denies")
	b.confirm("Revoke", "is revoked")
	// The defaults' statement would be false of this deployment.
	b.visit("#/audit")
	b.sees("intact", "gateway.yaml")
	b.seesNo("This deployment")
}

func TestTheConsoleShowsAHeldBodyWholeAndInOrder(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, _, a := w.served(publishMission)
	b.signIn(g, w.adminToken("carol", "approver"))
	// Between right-to-left letters, numbers change places. Combining marks and jamo never wrap.
	id, _ := w.hold(a, "{\"a\":\"\u05d0\",\"100\":\"9000\",\"\u05d1\":\"x\",\n\"b\":\"c"+strings.Repeat("\u0336", 300)+"\",\"d\":\""+strings.Repeat("\u1100", 300)+`"}`, asJSON)
	b.visit("#/approvals/" + id)
	b.sees("all shown")
	left := func(piece string) float64 {
		return evaluate[float64](b, fmt.Sprintf(`(() => { const text = document.querySelector(".body").firstChild, range = new Range(), at = text.data.indexOf(%s);
			range.setStart(text, at); range.setEnd(text, at + 1); return range.getBoundingClientRect().left })()`, literal(piece)))
	}
	equal(t, "the name comes before its value", left("100") < left("9000"), true)
	equal(t, "marks are spelled out", strings.Contains(b.text(), "U+0336 U+0336"), true)
	equal(t, "boxes that cut their text off", evaluate[int](b,
		`[...document.querySelectorAll(".theirs, .pairs > *")].filter((e) => e.scrollWidth > e.clientWidth && getComputedStyle(e).overflowX !== "auto").length`), 0)
	b.screenshot("odd-light-1280")

	id, _ = w.hold(a, strings.Repeat("p="+strings.Repeat("x", 1999)+"&", 199)+"last=1", "Content-Type: application/x-www-form-urlencoded")
	b.visit("#/approvals/" + id)
	b.sees("more are only in the URL and the body")

	id, _ = w.hold(a, `{"`+strings.Repeat("k", 20_000)+`":[`+strings.Repeat("1,", 500)+"1]}", asJSON)
	b.visit("#/approvals/" + id)
	b.sees("k…[1]", "21,008 bytes, all shown")
}

func TestTheSecondHalfOfADoubleClickDoesNothingInTheConsole(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, m, a := w.served(publishMission)
	b.signIn(g, w.adminToken("dana", "admin"))
	// The first half went to whatever was there before the page changed.
	posts := func(label string) int {
		b.until(control(label))
		return evaluate[int](b, `(() => { const real = fetch; let calls = 0; window.fetch = (...args) => (calls++, real(...args)); `+
			control(label)+`.dispatchEvent(new MouseEvent("click", {detail: 2})); window.fetch = real; return calls })()`)
	}
	id, _ := w.hold(a, "words")
	b.visit("#/approvals/" + id)
	equal(t, "approvals", posts("Approve once"), 0)
	b.visit("#/missions/" + m.ID)
	b.click("Revoke")
	b.sees("Revoke this Mission?")
	equal(t, "revocations", posts("Revoke"), 0)
	w.upstream.expect(0)
}

func TestTheConsoleSaysWhenTheGatewayHasGoneQuiet(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, _, _ := w.served("goal: Keep going\n" + payMission)
	b.signIn(g, w.adminToken("vic", "viewer"))
	b.sees("Keep going", "1 active")
	const top = `document.querySelector(".goal").getBoundingClientRect().top`
	before := evaluate[float64](b, top)
	g.signal(syscall.SIGSTOP)
	b.sees("may be out of date")
	equal(t, "where the row is under the warning", evaluate[float64](b, top), before)
	b.screenshot("quiet-light-1280")
	g.signal(syscall.SIGCONT)
	b.seesNo("may be out of date")
}
