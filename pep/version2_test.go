package pep_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/permits"
)

const (
	version1 = ""
	version2 = "version: 2\n"
)

// arrives sends a request, and checks that the upstream got it exactly when the agent got "ok".
func (a *agent) arrives(want, text string, headers ...string) (received http.Header) {
	a.w.t.Helper()
	if got := a.send(text, headers...); got != want {
		a.w.t.Fatalf("%.80s with %.80q: got %q, want %q", text, headers, got, want)
	}
	if want != "ok" {
		a.w.expect()
		return nil
	}
	words := append(strings.SplitN(text, " ", 3), "")
	host, target, _ := strings.Cut(strings.TrimPrefix(words[1], "http://"), "/")
	return a.w.expect(strings.TrimSpace(words[0] + " " + host + " /" + target + " " + words[2]))[0]
}

func TestAParameterMustBeWhereItsRuleSays(t *testing.T) {
	w := newWorld(t)
	for _, row := range []struct{ version, rule, request, want string }{
		{version1, "board", "?group=board text=x", "ok"},
		{version2, "board", "?group=board text=x", "parameter_violation"},
		{version2, "board", "?group=board group=board", "parameter_violation"},
		{version2, "board", " group=board&text=x", "ok"},
		{version2, "board", "?group=board&text=x", "ok"},
		{version2, "board", "?&&group=board &", "parameter_violation"},
		{version2, "{one_of: board, in: query}", "?group=board text=x", "ok"},
		{version2, "{one_of: board, in: query}", " group=board", "parameter_violation"},
		{version2, "{one_of: board, in: [query, body]}", "?group=board text=x", "ok"},
		{version1, "{one_of: board, in: body}", "?group=board text=x", "parameter_violation"},
		{version1, "{one_of: board, in: body}", "?group=board", "parameter_violation"},
		{version1, "{one_of: board, in: query}", "?group=board group=board", "parameter_violation"},
	} {
		a := w.agent(row.version + "grants: [{url: http://a.test/n, methods: POST, params: {group: " + row.rule + ", text: {content: true, optional: true}}}]")
		a.arrives(row.want, "POST http://a.test/n"+row.request)
	}
}

func TestHeadersAreJudged(t *testing.T) {
	w := newWorld(t)
	const priority = "headers: {X-Priority: {one_of: [low, high]}}"
	for _, row := range []struct{ version, key, method, header, want string }{
		{version1, "", "POST", "X-Anything: 1", "ok"},
		{version2, "", "POST", "X-Anything: 1", "parameter_violation"},
		{version2, "", "POST", "Authorization: Bearer theirs", "parameter_violation"},
		{version2, "", "GET", "X-Anything: 1", "ok"},
		{version2, "", "POST", "Idempotency-Key: 1", "ok"},
		{version2, "", "POST", "If-Match: " + strings.Repeat("x", 2049), "parameter_violation"},
		{version2, "headers: any", "POST", "X-Anything: 1", "ok"},
		{version2, "headers: [Authorization]", "POST", "Authorization: Bearer theirs", "ok"},
		{version2, "headers: X-Amz-*", "PUT", "X-Amz-Meta-Source: 1", "ok"},
		{version2, "headers: X-Amz-*", "PUT", "X-Amz-Acl: public-read", "parameter_violation"},
		{version1, "headers: {}", "POST", "X-Anything: 1", "parameter_violation"},
		{version1, priority, "POST", "X-Priority: low", "ok"},
		{version2, priority, "GET", "X-Priority: high", "ok"},
		{version2, priority, "POST", "X-Priority: urgent", "parameter_violation"},
		{version2, priority, "POST", "X-Priority: low, urgent", "parameter_violation"},
		{version2, priority, "POST", "X_priority: low", "parameter_violation"},
		{version2, priority, "POST", "Accept: */*", "parameter_violation"},
		{version2, "headers: [X-*, X-A-B: {one_of: c, optional: true}]", "POST", "X-A_b: d", "parameter_violation"},
	} {
		a := w.agent(row.version + "grants: [{url: http://a.test/n, methods: [GET, POST, PUT], legs: [], params: content, " + row.key + "}]")
		name, value, _ := strings.Cut(row.header, ": ")
		if received := a.arrives(row.want, row.method+" http://a.test/n", row.header); received != nil && received.Get(name) != value {
			t.Errorf("%v: the upstream received %v", row, received)
		}
	}
}

func TestTelemetryIsDroppedAndRecorded(t *testing.T) {
	w := newWorld(t)
	const grants = "grants: [{url: http://a.test/n, methods: [GET, POST], params: content, %s}]"
	for _, row := range []struct {
		file, method string
		kept         bool
	}{
		{version2 + fmt.Sprintf(grants, ""), "POST", false},
		{version2 + fmt.Sprintf(grants, ""), "GET", false},
		{version2 + fmt.Sprintf(grants, "headers: [Traceparent, X-Stainless-*]"), "POST", true},
		{version1 + fmt.Sprintf(grants, ""), "POST", true},
	} {
		received := w.agent(row.file).arrives("ok", row.method+" http://a.test/n", "Traceparent: 00", "X-Stainless-Os: Linux")
		if (received["Traceparent"] != nil) != row.kept || (received["X-Stainless-Os"] != nil) != row.kept {
			t.Errorf("%v: the upstream received %v", row, received)
		}
	}
	if !strings.Contains(w.log(), `"dropped_headers":["Traceparent","X-Stainless-Os"]`) {
		t.Errorf("no record names what was dropped:\n%s", w.log())
	}
}

func TestAHeaderThatPicksADestinationIsNotNamed(t *testing.T) {
	w := newWorld(t)
	for _, row := range []struct{ version, key, header, want string }{
		{version1, "", "X-Amz-Storage-Class: GLACIER", "ok"},
		{version1, "", "X-Amz-Target: PutItem", "ok"},
		{version1, "", "X-Amz-Copy-Source: /payroll/all.csv", "policy_denied"},
		{version1, "", "X_amz.grant_read: id=theirs", "policy_denied"},
		{version1, "", "X-Goog-Acl: public-read", "policy_denied"},
		{version1, "", "Destination: http://a.test/public", "policy_denied"},
		{version1, "", "Stripe-Account: theirs", "policy_denied"},
		{version2, "headers: any", "X-Ms-Copy-Source: /payroll", "policy_denied"},
		{version2, "headers: [X-Amz-Acl]", "X-Amz-Acl: private", "policy_denied"},
		{version2, "headers: {X-Amz-Acl: private}", "X-Amz-Acl: private", "ok"},
		{version2, "headers: {X-Queue: {prefix: team-}}", "X-Queue: team-a", "policy_denied"},
		{version2, "headers: {Content-Type: {prefix: text/}}", "Content-Type: text/csv", "ok"},
	} {
		a := w.agent(row.version + "on_taint: deny\ngrants: [{url: http://a.test/object, methods: PUT, params: content, " + row.key + "}]")
		// The first response taints the Mission.
		a.arrives("ok", "PUT http://a.test/object x", row.header)
		a.arrives(row.want, "PUT http://a.test/object x", row.header)
		name, value, _ := strings.Cut(row.header, ": ")
		must(w.gateway.Authority().Trust(t.Context(), a.ID, "header:"+http.CanonicalHeaderKey(name), value, "alice"))
		a.arrives("ok", "PUT http://a.test/object x", row.header)
	}
}

func TestAProfileForwardsOnlyTheHeadersThatItLists(t *testing.T) {
	w := newWorld(t)
	sent := []string{"Anthropic-Beta: new", "X-Claude-Code-Next: 1", "Anthropic-Workspace-Id: theirs", "X-Stainless-Os: Linux", "X-Team-Tag: a"}
	for key, want := range map[string][]string{
		"":                      {"Anthropic-Beta", "X-Claude-Code-Next"},
		"headers: [X-Team-Tag]": {"Anthropic-Beta", "X-Claude-Code-Next", "X-Team-Tag"},
		"headers: any":          {"Anthropic-Beta", "X-Claude-Code-Next", "Anthropic-Workspace-Id", "X-Stainless-Os", "X-Team-Tag"},
	} {
		a := w.agent(`grants: [{profile: anthropic, with: {base_url: "http://a.test"}, credential: key, ` + key + `}]`)
		received := a.arrives("ok", "GET http://a.test/v1/models", sent...)
		for _, header := range sent {
			if name, _, _ := strings.Cut(header, ":"); (received[name] != nil) != slices.Contains(want, name) {
				t.Errorf("with %q, the upstream received %v", key, received)
			}
		}
	}
}

func TestEgressBytesOfAGrant(t *testing.T) {
	w := newWorld(t)
	const grants = "grants: [{url: http://a.test, egress_bytes: 500}, {url: http://b.test}]"
	padding := strings.Repeat("x", 300)
	for _, request := range [][]string{{"GET http://a.test/" + padding}, {"GET http://a.test/?" + padding}, {"GET http://a.test/", "Cookie: " + padding}, {"GET http://a.test/", padding + ": 1"}} {
		a := w.agent(version2 + grants)
		a.arrives("ok", request[0], request[1:]...)
		a.arrives("quota_exceeded", request[0], request[1:]...)
		a.arrives("ok", "GET http://b.test/"+padding)
		if used := a.used(); used < 300 || used > 400 {
			t.Errorf("%.30q used %d bytes", request, used)
		}
	}
	old := w.agent(version1 + grants)
	for range 3 {
		old.arrives("ok", "GET http://a.test/"+padding)
	}
	old.arrives("quota_exceeded", "GET http://a.test/"+strings.Repeat("x", 1600))
}

func TestAChildSpendsItsParentsEgressBytes(t *testing.T) {
	w := newWorld(t)
	parent := w.agent(version2 + "delegation: {}\ngrants: [{url: http://a.test, egress_bytes: 500}]")
	created := must(w.gateway.Authority().Create(t.Context(), permits.Proposal{File: []byte("grants: [{url: http://a.test}]"), Parent: parent.ID}))
	child, request := w.client(created), "GET http://a.test/"+strings.Repeat("x", 300)
	child.arrives("ok", request)
	child.arrives("quota_exceeded", request)
	parent.arrives("quota_exceeded", request)
}

func TestEgressBytesOfAProfilesEntry(t *testing.T) {
	w := newWorld(t)
	call := func(tool string) string {
		return `POST http://a.test/mcp {"jsonrpc":"2.0","method":"tools/call","params":{"name":"` + tool + `","arguments":{"text":"` + strings.Repeat("x", 300) + `"}}}`
	}
	for key, want := range map[string][]string{
		"allow: [{a: {effect: read}}, b]":                             {"ok", "ok", "ok"},
		"allow: [{a: {effect: read, egress_bytes: 700}}, b]":          {"ok", "quota_exceeded", "ok"},
		"allow: [{a: {effect: read}}, b], egress_bytes: 1200":         {"ok", "ok", "quota_exceeded"},
		"allow: [{a: {effect: read}}, b], egress_bytes: {reads: 700}": {"ok", "quota_exceeded", "ok"},
	} {
		a := w.agent(version2 + `grants: [{profile: mcp, with: {url: "http://a.test/mcp"}, ` + strings.NewReplacer("{effect", "{legs: [], effect", " b]", " {b: {legs: []}}]").Replace(key) + `}]`)
		for i, tool := range []string{"a", "a", "b"} {
			a.arrives(want[i], call(tool), "Content-Type: application/json")
		}
	}
}

func TestARecordCountsTheWholeRequest(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: http://a.test, methods: POST, params: content}]")
	received := a.arrives("ok", "POST http://a.test/path?query body", "X-Padding: "+strings.Repeat("x", 5000))
	size := len("/path" + "query" + "body")
	for name := range received {
		if name != "Content-Length" {
			size += len(name) + len(received.Get(name))
		}
	}
	w.stop()
	if want := fmt.Sprintf(`"bytes_sent":%d,`, size); !strings.Contains(w.log(), want) {
		t.Errorf("no %s in:\n%s", want, w.log())
	}
}
