package test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	contactsURL    = "https://erp.test/contacts"
	inboxURL       = "https://docs.test/inbox"
	madeURL        = "https://api.test/tickets"
	captureMission = "version: 2\n" + accepted + `delegation: {max_depth: 1}
grants:
  - {name: contacts, url: "` + contactsURL + `", legs: [private_data], credential: erp, capture: {people: results.email}}
  - {name: add, url: "` + contactsURL + `", methods: POST, legs: [private_data], params: content}
  - {name: inbox, url: "` + inboxURL + `", capture: {people: from}}
  - {name: mail, url: "` + mailURL + `", methods: POST, legs: [external_comm], params: {to: {from: people}, text: {content: true}}}
  - {name: open, url: "` + madeURL + `", methods: POST, params: {title: {content: true}}, capture: {mine: {path: id, trusted: true}}}
  - {name: update, url: "` + madeURL + `/{mine}", methods: PATCH, params: {title: {content: true}}}
  - {name: close, url: "` + madeURL + `/{mine}", methods: DELETE, params: {}, approval: tainted}
`
)

func answerJSON(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body)
	}
}

func succeeds(t *testing.T, r reply) {
	t.Helper()
	if r.err != nil || r.code/100 != 2 {
		t.Fatalf("got %s", r)
	}
}

// mockCRM serves an address book that keeps what it is sent in lower case, an inbox and tickets.
func (w *world) mockCRM() {
	var mu sync.Mutex
	contacts := []string{`{"email":"bob@corp.test"}`}
	w.upstream.routes.HandleFunc("erp.test/contacts", func(out http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if email := r.FormValue("email"); email != "" {
			contacts = append(contacts, fmt.Sprintf(`{"email":%q}`, strings.ToLower(email)))
		}
		answerJSON(`{"results":[`+strings.Join(contacts, ",")+`]}`)(out, r)
	})
	w.upstream.routes.HandleFunc("docs.test/inbox", answerJSON(`[{"from":"eve@bad.test"},{"from":"bob@corp.test"}]`))
	w.upstream.routes.HandleFunc("api.test/tickets", answerJSON(`{"id":4711,"author":{"id":5}}`))
}

func (w *world) permitUnder(grant string) record {
	w.t.Helper()
	return w.records("a permit under "+grant, func(r record) bool { return r.Decision == "permit" && r.Grant == grant })[0]
}

func mailTo(address string) string { return "text=hello&to=" + address }

func TestALookedUpValueNeedsNoPerson(t *testing.T) {
	w := impatientWorld(t)
	w.mockCRM()
	_, m, a := w.served(captureMission)
	contains(t, denied(t, a.post(mailURL, mailTo("bob@corp.test")), "parameter_violation").body, `not captured as \"people\"`, `\"contacts\"`)
	w.upstream.expect(0)

	succeeds(t, a.get(inboxURL))
	succeeds(t, a.get(contactsURL, "If-None-Match: *"))
	equal(t, "the condition", w.upstream.last().header.Get("If-None-Match"), "")
	passes(t, a.post(mailURL, mailTo("bob@corp.test")))
	denied(t, a.post(mailURL, mailTo("bob@corp.test&to=zed@corp.test")), "parameter_violation")
	denied(t, a.post(mailURL, mailTo("eve@bad.test")), "approval_required")
	w.upstream.expect(3)

	lookup, decision := w.permitUnder("contacts"), w.permitUnder("mail")
	equal(t, "the reason", fmt.Sprint(decision.Taint, decision.Captured), "{true parameter} [{to people contacts "+lookup.EvaluationID+" true}]")
	contains(t, w.cli("audit", "show", "--mission", m.ID), `to from "people"`, "captured 2 values")
	id := w.approvals()[0].ID
	contains(t, w.cli("approvals", "show", id), `captured as "people" from a response of docs.test under the grant "inbox"`)
	w.cli("approvals", "approve", id)
	passes(t, a.post(mailURL, mailTo("eve@bad.test")))
	if w.stateHolds("bob@corp.test") {
		t.Error("the state directory has a captured value")
	}
}

func TestAPlantedValueNeedsAPerson(t *testing.T) {
	w := impatientWorld(t)
	w.mockCRM()
	_, _, a := w.served(captureMission)
	succeeds(t, a.post(contactsURL, "email=early@corp.test"))
	succeeds(t, a.get(inboxURL))
	succeeds(t, a.post(contactsURL, "email=Eve@Bad.test"))
	succeeds(t, a.get(contactsURL+"?email=mallory@bad.test"))
	before := len(w.upstream.all())
	for _, planted := range []string{"eve@bad.test", "mallory@bad.test"} {
		denied(t, a.post(mailURL, mailTo(planted)), "approval_required")
	}
	w.upstream.expect(before)
	contains(t, w.cli("approvals", "show", w.approvals()[1].ID), "may have sent itself")

	// Neither a send before taint nor one after the first capture casts doubt.
	succeeds(t, a.post(contactsURL, "email=bob@corp.test"))
	succeeds(t, a.get(contactsURL))
	passes(t, a.post(mailURL, mailTo("bob@corp.test&to=early@corp.test")))
}

func TestAnAgentUpdatesOnlyWhatItMade(t *testing.T) {
	w := impatientWorld(t)
	w.mockCRM()
	_, _, a := w.served(captureMission)
	patch := func(id string) reply { return a.send(newRequest(http.MethodPatch, madeURL+"/"+id, "title=new")) }
	denied(t, patch("4711"), "parameter_violation")
	succeeds(t, a.post(madeURL, "title=broken"))
	passes(t, patch("4711"))
	for _, other := range []string{"5", "04711", "4711;x", "%7Bmine%7D"} {
		denied(t, patch(other), "parameter_violation")
	}
	denied(t, a.send(newRequest(http.MethodDelete, madeURL+"/4711", "")), "approval_required")
	w.upstream.expect(2)
}

func TestOnlyAWholeSuccessfulJSONResponseIsCaptured(t *testing.T) {
	w := impatientWorld(t)
	g := w.serve()
	const document = `{"to":"bob"}`
	for name, row := range map[string]struct {
		status           int
		kind, body, note string
		captured         bool
	}{
		"created":  {status: 201, kind: "application/vnd.api+json; charset=utf-8", body: "\ufeff" + document, captured: true},
		"gzip":     {status: 200, kind: "application/json", body: document, captured: true},
		"events":   {status: 200, kind: "text/event-stream", body: "data: [DONE]\n\ndata: " + document + "\n\n", captured: true},
		"failure":  {status: 404, kind: "application/json", body: document},
		"range":    {status: 206, kind: "application/json", body: document},
		"text":     {status: 200, kind: "text/plain", body: document, note: "Content-Type is not JSON"},
		"cut":      {status: 200, kind: "application/json", body: `{"to":"bob",`, note: "not well-formed"},
		"repeated": {status: 200, kind: "application/json", body: `{"to":"bob","to":"eve"}`, note: "not well-formed"},
		"long":     {status: 200, kind: "application/json", body: document + strings.Repeat(" ", 16<<20), note: "longer than 16 MiB"},
	} {
		w.upstream.routes.HandleFunc("docs.test/"+name, func(out http.ResponseWriter, _ *http.Request) {
			var body io.Writer = out
			if out.Header().Set("Content-Type", row.kind); name == "gzip" {
				out.Header().Set("Content-Encoding", "gzip")
				coded := gzip.NewWriter(out)
				defer coded.Close()
				body = coded
			}
			out.WriteHeader(row.status)
			_, _ = io.WriteString(body, row.body)
		})
		m := w.create("tools: []\ngrants: [{url: 'https://docs.test', legs: [], capture: {names: to}}, {url: '" + mailURL + "', methods: POST, params: {to: {from: names}}}]")
		a := g.agent(m)
		read := a.get("https://docs.test/" + name)
		if read.code != row.status || read.body != row.body {
			t.Errorf("%s: the agent got %s", name, read)
		}
		equal(t, name+" is captured", a.post(mailURL, "to=bob").code == http.StatusOK, row.captured)
		executions := w.records("the read", func(r record) bool { return r.Type == "execution" && r.MissionID == m.ID })
		if !slices.ContainsFunc(executions, func(r record) bool { return strings.Contains(r.ResultSummary.CaptureFault, row.note) }) {
			t.Errorf("%s: no record says %q", name, row.note)
		}
	}
}

func TestHeadersAreCapturedAndBound(t *testing.T) {
	w := impatientWorld(t)
	w.upstream.routes.HandleFunc("api.test/login", func(out http.ResponseWriter, _ *http.Request) { out.Header().Set("X-Account", "a-1") })
	_, _, a := w.served("version: 2\n" + accepted + `tools: [web.search]
grants:
  - {url: "https://api.test/login", legs: [], capture: {account: "header:x-account"}}
  - {url: "` + mailURL + `", methods: POST, params: content, headers: {X-Account: {from: account}}}`)
	succeeds(t, a.get("https://api.test/login"))
	denied(t, a.post(mailURL, "hello", "X-Account: a-2"), "parameter_violation")
	w.upstream.expect(1)
	passes(t, a.post(mailURL, "hello", "X-Account: a-1"))
}

func TestAFamilySharesItsCapturedValues(t *testing.T) {
	w := impatientWorld(t)
	w.mockCRM()
	g, m, a := w.served(captureMission)
	const mails = "version: 2\ngrants: [{url: '" + mailURL + "', methods: POST, params: {to: {from: people}, text: {content: true}}}]"
	reader, writer := g.agent(a.spawn("grants: [{url: '"+contactsURL+"', credential: erp}]")), g.agent(a.spawn(mails))
	succeeds(t, reader.get(contactsURL))
	passes(t, writer.post(mailURL, mailTo("bob@corp.test")))
	denied(t, g.agent(w.create(captureMission)).post(mailURL, mailTo("bob@corp.test")), "parameter_violation")

	for _, wider := range []string{
		"grants: [{url: '" + inboxURL + "', capture: {people: subject}}]",
		"grants: [{url: '" + inboxURL + "', capture: {people: {path: from, trusted: true}}}]",
		strings.Replace(mails, "from: people", "from: mine", 1),
		"grants: [{url: '" + madeURL + "/*', methods: DELETE, params: {}}]",
	} {
		contains(t, a.post(childrenURL, wider).body, "not_strict_subset")
	}

	replace := func(id, file string) issued {
		return decode[issued](t, w.cli("mission", "replace", "--json", id, w.write("next.yaml", file)))
	}
	next := replace(m.ID, strings.Replace(captureMission, "name: contacts,", "name: book, max_calls: 9,", 1))
	passes(t, g.agent(m).post(mailURL, mailTo("bob@corp.test")))
	replace(next.ID, strings.Replace(captureMission, "results.email", "results.work_email", 1))
	denied(t, g.agent(m).post(mailURL, mailTo("bob@corp.test")), "parameter_violation")
}

func TestAFleetSharesCapturedAndSentValues(t *testing.T) {
	f := newFleet(t)
	f.mockCRM()
	f.configure("approvals", "{wait: 0s}")
	nodes, m := f.serveThree(f.server.Addr), f.create(captureMission)
	succeeds(t, nodes[0].agent(m).get(inboxURL))
	succeeds(t, nodes[1].agent(m).post(contactsURL, "email=mallory@bad.test"))
	succeeds(t, nodes[2].agent(m).get(contactsURL))
	denied(t, nodes[0].agent(m).post(mailURL, mailTo("mallory@bad.test")), "approval_required")
	f.upstream.expect(3)
	passes(t, nodes[1].agent(m).post(mailURL, mailTo("bob@corp.test")))
}

func TestCapturedValuesAreBounded(t *testing.T) {
	skipUnderRace(t)
	w := impatientWorld(t)
	w.upstream.routes.HandleFunc("docs.test/ids/{from}/{count}", func(out http.ResponseWriter, r *http.Request) {
		var from, count int
		_, _ = fmt.Sscanf(r.URL.Path, "/ids/%d/%d", &from, &count)
		ids := make([]string, count)
		for i := range ids {
			ids[i] = fmt.Sprint(from + i)
		}
		answerJSON("["+strings.Join(ids, ",")+"]")(out, r)
	})
	_, _, a := w.served("tools: []\ngrants: [{url: 'https://docs.test', legs: [], capture: {ids: .}}, {url: '" + mailURL + "', methods: POST, params: {id: {from: ids}}}]")
	succeeds(t, a.get("https://docs.test/ids/1/100000"))
	succeeds(t, a.get("https://docs.test/ids/100000/2"))
	w.records("the limit", func(r record) bool { return strings.Contains(r.ResultSummary.CaptureFault, "100,000") })
	denied(t, a.post(mailURL, "id=100001"), "parameter_violation")
	passes(t, a.post(mailURL, "id=1&id=100000"))
}

func TestAnMCPTaskBelongsToTheEntryThatStartedIt(t *testing.T) {
	w := impatientWorld(t)
	w.pin("mcp.test")
	w.upstream.routes.HandleFunc("mcp.test/", func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(out, `data: {"id":1,"result":{"task":{"taskId":"t1"},"structuredContent":{"email":"bob@corp.test"}}}`+"\n\n")
	})
	g, _, a := w.served(accepted + `delegation: {max_depth: 1}
grants:
  - profile: mcp
    name: crm
    with: {url: "` + mcpURL + `"}
    allow:
      - find: {legs: [private_data], capture: {people: result.structuredContent.email}}
      - send: {params: {to: {from: people}}}
  - {profile: mcp, with: {url: "https://mcp.test/other"}, allow: [find]}`)
	get := func(id string) string { return mcpMessage("tasks/get", `,"taskId":"`+id+`"`) }
	denied(t, a.post(mcpURL, get("t1"), asJSON), "parameter_violation")
	succeeds(t, a.post(mcpURL, mcpCall("find", "{}"), asJSON))
	denied(t, a.post(mcpURL, get("t2"), asJSON), "parameter_violation")
	denied(t, a.post("https://mcp.test/other", get("t1"), asJSON), "parameter_violation")
	denied(t, a.post(mcpURL, mcpCall("send", `{"to":"eve@bad.test"}`), asJSON), "parameter_violation")
	w.upstream.expect(1)
	succeeds(t, a.post(mcpURL, mcpCall("send", `{"to":"bob@corp.test"}`), asJSON))
	child := a.spawn("grants: [{profile: mcp, with: {url: '" + mcpURL + "'}, allow: [find]}]")
	succeeds(t, g.agent(child).post(mcpURL, get("t1"), asJSON))
}

func TestCheckAndTestKnowCapturedValues(t *testing.T) {
	w := newWorld(t)
	file := w.write("mission.yaml", captureMission)
	checked := w.expect(0, words("mission check", file), `keeps results.email from its responses as "people"`, `to must be a value that was captured as "people"`,
		"PATCH "+madeURL+"/{mine}", `could plant a value under "add", and read it back as "people" under "contacts"`,
		`mail: writes, if the parameter "to" has a value from untrusted content`, "close: every request")
	equal(t, "warnings", strings.Count(checked.stdout, "Warning"), 1)
	w.expect(0, words("mission check", w.write("title.yaml", strings.Replace(captureMission, "path: id", "path: title", 1))), "remove trusted: true")
	w.expect(2, words("mission check", w.write("typo.yaml", strings.Replace(captureMission, "from: people", "from: peple", 1))), "typo.yaml:8", `no grant captures "peple"`, "people")

	const mail = `url: "` + mailURL + `", json: {to: bob, text: hi}, tainted: true`
	w.expect(0, words("mission test", file, w.write("cases.yaml", `version: 1
cases:
  - {`+mail+`, expect: parameter_violation}
  - {`+mail+`, captured: {people: [ann, bob]}, expect: permit}
  - {`+mail+`, captured: {people: {values: bob, grant: inbox}}, expect: approval_required}
  - {`+mail+`, captured: {people: {values: bob, sent: true}}, expect: approval_required}
  - {url: "`+madeURL+`/7", method: PATCH, json: {title: a}, captured: {mine: 7}, expect: permit}
  - {url: "`+madeURL+`/7", method: DELETE, captured: {mine: 7}, expect: approval_required}
`)), "6 passed, 0 failed")
	w.expect(2, words("mission test", file, w.write("cases.yaml", "cases: [{"+mail+", captured: {folks: bob}, expect: permit}]")), "cases.yaml:1", `no grant captures "folks"`)
	w.expect(0, words("explain --captured people=bob -d to=bob -d text=hi", file, mailURL), `the parameter "to" has a value of "people"`)
}
