package test

import (
	"net/http"
	"strings"
	"testing"
)

const explains = "on_ungranted: explain\n"

func TestExplainRefusesEachRequestWithItsReason(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	const script = `get() { curl -sS -w ' status %{http_code}\n' "$@" https://unpinned.test/page; }
get; get --noproxy '*'; get -x "socks5h://${HTTPS_PROXY#*://}"; get -x "socks5://${HTTPS_PROXY#*://}"
curl -sS -w ' status %{http_code}\n' -x "socks5://${HTTPS_PROXY#*://}" https://unpinned.test:8443/page`
	out := w.expect(0, w.confine(explains, "sh", "-c", script), "covers GET https://unpinned.test/page", "0 permitted")
	equal(t, "readable refusals", strings.Count(out.stdout, "status 403"), 5)
	equal(t, "upstream's DNS", w.upstream.asked(), "")
	w.upstream.expect(0)
	if log := w.cli("audit", "show"); strings.Contains(log, "permit") {
		t.Errorf("the log calls something permitted:\n%s", log)
	}
}

func TestExplainLeavesSuggestTheMethodAndPath(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(explains)
	w.recordOf("decision", denied(t, a.post("https://bad.test/v1/notes", "a=b"), "out_of_authority"))

	// A client that speaks no HTTP has no request to refuse, and is recorded all the same.
	must(t, g.tunnel(m, "git.test:22").Close())
	eventually(t, "both are drafted", func() bool {
		draft := w.cli("mission", "suggest", m.ID)
		return strings.Contains(draft, "https://bad.test/v1/notes") && strings.Contains(draft, "POST") && strings.Contains(draft, "git.test:22")
	})
	w.upstream.expect(0)
	contains(t, w.cli("mission", "check", w.write("m.yaml", explains)), "On an ungranted host")
}

func TestAChildExplainsAsItsParentDoesUnlessItSays(t *testing.T) {
	w := newWorld(t)
	g, parent, _ := w.served(explains + "delegation: {max_depth: 1}")
	for file, detail := range map[string]string{"goal: x": "GET https://bad.test/page", "on_ungranted: refuse": "bad.test:443"} {
		contains(t, denied(t, g.agent(w.create(file, "--parent", parent.ID)).get("https://bad.test/page"), "out_of_authority").Detail, detail)
	}
	w.upstream.expect(0)
}

const probeProfile = `version: 1
description: A service with a probe
credential: missing
credentials: {missing: {hosts: [api.test], env: NOT_SET}}
operations:
  probe:
    description: Answer the probe
    effect: write
    legs: [untrusted_input, external_comm]
    grants: |
      - url: https://api.test/probe
        methods: POST
        params: {kind: ping}
        answer: {status: 202, content_type: text/plain, body: pong}
  lenient:
    description: Expect a wrong parameter
    effect: write
    legs: []
    grants: |
      - url: https://docs.test/notes
        methods: POST
        credential: ""
        params: {}
        refusals: [{at: params, status: 422, expected: true}]
`

func probeWorld(t *testing.T) *world {
	w := newWorld(t)
	w.write("profiles/probe.yaml", probeProfile)
	w.configure("profiles_dir", "profiles")
	return w
}

func TestAnAnswerSendsAndCostsNothing(t *testing.T) {
	w := probeWorld(t)
	const file = accepted + "budget: {writes: 0, egress_bytes: 0}\ngrants: [{profile: probe, allow: [probe: {max_calls: 1}]}]"
	_, m, a := w.served(file)
	for range 2 {
		r := a.post("https://api.test/probe", "kind=ping")
		equal(t, "answer", [3]string{http.StatusText(r.code), r.header.Get("Content-Type"), r.body}, [3]string{"Accepted", "text/plain", "pong"})
	}
	denied(t, a.post("https://api.test/probe", "kind=other"), "parameter_violation")
	w.upstream.expect(0)
	equal(t, "tainted", w.show(m.ID).Tainted, false)
	w.records("that nothing left", func(r record) bool { return r.Type == "execution" && r.Outcome == "suppressed" })

	path := w.write("m.yaml", file)
	contains(t, w.cli("mission", "check", path), "answered by the gateway")
	contains(t, w.cli("explain", path, "https://api.test/probe", "-d", "kind=ping"), "send nothing")
}

func TestAChildCannotAnswerOrExpectItsWayRoundItsParent(t *testing.T) {
	w := probeWorld(t)
	g, parent, _ := w.served(accepted + `on_violation: revoke
delegation: {max_depth: 1}
grants: [{profile: probe, allow: probe}, {url: 'https://docs.test/notes', methods: POST, params: {}}]`)
	child := func(grant string) *agent { return g.agent(w.create("grants: ["+grant+"]", "--parent", parent.ID)) }

	equal(t, "answer", child("{url: 'https://api.test/probe', methods: POST, params: {kind: ping}}").post("https://api.test/probe", "kind=ping").body, "pong")
	refused(t, child("{profile: probe, allow: lenient}").post("https://docs.test/notes", "a=b"), http.StatusUnprocessableEntity, "parameter_violation")
	equal(t, "the parent's state", w.show(parent.ID).State, "revoked")
	w.upstream.expect(0)
}
