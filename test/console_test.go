package test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestTheConsoleApprovesAHeldRequestWhichArrivesOnce(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, _, a := w.served("goal: Publish the packet\n" + publishMission)
	b.signIn(g, w.adminToken("carol", "approver"))
	const body = `{"title":"Q3 packet"}`
	id, answer := w.hold(a, body, asJSON, "X-Note: seen")
	b.until(`document.title.startsWith("(1)")`)
	b.press("Approvals")
	b.press("https://api.test")
	b.sees("POST "+publishURL, body, "X-Note", "approval: always", "Publish the packet", "21 bytes, all shown")
	w.upstream.expect(0)

	b.press("Approve once")
	passes(t, receive(t, "the answer", answer))
	b.sees("Answered by carol", "has been used")
	equal(t, "what arrived", w.upstream.last().body, body)

	again, answer := w.hold(a, body, asJSON, "X-Note: seen")
	equal(t, "the repeat has an approval of its own", again != id, true)
	b.visit("#/approvals/" + again)
	b.click("Deny")
	denied(t, receive(t, "the answer", answer), "policy_denied")
	b.sees("Nothing was sent")
	w.upstream.expect(1)
}

func TestTheConsoleCutsALiveStreamAfterAConfirmation(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, m, a := w.served("goal: Follow the feed\n" + payMission)
	other := w.create("goal: Keep going\n" + payMission)
	lines, ended := w.upstream.stream("/events")
	stream := a.open("https://docs.test/events")
	b.signIn(g, w.adminToken("dana", "admin"))
	b.press("Follow the feed")

	b.press("Revoke")
	b.sees("Revoke this Mission?", m.ID)
	b.do(chromedp.KeyEvent("\r"))
	b.seesNo("Revoke this Mission?")
	lines <- "Enter alone cancels"
	nextLine(t, stream, "Enter alone cancels")

	b.press("Revoke")
	b.sees("Revoke this Mission?")
	b.press("Revoke")
	b.sees("Every gateway has stopped", m.ID+" is revoked")
	denied(t, a.get("https://docs.test/"), "mission_inactive")
	receive(t, "the upstream sees the cut", ended)
	if rest, err := io.ReadAll(stream); err == nil || len(rest) > 0 {
		t.Errorf("the stream went on with %q, %v", rest, err)
	}
	b.click("Close")
	b.sees("revoked by dana")

	b.visit("#/missions/" + other.ID)
	for _, step := range [][2]string{{"Suspend", "suspended"}, {"Resume", "active"}} {
		b.click(step[0])
		b.sees(step[0] + " this Mission?")
		b.click(step[0])
		b.sees(other.ID + " is " + step[1])
		equal(t, "the state", w.show(other.ID).State, step[1])
		b.click("Close")
	}
	b.visit("#/missions")
	b.click("Revoke all")
	b.sees("Revoke every Mission?")
	b.click("Revoke all")
	b.sees("Every gateway has stopped", "Revoked 1 Mission")
	denied(t, g.agent(other).get("https://docs.test/"), "mission_inactive")
	w.upstream.expect(1)
}

func TestTheConsoleSaysNoGatewayHasStoppedUntilThatIsSo(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	w.configure("lease", "1m")
	g, m, _ := w.served(payMission)
	frozen := w.serve()
	b.signIn(g, w.adminToken("dana", "admin"))
	b.visit("#/missions/" + m.ID)
	b.click("Suspend")
	b.sees("Suspend this Mission?")
	frozen.freeze(t)
	b.click("Suspend")
	b.sees("suspended by dana", "Waiting for every gateway")
	b.seesNo("has stopped")
	frozen.signal(syscall.SIGCONT)
	b.sees("Every gateway has stopped")
	b.click("Close")

	b.click("Revoke")
	b.sees("Revoke this Mission?")
	g.stop()
	b.click("Revoke")
	b.sees("may not have been stopped", "may be out of date")
}

func TestWhatAnAgentWroteStaysTextInTheConsole(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	const markup = `<img src=x onerror="window.ran=1"><a href=//bad.test>here</a>`
	g, m, a := w.served("delegation: {max_depth: 1, max_children: 1}\n" + publishMission)
	child := decode[issued](t, a.post("http://mission.internal/children", fmt.Sprintf("goal: '%s'\ngrants: [%s]", markup, strings.Replace(publishGrant, "publish", "'"+markup+"'", 1))).body)
	id, _ := w.hold(g.agent(child), url.Values{"to": {markup}, markup: {"\u202eevil\u200b"}}.Encode(), "Content-Type: application/x-www-form-urlencoded", "X-Note: "+markup)
	denied(t, g.agent(child).get("https://api.test/"+url.PathEscape(markup)), "out_of_authority")
	w.cli("mission", "taint", m.ID, "--reason", markup)

	b.signIn(g, w.adminToken("dana", "admin"))
	for _, place := range []string{"#/missions", "#/missions/" + child.ID, "#/decisions?host=" + url.QueryEscape(markup), "#/approvals/" + id} {
		b.visit(place)
		b.until("(document.body.innerText + document.querySelector('[name=host]')?.value).includes(" + literal(markup) + ")")
		equal(t, "what "+place+" made of it", evaluate[string](b, `[window.ran, ...document.querySelectorAll('main img, a:not([href^="#/"])')].join("")`), "")
	}
	b.sees("U+202Eevil", "U+200B")
	equal(t, "hidden characters on the page", strings.ContainsAny(b.text(), "\u202e\u200b"), false)
	equal(t, "a slip in our own script", evaluate[string](b, `try { document.body.innerHTML = "<b>" } catch (refusal) { refusal.name }`), "TypeError")
	equal(t, "a call to elsewhere", evaluate[string](b, fmt.Sprintf(`fetch("http://%s/provoked", {mode: "no-cors"}).then(() => "sent", () => "refused")`, w.upstream.plain.Addr())), "refused")

	// What is too long to draw at once is said to be so, beside the button.
	id, _ = w.hold(a, strings.Repeat(" ", 150_000)+"the end", "Content-Type: text/plain")
	b.visit("#/approvals/" + id)
	b.sees("only 66% of it is shown")
	b.click("Show more")
	b.sees("the end", "150,007 bytes, all shown")
	id, _ = w.hold(a, "a\xff\\", "Content-Type: application/octet-stream")
	b.visit("#/approvals/" + id)
	b.sees(`a\xff\x5c`)
	w.upstream.expect(0)
}

func TestAViewerCannotApproveOrStopInTheConsole(t *testing.T) {
	w := newWorld(t)
	b := newBrowser(t)
	g, m, a := w.served("goal: Publish the packet\n" + publishMission)
	id, _ := w.hold(a, "private words")
	b.do(chromedp.Navigate("http://" + g.Admin))
	b.enter("token", m.Token)
	b.until(`document.querySelector(".problem").innerText`)
	b.signIn(g, w.adminToken("vic", "viewer"))
	for place, shown := range map[string]string{"#/missions": "Publish the packet", "#/missions/" + m.ID: "What it allows", "#/approvals/" + id: "only an approver"} {
		b.visit(place)
		b.sees(shown)
		equal(t, "the buttons of "+place, evaluate[string](b, `[...document.querySelectorAll("main button:not([hidden])")].map((c) => c.innerText).join()`), "")
		equal(t, "the request is on "+place, strings.Contains(b.text(), "private words"), false)
	}
	// The missing button is a courtesy. It is the API that refuses.
	for _, path := range []string{"approvals/" + id + "/approve", "revoke-all"} {
		equal(t, path, evaluate[int](b, `import("./api.js").then((api) => api.post("`+path+`")).then(() => 200, (problem) => problem.status)`), 403)
	}
	equal(t, "the approval", w.approvals()[0].State, "pending")
	w.upstream.expect(0)

	w.cli("admin", "token", "revoke", "vic")
	b.sees("Sign in")
	equal(t, "the token that is kept", evaluate[string](b, `sessionStorage.getItem("egress-pep token") + document.cookie`), "")
}

// console starts `egress-pep console`, and returns its first link.
func (w *world) console(flags ...string) (_ *process, enter io.Writer, link string) {
	command := w.program(binary(w.t), words("console", flags...)...)
	enter, err := command.StdinPipe()
	must(w.t, err)
	p := w.launch(command)
	eventually(w.t, "the console prints its link", func() bool { return strings.HasSuffix(p.stdout.String(), "\n") })
	return p, enter, strings.TrimSpace(p.stdout.String())
}

func TestTheConsoleOpensByAOneTimeLinkForThoseWhoOnlyRun(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	b := newBrowser(t)
	w.env = append(w.env, "BROWSER="+w.write("browser", "#!/bin/sh\necho \"$@\" >opened\n"))
	console, enter, link := w.console()
	eventually(t, "a browser is started", func() bool { return strings.HasSuffix(w.read("opened"), "\n") })
	page := strings.TrimSpace(w.read("opened"))
	equal(t, "where the browser's one argument leads", filepath.Dir(page), w.stateDir)
	b.do(chromedp.Navigate("file://" + page))
	b.sees("No Mission is active")
	equal(t, "the address keeps the secret", strings.Contains(evaluate[string](b, "location.href"), "link="), false)

	agent := w.start("run", "--mission", w.write("mission.yaml", "goal: Publish the packet\n"+publishMission), "--", "sh", "-c", "curl -s -d words "+publishURL+"; sleep 600")
	b.click("Approvals")
	b.click("https://api.test")
	b.click("Approve once")
	b.sees("has been used")
	second := b.another()
	second.do(chromedp.Navigate(strings.Split(link, "#")[0]))
	second.click("Revoke all")
	second.sees("Revoke every Mission?")
	second.click("Revoke all")
	second.sees("Every gateway has stopped")
	equal(t, "the agent's status", agent.wait().status != 0, true)
	w.upstream.expect(1)

	second.click("Close")
	second.click("Sign out")
	b.sees("press Enter")
	second.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	second.sees("This link has been used")
	_, err := io.WriteString(enter, "\n")
	must(t, err)
	eventually(t, "a new link is printed", func() bool { return strings.Count(console.stdout.String(), "\n") == 2 })
	evaluate[string](second, "location.href = "+literal(strings.Fields(console.stdout.String())[1]))
	second.sees("Sign out")

	must(t, console.Process.Signal(syscall.SIGINT))
	equal(t, "the console's status", console.wait().status, 0)
	if _, err := os.Stat(page); err == nil {
		t.Error("the file with the link is left behind")
	}
}

func TestALinkGivesOneSessionOfItsRole(t *testing.T) {
	w := newWorld(t)
	w.expect(2, words("console --role root"), "viewer, approver or admin")
	w.expect(2, words("console --server https://gateway.test"), "in a browser")
	m := w.create(payMission)
	_, _, link := w.console("--role", "viewer")
	base, secret, _ := strings.Cut(link, "/console/#link=")
	client := &agent{t: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	for _, credentials := range []string{"Bearer", "Bearer " + secret, "Bearer " + w.adminToken("dana", "admin")} {
		equal(t, "a call without a session", client.get(base+"/v1/missions", "Authorization: "+credentials).code, 401)
	}
	replies := together(8, func(int) reply { return client.post(base+"/console/session", "", "Authorization: Bearer "+secret) })
	equal(t, "sessions", countPassed(replies), 1)
	for _, r := range replies {
		if r.code == http.StatusOK {
			session := "Authorization: Bearer " + decode[struct{ Token string }](t, r.body).Token
			contains(t, passes(t, client.get(base+"/v1/missions", session)).body, m.ID)
			equal(t, "a viewer's revocation", client.post(base+"/v1/revoke-all", "", session).code, 403)
		}
	}
	equal(t, "the state", w.show(m.ID).State, "active")
}

func TestTheAdminListenerRefusesOtherSitesAndNames(t *testing.T) {
	w := newWorld(t)
	w.configure("admin", "{hosts: Console.test}")
	g, m, _ := w.served(payMission)
	client, token := g.newAgent(), "Authorization: Bearer "+w.adminToken("dana", "admin")
	send := func(line, host string, headers ...string) reply {
		method, path, _ := strings.Cut(line, " ")
		request := newRequest(method, "http://"+g.Admin+path, "", append(headers, token)...)
		request.Host = host
		r := client.send(request)
		if r.code == http.StatusForbidden || r.code == http.StatusMisdirectedRequest {
			r.Reason = decode[struct{ Reason string }](t, r.body).Reason
		}
		return r
	}
	for _, line := range []string{"POST /v1/revoke-all", "GET /v1/missions", "GET /console/", "GET /console/main.js"} {
		for _, host := range []string{"bad.test", "127.0.0.1.bad.test:3129", "localhost.bad.test"} {
			equal(t, line+" at "+host, send(line, host).Reason, "foreign_host")
		}
		for _, header := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: http://127.0.0.1:8080", "Origin: null"} {
			equal(t, line+" with "+header, send(line, g.Admin, header).Reason, "cross_site")
		}
	}
	followed := []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}
	equal(t, "a form of another site", send("POST /v1/revoke-all", g.Admin, followed...).Reason, "cross_site")
	equal(t, "the state", w.show(m.ID).State, "active")

	contains(t, passes(t, send("GET /console/", g.Admin, followed...)).header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	for _, host := range []string{"localhost:8000", "[::1]:3129", "console.test"} {
		passes(t, send("GET /v1/missions", host, "Origin: http://"+host))
	}
	equal(t, "a file that is not the console's", send("GET /console/%2e%2e/console.go", g.Admin).code, 404)
}
