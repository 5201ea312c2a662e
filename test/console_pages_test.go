package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// office is a gateway on which several agents have been at work.
type office struct {
	*world
	gateway        *gateway
	packet, triage issued
	approvalID     string
}

func newOffice(w *world) *office {
	w.pin("erp.example.com", "chat.example.com", "board.example.com", "api.docs.example.com", "tickets.example.com")
	w.configure("credentials", "{chat: {hosts: [chat.example.com, board.example.com], env: CHAT_TOKEN}, erp: {hosts: erp.example.com, file: erp.secret}}")
	g := w.serve()
	o := &office{world: w, gateway: g}
	idle := w.create("goal: Update the lockfile and run the tests\nsubject: ci\ntools: []\nexpires_in: 25m\ngrants: {url: 'https://tickets.example.com/builds/**', legs: []}")
	w.cli("mission", "suspend", idle.ID)
	o.triage = w.create(accepted + `goal: Triage yesterday's support tickets
subject: bob@example.com
expires_in: 4h
budget: {writes: 50}
grants: {name: tickets, url: 'https://tickets.example.com/**', methods: [GET, POST], params: content, legs: [private_data]}`)
	o.packet = w.create(accepted + `goal: Draft the Q3 board packet and notify the audit committee
subject: alice@example.com
budget: {writes: 20, egress_bytes: 5MB}
delegation: {max_depth: 1, max_children: 4}
grants:
  - {name: financials, url: 'https://erp.example.com/q3/**', legs: [private_data], credential: erp}
  - {name: sources, url: 'https://api.docs.example.com/**'}
  - name: notify
    url: https://chat.example.com/api/notify
    methods: POST
    credential: chat
    params: {group: audit-committee, text: {content: true, max_bytes: 4000}}
    max_calls: 3
  - {name: publish, url: 'https://board.example.com/packets', methods: POST, params: content, credential: chat, approval: always}`)
	child := w.create("goal: Collect last year's filings\nexpires_in: 20m\ngrants: {name: sources, url: 'https://api.docs.example.com/filings/**', max_calls: 10}", "--parent", o.packet.ID)

	t, a := w.t, g.agent(o.packet)
	for i := range 12 {
		passes(t, g.agent(o.triage).post(fmt.Sprintf("https://tickets.example.com/%d/label", 4100+i), "billing"))
	}
	passes(t, a.get("https://erp.example.com/q3/revenue"))
	for year := range 4 {
		passes(t, g.agent(child).get(fmt.Sprintf("https://api.docs.example.com/filings/%d", 2020+year)))
	}
	denied(t, a.get("https://paste.example.net/"), "out_of_authority")
	denied(t, a.post("https://chat.example.com/api/notify", `{"group":"everyone","text":"Q3 is up"}`, asJSON), "parameter_violation")
	passes(t, a.post("https://chat.example.com/api/notify", `{"group":"audit-committee","text":"Ready"}`, asJSON))
	go a.post("https://board.example.com/packets", "{\n  \"title\": \"Q3 board packet\",\n  \"share_with\": [\"board\", \"audit\u200b-committee\"]\n}", asJSON)
	eventually(t, "the request is held", func() bool { return len(w.approvals()) == 1 })
	o.approvalID = w.approvals()[0].ID
	return o
}

func TestEveryPageOfTheConsoleFitsAPhoneAndBothSchemes(t *testing.T) {
	w := newWorld(t)
	b, o := newBrowser(t), newOffice(w)
	b.signIn(o.gateway, w.adminToken("alice", "admin"))
	for name, page := range map[string]struct {
		place string
		shows []string
	}{
		"missions":  {"#/missions", []string{"3 active, 1 suspended", "Collect last year's filings", "4 of 10", "12 of 50", "left", "by a response from https://api.docs.example.com"}},
		"mission":   {"#/missions/" + o.packet.ID, []string{"What it allows", "audit-committee", "1 of 3", "Collect last year's filings", "4 of 10", "parameter_violation"}},
		"decisions": {"#/decisions", []string{"newest first", "18 permitted", "2 refused", "at the rule params.group of notify"}},
		"approvals": {"#/approvals", []string{"https://board.example.com", "approval: always"}},
		"approval":  {"#/approvals/" + o.approvalID, []string{"share_with[1]", "Approve once"}},
		"audit":     {"#/audit", []string{"intact", "What the gateway mediates", "erp.example.com", "On E2B"}},
	} {
		b.visit(page.place)
		b.sees(page.shows...)
		backgrounds := map[string]bool{}
		for _, scheme := range []string{"light", "dark"} {
			for _, width := range []int64{1280, 360} {
				b.look(width, scheme)
				backgrounds[evaluate[string](b, "getComputedStyle(document.body).backgroundColor")] = true
				equal(t, fmt.Sprintf("what sticks out of %s at %d", name, width), evaluate[string](b, fmt.Sprintf(
					`[...document.querySelectorAll("body *")].filter((e) => e.getBoundingClientRect().right > %d).map((e) => e.tagName + "." + e.className).join()`, width)), "")
				b.screenshot(fmt.Sprintf("%s-%s-%d", name, scheme, width))
			}
		}
		equal(t, "backgrounds of "+name, len(backgrounds), 2)
	}
	equal(t, "what was loaded from elsewhere", evaluate[string](b, `performance.getEntriesByType("resource").map((r) => r.name).filter((url) => !url.startsWith(origin + "/")).join()`), "")

	b.visit("#/missions/" + o.packet.ID)
	b.click("Revoke")
	b.sees("Revoke this Mission?")
	b.screenshot("confirm-dark-360")
	b.click("Revoke")
	b.sees("Every gateway has stopped")
	b.look(1280, "light")
	b.screenshot("stopped-light-1280")
	b.click("Close")
	b.click("Sign out")
	b.sees("Admin token")
	b.screenshot("sign-in-light-1280")
}

func TestTheConsolesDecisionsAreLiveFilteredAndPaged(t *testing.T) {
	w := newWorld(t)
	b, o := newBrowser(t), newOffice(w)
	b.signIn(o.gateway, w.adminToken("vic", "viewer"))
	rows := func(n int) { b.until(fmt.Sprintf(`document.querySelectorAll(".decisions > li").length === %d`, n)) }
	b.visit("#/decisions")
	rows(20)
	b.enter("host", "Chat.example.com")
	rows(2)
	b.sees("1 permitted", "1 refused")
	b.visit("#/decisions?outcome=deny")
	rows(2)
	denied(t, o.gateway.agent(o.triage).get("https://late.example.net/"), "out_of_authority")
	rows(3)
	b.enter("mission", o.triage.ID)
	rows(1)
	equal(t, "the address", evaluate[string](b, "location.hash"), "#/decisions?mission="+o.triage.ID+"&outcome=deny")

	// The short form is the one that the pages show.
	b.visit("#/decisions?mission=" + o.triage.ID[:12])
	rows(13)
	b.press("late.example.net")
	b.sees("Evaluation", "Go live")
	b.screenshot("decision-light-1280")
	a := o.gateway.agent(o.triage)
	for range 45 {
		passes(t, a.get("https://tickets.example.com/"))
	}
	// A live page would have changed in this time.
	evaluate[bool](b, "new Promise((done) => setTimeout(done, 2000, true))")
	b.sees("12 permitted")
	rows(13)
	b.press("Go live")
	b.sees("57 permitted")
	rows(50)
	b.press("Older")
	rows(8)
	b.sees("/4100/label")
}

func TestTheConsoleFindsMissionsAndShowsABrokenChain(t *testing.T) {
	w := newWorld(t)
	b, g := newBrowser(t), w.serve()
	token := w.adminToken("dana", "admin")
	for i := range 30 {
		equal(t, "created", g.adminAPI(token).send("POST /v1/missions", fmt.Sprintf("goal: Job %02d\ntools: []", i), asYAML).code, 201)
	}
	b.signIn(g, token)
	b.sees("30 active", "Job 29")
	b.seesNo("Job 00")
	b.press("Older")
	b.sees("Job 00")
	// A page whose Missions have all ended gives way to the one before.
	for _, id := range evaluate[[]string](b, `[...document.querySelectorAll(".tree > li")].map((item) => item.dataset.key)`) {
		w.cli("mission", "complete", id)
	}
	b.sees("Job 29")
	b.enter("text", "job 17")
	b.sees("Job 17")
	b.seesNo("Job 16")
	b.visit("#/missions/msn_none")
	b.sees("There is no such Mission")

	b.visit("#/audit")
	b.sees("intact")
	w.overwriteInLog("dana", "anna")
	b.press("Verify again")
	b.sees("The log is not as it was written", "record 1")
}

func (w *world) overwriteInLog(text, with string) {
	files, err := filepath.Glob(filepath.Join(w.stateDir, "audit", "*.jsonl"))
	must(w.t, err)
	content, err := os.ReadFile(files[0])
	must(w.t, err)
	file, err := os.OpenFile(files[0], os.O_WRONLY, 0)
	must(w.t, err)
	_, err = file.WriteAt([]byte(with), int64(strings.Index(string(content), text)))
	must(w.t, err)
	must(w.t, file.Close())
}
