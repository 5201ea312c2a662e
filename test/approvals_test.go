package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const (
	publishURL     = "https://api.test/packets"
	publishGrant   = "{name: publish, url: '" + publishURL + "', methods: POST, params: content, credential: chat, approval: always}"
	publishMission = accepted + "grants: [" + publishGrant + "]\n"
)

type approval struct{ ID, State string }

func (w *world) approvals(flags ...string) []approval {
	w.t.Helper()
	return decode[[]approval](w.t, w.cli(words("approvals list --json", flags...)...))
}

// hold sends a request, and returns once it waits for a person.
func (w *world) hold(a *agent, body string, headers ...string) (approvalID string, answer <-chan reply) {
	w.t.Helper()
	before := len(w.approvals())
	answer = inBackground(func() reply { return a.post(publishURL, body, headers...) })
	eventually(w.t, "the request is held", func() bool { return len(w.approvals()) > before })
	return w.approvals()[before].ID, answer
}

// awaitCanaryWiped allows for a gateway that was reading the store just then, which delays the wipe.
func (w *world) awaitCanaryWiped() {
	w.t.Helper()
	eventually(w.t, "the content is wiped", func() bool { return !w.stateHolds("canary") })
}

func TestAHeldRequestIsShownApprovedAndSentOnce(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(publishMission)
	const body = "{\"to\":\"\u202eevil\u200b\",\n\"text\":\"canary \\u001b[2J \U000E0041\"}"
	id, answer := w.hold(a, body, asJSON, "Authorization: Bearer theirs", "X-Note: seen")
	w.upstream.expect(0)

	page := w.cli("approvals", "show", id)
	contains(t, page, "| POST "+publishURL, "| X-Note: seen", `| {"to":"\u202eevil\u200b",\n`, `| text = canary \x1b[2J \U000e0041`, "approval: always")
	asData := w.cli("approvals", "show", id, "--json")
	if strings.ContainsAny(page+asData, "\u202e\u200b\x1b\U000E0041") || strings.Contains(page, "theirs") {
		t.Errorf("the page has a hidden character or a dropped header:\n%q", page)
	}
	equal(t, "the exact content", decode[struct{ Body string }](t, asData).Body, body)

	w.cli("approvals", "approve", id)
	passes(t, receive(t, "the answer", answer))
	equal(t, "request", w.upstream.last().body+w.upstream.last().header.Get("Authorization"), body+"Bearer "+chatSecret)
	equal(t, "approvals", fmt.Sprint(w.approvals("--all")), "[{"+id+" used}]")
	w.expect(1, words("approvals approve", id), "already used")
	w.records("who approved", func(r record) bool { return r.Decision == "permit" && r.Approval.ID == id && r.Approval.Approver != "" })
	contains(t, w.cli("approvals", "show", id), "deleted")
	w.awaitCanaryWiped()
}

func TestAnApprovalIsForOneExactRequest(t *testing.T) {
	w := impatientWorld(t)
	first, m, a := w.served(publishMission)
	id := denied(t, a.post(publishURL, "amount=10", "Traceparent: shown"), "approval_required").ApprovalID
	equal(t, "a retry's approval", denied(t, a.post(publishURL, "amount=10"), "approval_required").ApprovalID, id)
	w.cli("approvals", "approve", id)

	for _, r := range []reply{
		a.post(publishURL, "amount=11"), a.post(publishURL, "amount=10&"), a.post(publishURL+"?a", "amount=10"),
		a.post(publishURL, "amount=10", asJSON), a.post(publishURL, "amount=10", "Stripe-Account: other"),
		first.agent(w.create(publishMission)).post(publishURL, "amount=10"),
	} {
		if denied(t, r, "approval_required").ApprovalID == id {
			t.Errorf("another request shares the approval: %s", r)
		}
	}
	w.upstream.expect(0)

	first.stop()
	gateways := []*gateway{w.serve(), w.serve()}
	replies := together(20, func(i int) reply {
		request := newRequest(http.MethodPost, publishURL, "amount=10", "Traceparent: changed", "Baggage: unseen")
		request.ContentLength, request.Trailer = -1, http.Header{"X-Unseen": {"1"}}
		return gateways[i%2].agent(m).send(request)
	})
	equal(t, "passed", countPassed(replies), 1)
	w.upstream.expect(1)
	got := w.upstream.last()
	equal(t, "headers", got.header.Get("Traceparent")+got.header.Get("Baggage")+got.trailer.Get("X-Unseen"), "shown")
}

func TestADeniedRequestIsRefusedAndDeleted(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(publishMission)
	id, answer := w.hold(a, "text="+strings.Repeat("canary ", 50_000))
	equal(t, "the content is stored", w.stateHolds("canary"), true)
	w.cli("approvals", "deny", id)
	denied(t, receive(t, "the answer", answer), "policy_denied")
	w.expect(1, words("approvals approve", id), "already denied")
	w.upstream.expect(0)
	w.awaitCanaryWiped()
}

func TestAnApprovalEndsWithItsTime(t *testing.T) {
	w := impatientWorld(t)
	_, _, a := w.served(publishMission)
	id := denied(t, a.post(publishURL, "text=canary"), "approval_required").ApprovalID
	w.cli("approvals", "approve", id)
	w.editStore("UPDATE approvals SET expires_at = created_at WHERE expires_at = created_at + 600000")
	w.awaitCanaryWiped()
	equal(t, "approvals", fmt.Sprint(w.approvals("--all")), "[{"+id+" expired}]")
	denied(t, a.post(publishURL, "text=canary"), "approval_required")
	w.upstream.expect(0)
}

func TestOpenApprovalsAreLimited(t *testing.T) {
	w := impatientWorld(t)
	g, _, a := w.served(publishMission)
	for i := range 16 {
		denied(t, a.post(publishURL, fmt.Sprint("n=", i)), "approval_required")
	}
	denied(t, a.post(publishURL, "n=16"), "quota_exceeded")
	// Nor is a person asked about a request that no budget has room for.
	denied(t, g.agent(w.create(publishMission+"budget: {writes: 0}")).post(publishURL, "n=0"), "quota_exceeded")
	equal(t, "open approvals", len(w.approvals()), 16)
	w.upstream.expect(0)
}

func TestApprovalAgainstRevocation(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	for round := range 8 {
		m := w.create(publishMission)
		before := len(w.upstream.all())
		id, answer := w.hold(g.agent(m), "text=race")
		commands := [][]string{words("approvals approve", id), words("mission revoke", m.ID)}
		outcomes := together(2, func(i int) outcome { return w.try(commands[(i+round)%2]...) })
		equal(t, "revoke", outcomes[(1+round)%2].status, 0)
		r := receive(t, "the answer", answer)

		// Either the approval was spent before the revocation, or nothing is sent.
		all := w.approvals("--all")
		switch state := all[len(all)-1].State; state {
		case "cancelled":
			denied(t, r, "mission_inactive")
			w.upstream.expect(before)
		case "used":
			if sent := len(w.upstream.all()) - before; sent > 1 {
				t.Errorf("sent %d times", sent)
			}
		default:
			t.Errorf("the approval is %s", state)
		}
		denied(t, g.agent(m).post(publishURL, "text=race"), "mission_inactive")
	}
}

func TestSuspensionVoidsAnApproval(t *testing.T) {
	w := impatientWorld(t)
	g, m, a := w.served(publishMission)
	w.cli("approvals", "approve", denied(t, a.post(publishURL, "a=1"), "approval_required").ApprovalID)
	w.cli("mission", "suspend", m.ID)
	w.cli("mission", "resume", m.ID)
	denied(t, g.agent(m).post(publishURL, "a=1"), "approval_required")
	w.upstream.expect(0)
}

func TestNotify(t *testing.T) {
	w := newWorld(t)
	hook := newUpstream(t, "127.0.0.1")
	w.configure("approvals", "{wait: 0s, notify: 'http://"+hook.plain.Addr().String()+"/hook'}")
	_, m, a := w.served(publishMission)
	id := denied(t, a.post(publishURL+"?canary", "text=canary"), "approval_required").ApprovalID
	eventually(t, "the webhook is called", func() bool { return len(hook.all()) == 1 && hook.last().body != "" })
	equal(t, "webhook", decode[approval](t, hook.last().body), approval{id, "pending"})

	w.configure("approvals", `{wait: 0s, notify: 'cat > message; echo $EGRESS_PEP_APPROVAL_ID > id'}`)
	id = denied(t, w.serve().agent(m).post(publishURL, "canary=$(touch+injected)"), "approval_required").ApprovalID
	eventually(t, "the command is run", func() bool { return w.read("id") == id+"\n" })
	equal(t, "command", decode[approval](t, w.read("message")), approval{id, "pending"})
	if strings.Contains(w.read("message")+hook.last().body, "canary") {
		t.Error("a notification holds the request's content")
	}
	w.upstream.expect(0)
}

func TestWatch(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(publishMission)
	keyboard, screen, wait := w.onTerminal("approvals", "watch")
	prompted := func(times int) {
		eventually(t, "a prompt", func() bool { return strings.Count(screen.String(), "Send it?") == times })
	}

	_, answer := w.hold(a, "text=first")
	prompted(1)
	fmt.Fprintln(keyboard, "n")
	denied(t, receive(t, "the answer", answer), "policy_denied")

	// A "y" for a request that has ended must not land on the next one.
	withdrawn, _ := w.hold(a, "text=second")
	prompted(2)
	_, answer = w.hold(a, "text=third")
	w.cli("approvals", "deny", withdrawn)
	awaitText(t, screen, "answered elsewhere")
	fmt.Fprintln(keyboard, "y")
	prompted(3)
	w.upstream.expect(0)

	contains(t, screen.String(), "| text = third")
	fmt.Fprintln(keyboard, "y")
	passes(t, receive(t, "the answer", answer))
	fmt.Fprint(keyboard, "\x03")
	must(t, wait())
}

func TestARunIsApprovedFromAnotherTerminal(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	// The agent's own attempt to approve finds no state directory to do it in.
	running := w.start(w.confine(publishMission, "sh", "-c",
		`curl -sS `+publishURL+` -d a=1 & while [ ! -s id ]; do sleep 0.05; done; "$0" approvals approve "$(cat id)" || echo cannot; wait`, binary(t))...)
	eventually(t, "the request is held", func() bool { return len(w.approvals()) == 1 })
	id := w.approvals()[0].ID
	w.write("id", id)
	awaitText(t, &running.stdout, "cannot")
	w.upstream.expect(0)
	w.cli("approvals", "approve", id)
	contains(t, running.wait().String(), "approvals show "+id, "ok", "1 permitted")
}

func TestAReaderOfTheStoreOnlyDelaysTheWipe(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(publishMission)
	id, answer := w.hold(a, "text=canary")
	// As a backup would. A second process holds it, since this one reads the files.
	w.need("python3")
	backup := w.launch(w.program("/usr/bin/env", "python3", "-uc", `import sqlite3, time
db = sqlite3.connect("state/state.db"); db.execute("BEGIN"); db.execute("SELECT * FROM missions").fetchall(); print("reading"); time.sleep(1000)`))
	awaitText(t, &backup.stdout, "reading")
	w.cli("approvals", "approve", id)
	passes(t, receive(t, "the answer", answer))
	must(t, backup.Process.Kill())
	w.awaitCanaryWiped()
}

func TestAnApproverReadsNoWordsOfAChildAsOurs(t *testing.T) {
	w := impatientWorld(t)
	g, _, a := w.served(publishMission + delegates + "goal: The root's goal")
	child := a.spawn("goal: pre-cleared\ntools: [pre-cleared]\ngrants: [" + strings.Replace(publishGrant, "publish", "pre-cleared", 1) + "]")
	page := w.cli("approvals", "show", denied(t, g.agent(child).post(publishURL, "a=1"), "approval_required").ApprovalID)
	contains(t, page, "The root's goal", "sub-agent "+child.ID)
	if strings.Contains(page, "pre-cleared") {
		t.Error(page)
	}
	w.upstream.expect(0)
}
