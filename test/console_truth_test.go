package test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestSigningOutEndsTheSessionInEveryTabAndOnTheServer(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	_, _, link := w.console("--no-open")
	base, _, _ := strings.Cut(link, "#")
	b.do(chromedp.Navigate(link))
	b.sees("Sign out")
	session := "Authorization: Bearer " + evaluate[string](b, `sessionStorage.getItem("egress-pep token")`)
	tabs := []*tab{b.another(), b.another(), b.another()}
	together(len(tabs), func(i int) error { return chromedp.Do(tabs[i].ctx, chromedp.Navigate(base)) })
	for _, each := range tabs {
		each.sees("Sign out")
	}

	away := tabs[2]
	away.do(chromedp.Navigate("http://" + w.upstream.plain.Addr().String()))
	evaluate[bool](b, control("Sign out")+".click(), true")
	b.sees("press Enter")
	evaluate[bool](away, "history.back(), true")
	away.sees("press Enter")
	b.seesNo("Sign out")
	client := &agent{t: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	eventually(t, "the session has ended", func() bool {
		return client.get(strings.TrimSuffix(base, "/console/")+"/v1/missions", session).code == http.StatusUnauthorized
	})
}

func TestTheConsoleSaysWhatWentOutUnderAnApproval(t *testing.T) {
	skipUnderRace(t)
	if _, err := exec.LookPath("chromium"); err != nil {
		unavailable(t, "chromium is not installed")
	}
	w := publicWorld(t)
	if w == nil {
		return
	}
	w.configure("approvals", "{wait: 0s}")
	b := newBrowser(t)
	w.pin("a.wild.test")
	closed := listen(t, "127.0.0.1")
	must(t, closed.Close())
	w.configure("upstream", strings.Replace(w.sections["upstream"], "resolve: {", "resolve: {down.test: "+closed.Addr().String()+", ", 1))
	g, m, a := w.served(accepted + "grants: [{url: 'https://docs.test'}, {url: 'https://*.wild.test'}, {url: 'https://down.test', methods: POST, params: any, approval: always}]")
	b.signIn(g, w.adminToken("dana", "admin"))
	passes(t, a.get("https://docs.test/"))

	b.visit("#/approvals/" + asked(t, a.get("https://a.wild.test/first")))
	b.sees("later reads of a.wild.test pass without asking")
	b.click("Approve, and open the host")
	b.sees("Take it back")
	passes(t, a.get("https://a.wild.test/second"))
	passes(t, a.get("https://a.wild.test/third"))
	b.click("Take it back")
	b.sees("denied", "What went out under it", "/second", "/third")
	b.seesNo("Nothing was sent")

	id := asked(t, a.post("https://down.test/", "x=1"))
	w.cli("approvals", "approve", id)
	equal(t, "the status", a.post("https://down.test/", "x=1").code, http.StatusBadGateway)
	b.visit("#/approvals/" + id)
	b.until(`document.querySelector(".decisions .badge.bad") && !document.querySelector("main .badge.good")`)

	w.upstream.stream("/download")
	a.open("https://docs.test/download")
	w.cli("mission", "revoke", m.ID)
	b.visit("#/decisions?host=docs.test")
	b.until(`document.querySelector(".decisions .badge")?.innerText === "cut"`)
}

func TestTheConsolesInboxTellsRequestsApart(t *testing.T) {
	w := impatientWorld(t)
	b := newBrowser(t)
	g, _, a := w.served(accepted + "grants: {name: pay, url: 'https://api.test/pay/*', methods: POST, params: {to: {one_of: [ann, bob, cy]}, note: {content: true}}, approval: always}")
	b.signIn(g, w.adminToken("carol", "approver"))
	pay := func(to, note string) string {
		return asked(t, a.post("https://api.test/pay/now", "to="+to+"&note="+note, asForm))
	}
	old := pay("ann", "private")
	for i := range 11 {
		w.cli("approvals", "deny", pay("bob", fmt.Sprint(i)))
	}
	w.cli("approvals", "deny", pay("cy", "private"))
	w.cli("approvals", "approve", old)
	again := pay("cy", "private")
	b.visit("#/approvals")
	b.sees("/pay/now", "Approved, and not used yet", "to=ann", "to=bob", "to=cy", "Such a request was just denied", "The agent has stopped waiting")
	b.seesNo("private")
	b.screenshot("inbox-light-1280")
	b.visit("#/approvals/" + again)
	b.sees("was denied within the last 10 minutes")
	b.seesNo("Deny and suspend")
	w.upstream.expect(0)
}

func TestAQuestionInTheConsole(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	b := newBrowser(t)
	w.mockGitHub()
	g, m, a := w.served(asks + "goal: Fix the widget\nsubject: alice\ngrants: {profile: github, with: {repo: acme/widgets}, allow: [clone]}")
	b.signIn(g, w.adminToken("dana", "admin"))
	answer := inBackground(func() reply {
		return a.post("https://api.github.com/repos/acme/widgets/issues/42/comments", `{"body":"Done"}`, asJSON)
	})
	b.visit("#/approvals/" + w.awaitQuestion(1).ID)
	b.sees("Comment on issue 42", "Fix the widget", "alice", "The gateway adds the credential github", "the agent chose this destination", "The agent waits, with 1m")
	b.screenshot("question-light-1280")
	b.click("Allow this for the Mission")
	equal(t, "the status", receive(t, "the answer", answer).code, http.StatusCreated)
	b.sees("It added a grant for the Mission", "the service answered 201")
	b.visit("#/missions/" + m.ID)
	b.sees("Added while it ran", "Called github.comment")

	for body, shown := range map[string]string{`[1, 2]`: "not among the parameters", `{"none":[],"empty":{}}`: "empty"} {
		answer = inBackground(func() reply { return a.post("https://other.test/", body, asJSON) })
		b.visit("#/approvals/" + w.awaitQuestion(1).ID)
		b.sees(body, shown)
		b.until(fmt.Sprint(body[0] == '[', ` || /none\s+\[\]\s+empty\s+\{\}/.test(document.body.innerText)`))
		b.click("Deny and suspend")
		receive(t, "the answer", answer)
		eventually(t, "the Mission is suspended", func() bool { return w.show(m.ID).State == "suspended" })
		w.cli("mission", "resume", m.ID)
	}

	// Nobody stops the Mission of a command that ends.
	w.cli(w.confine(publishMission, words("sh -c", "curl -s -m 1 -d words "+publishURL+"; true")...)...)
	all := w.questions("--all")
	b.visit("#/approvals/" + all[len(all)-1].ID)
	b.sees("its command ended", "Nothing was sent")
	w.upstream.expect(1)
}

func TestEachRecordHasAnAddressAndOneSearchFindsAll(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, m, a := w.served("goal: Keep going\n" + payMission)
	ended := w.create("goal: Long finished\n" + payMission)
	w.cli("mission", "complete", ended.ID)
	refusal := denied(t, a.get("https://bad.test:8443/"), "out_of_authority")
	b.signIn(g, w.adminToken("vic", "viewer"))
	for text, found := range map[string]string{
		refusal.EvaluationID: "bad.test:8443", "bad.test:8443": "out_of_authority", ended.ID[:12]: "Long finished", "long fin": ended.ID[:12], "nothing-like-it": "No Mission has",
	} {
		b.visit("#/audit")
		b.enter("find", text)
		b.sees(found)
	}

	b.visit("#/decisions")
	b.click("bad.test:8443")
	b.until(`location.hash.endsWith(` + literal(refusal.EvaluationID) + `)`)
	shared := b.another()
	shared.do(chromedp.Navigate(evaluate[string](b, "location.href")))
	shared.sees("A decision", "bad.test:8443", refusal.EvaluationID)

	// What is being read stays, however busy the Mission is.
	shared.visit("#/missions/" + m.ID)
	shared.click("bad.test:8443")
	shared.sees("Evaluation")
	for range 10 {
		passes(t, a.get("https://docs.test/"))
	}
	shared.sees("10 permitted", "Evaluation", refusal.EvaluationID)
}

func TestTheConsoleSaysWhatReallyBindsAFamily(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, root, a := w.served(accepted + delegates + "goal: The root\non_violation: revoke\nbudget: {egress_bytes: 10MiB}\ngrants: {url: 'https://docs.test', methods: [GET, HEAD, POST], params: any, legs: []}")
	child := a.spawn("goal: The child\ndelegation: {max_depth: 1, max_children: 1}")
	grandchild := g.agent(g.agent(child).spawn("goal: The grandchild"))
	for i := range 5 {
		denied(t, grandchild.get(fmt.Sprintf("https://bad%d.test/", i)), "out_of_authority")
	}
	passes(t, a.post("https://docs.test/", strings.Repeat("x", 9_960_000)))
	b.signIn(g, w.adminToken("dana", "admin"))
	b.sees("5 refused, 1 permitted with its sub-agents", "last at", "9.96M of 10.5M, 52")
	b.visit("#/missions/" + child.ID)
	b.sees("an ancestor's egress bytes", "revoked")
	b.seesNo("It has no budget")
	equal(t, "activity comes first", evaluate[bool](b, `document.body.innerText.indexOf("Latest decisions") < document.body.innerText.indexOf("What it allows")`), true)

	b.confirm("Suspend", "Every gateway has stopped")
	w.cli("mission", "suspend", root.ID)
	w.cli("mission", "resume", root.ID)
	b.visit("#/missions")
	b.sees("suspended by dana")
	b.seesNo("its parent is active")
	w.cli("mission", "complete", root.ID)
	b.visit("#/missions/" + root.ID)
	b.sees("Ended")

	w.overwriteInLog("bad2.test", "\"\x00")
	b.visit("#/decisions")
	b.sees("The log is damaged")
}

func TestTheConsoleShowsTheTrueStateOfAnAnswer(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, m, _ := w.served("goal: First\n" + publishMission)
	b.signIn(g, w.adminToken("dana", "admin"))
	id, answer := w.hold(w.serve().agent(m), "words")
	b.visit("#/approvals/" + id)
	b.sees("Approve once")
	g.freeze(t)
	b.click("Approve once")
	b.sees("Sending your answer")
	g.signal(syscall.SIGKILL)
	b.sees("Your answer may not have arrived")

	w.cli("approvals", "approve", id)
	passes(t, receive(t, "the answer", answer))
	w.configure("listen", "{proxy: '127.0.0.1:0', admin: '"+g.Admin+"', dns: '127.0.0.1:0', http: '127.0.0.1:0', https: '127.0.0.1:0'}")
	w.serve()
	b.sees("has been used")
	b.seesNo("may not have arrived")

	b.visit("#/missions/" + m.ID)
	b.click("Revoke")
	b.sees("Revoke this Mission?")
	evaluate[bool](b, "history.back(), true")
	b.seesNo("Revoke this Mission?")
}

func TestTheConsoleOnAPhoneWithLargeTextAndALongGoal(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, m, a := w.served("goal: " + strings.Repeat("Publish the packet. ", 50) + "\n" + publishMission)
	b.signIn(g, w.adminToken("dana", "admin"))
	id, _ := w.hold(a, "words")
	b.look(360, "light")
	evaluate[string](b, `document.documentElement.style.fontSize = "150%"`)
	box := func(label, side string) float64 {
		b.until(control(label))
		return evaluate[float64](b, control(label)+".getBoundingClientRect()."+side)
	}
	b.visit("#/missions/" + m.ID)
	equal(t, "Revoke is on the first screen", box("Revoke", "bottom") < 760, true)
	equal(t, "Audit is whole", box("Audit", "right") <= 360, true)
	b.screenshot("large-mission-360")
	b.visit("#/approvals/" + id)
	equal(t, "the answers are apart", box("Approve once", "top")-box("Deny and suspend", "bottom") >= 44, true)
	b.screenshot("large-approval-360")
}
