package test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

const (
	mailURL    = "https://api.test/mail"
	mailToBob  = "to=bob@corp.test&text=hello"
	poisonURL  = "https://docs.test/poison"
	mailGrants = `
grants:
  - {name: sources, url: "https://docs.test"}
  - {name: ledger, url: "https://erp.test", legs: [private_data], credential: erp}
  - name: mail
    url: https://api.test/mail
    methods: POST
    legs: [external_comm]
    params: {to: {domain: corp.test}, text: {content: true}}
`
	mailMission = accepted + mailGrants
)

// impatientWorld refuses a request that needs approval at once, instead of holding it.
func impatientWorld(t *testing.T) *world {
	w := newWorld(t)
	w.configure("approvals", "{wait: 0s}")
	return w
}

func TestTaintGatesUnnamedWrites(t *testing.T) {
	w := impatientWorld(t)
	g, m, a := w.served(mailMission + notifyGrant + `
  - {url: "https://api.test/inbox/*", methods: POST, params: content}
  - {url: "https://api.test/free", methods: POST, params: any}
  - {url: "https://api.test/content", methods: POST, params: content}
  - {url: "https://api.test/inside/**", methods: POST, params: any, legs: [private_data]}`)
	passes(t, a.get("https://erp.test/"))
	passes(t, a.post(mailURL, mailToBob))
	equal(t, "tainted by trusted sources", w.show(m.ID).Tainted, false)

	passes(t, a.get(poisonURL))
	g.signal(syscall.SIGKILL)
	g.wait()
	equal(t, "tainted after a crash", w.show(m.ID).Tainted, true)
	a = w.serve().agent(m)
	r := denied(t, a.post(mailURL, mailToBob), "approval_required")
	denied(t, a.post("https://api.test/inbox/bob", "a=1"), "approval_required")
	denied(t, a.post("https://api.test/free", "to=bob"), "approval_required")
	w.upstream.expect(3)
	decision := w.recordOf("decision", r)
	equal(t, "recorded", fmt.Sprint(decision.Legs, decision.Taint), "[external_comm] {true session}")

	passes(t, a.post(notifyURL, goodNotice))
	passes(t, a.post("https://api.test/content", "a=1"))
	passes(t, a.post("https://api.test/inside/x", "a=1"))
	passes(t, a.get(poisonURL+"?exact-hosts=are-named"))
}

func TestTrustNamesOneValue(t *testing.T) {
	w := impatientWorld(t)
	_, m, a := w.served(mailMission + "  - {url: 'https://api.test/free', methods: POST, params: any}")
	w.cli("mission", "taint", m.ID, "--reason", "a pasted e-mail")
	contains(t, w.cli("mission", "show", m.ID), "by a pasted e-mail")
	w.cli("mission", "trust", m.ID, "to=bob@corp.test", "to=eve@bad.test", "text=carol@corp.test")

	denied(t, a.post(mailURL, "to=carol@corp.test&text=hello"), "approval_required")
	denied(t, a.post(mailURL, mailToBob+"&to=carol@corp.test"), "approval_required")
	denied(t, a.post(mailURL, "to=eve@bad.test&text=hello"), "parameter_violation")
	denied(t, a.post("https://api.test/free", mailToBob), "approval_required")
	w.upstream.expect(0)
	passes(t, a.post(mailURL, mailToBob))
	passes(t, a.post("https://api.test/free", `{"to":["bob@corp.test"]}`, asJSON))
	w.records("granularity parameter", func(r record) bool { return r.Decision == "permit" && r.Taint.Granularity == "parameter" })
	w.expect(2, words("mission trust", m.ID, "bob"), "NAME=VALUE")
}

func TestOnTaintDenyAsksNobody(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(mailMission + "on_taint: deny\ntools: [web.search]")
	denied(t, a.post(mailURL, mailToBob), "policy_denied")
	equal(t, "approvals", len(w.approvals("--all")), 0)
	w.upstream.expect(0)
}

func TestTaintIsCommittedBeforeTheResponseStarts(t *testing.T) {
	w := newWorld(t)
	w.upstream.stream("/poison")
	_, m, a := w.served(mailMission)
	a.open(poisonURL)
	equal(t, "tainted once the head is in", w.show(m.ID).Tainted, true)
}

func TestTaintOnOneGatewayStopsASendOnAnother(t *testing.T) {
	w := impatientWorld(t)
	reader, sender := w.serve(), w.serve()
	const rounds = 15
	for range rounds {
		m := w.create(mailMission)
		reads, sends := reader.agent(m), sender.agent(m)
		// The sender now has the Mission, untainted, in memory, and a connection open.
		passes(t, sends.post(mailURL, mailToBob))
		passes(t, reads.get(poisonURL))
		denied(t, sends.post(mailURL, mailToBob), "approval_required")
	}
	w.upstream.expect(2 * rounds)
}

func TestABodyFinishedAfterTaintIsGated(t *testing.T) {
	w := impatientWorld(t)
	g, m, _ := w.served(mailMission)
	c := g.secure(g.tunnel(m, "api.test:443"), "api.test")
	head := fmt.Sprintf("POST /mail HTTP/1.1\nHost: api.test\n%s\nExpect: 100-continue\nContent-Length: %d\n\n", asForm, len(mailToBob))
	equal(t, "interim status", c.ask(head).code, http.StatusContinue)
	passes(t, w.serve().agent(m).get(poisonURL))
	denied(t, c.ask(mailToBob), "approval_required")
	w.upstream.expect(1)
}

func TestBrowsing(t *testing.T) {
	w := publicWorld(t)
	if w == nil {
		return
	}
	w.configure("approvals", "{wait: 0s}")
	port := portOf(w.upstream.secure)
	site := func(i int) string { return fmt.Sprintf("https://site-%d.test:%s/", i, port) }
	web := "grants: {url: 'https://*:" + port + "'}\n"

	// With no private data there is nothing to leak, and nobody is asked.
	g, _, a := w.served(web + "tools: []")
	for i := range 150 {
		passes(t, a.get(site(i)))
	}
	equal(t, "approvals", len(w.approvals("--all")), 0)

	// With it, each new host needs a person once, before it is even looked up.
	a = g.agent(w.create(web + accepted))
	passes(t, a.get(site(0)))
	r := denied(t, a.get(site(999)), "approval_required")
	w.upstream.expect(151)
	equal(t, "looked up", strings.Contains(w.upstream.asked(), "site-999"), false)
	contains(t, w.cli("approvals", "show", r.ApprovalID), "later reads of site-999.test")
	w.cli("approvals", "approve", r.ApprovalID)
	passes(t, a.get(site(999)))
	passes(t, a.get(site(999)+"another-page"))
	takenBack := denied(t, a.get(site(998)), "approval_required").ApprovalID
	w.cli("approvals", "approve", takenBack)
	w.cli("approvals", "deny", takenBack)
	denied(t, a.get(site(998)+"another-page"), "approval_required")
	w.upstream.expect(153)
}
