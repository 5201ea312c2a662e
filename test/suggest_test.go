package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

const suggestMission = accepted + `grants:
  - {url: "https://docs.test/open"}
  - {name: notify, url: "https://chat.test/notify", methods: POST, credential: chat, params: {group: audit}, max_calls: 1}
`

type suggestDraft struct {
	Warning string
	Grants  []struct {
		URL     string
		Refused struct{ Method, Destination string }
	}
	OnPurpose []struct{ Reason string } `json:"refused_on_purpose"`
	Other     []struct{ Reason string } `json:"other_refusals"`
	LeftOut   int                       `json:"left_out"`
}

// suggestFor stops the gateway first, so that all its records are on disk.
func suggestFor(g *gateway, m issued) (string, suggestDraft) {
	g.stop()
	return g.w.cli("mission", "suggest", m.ID), decode[suggestDraft](g.w.t, g.w.cli("mission", "suggest", "--json", m.ID))
}

func TestSuggestDraftsOnlyWhatWasTried(t *testing.T) {
	w := newWorld(t)
	g, m, agent := w.served(suggestMission)
	const odd = "https://docs.test/a',b:%0A-%20url:[x]&!%22"
	for _, target := range []string{"https://docs.test/guide", "https://docs.test/guide", "http://plain.test", odd} {
		denied(t, agent.get(target), "out_of_authority")
	}
	denied(t, agent.post("https://chat.test/notify", "group=private-value&x%0Agrants:=1"), "parameter_violation")
	passes(t, agent.post("https://chat.test/notify", "group=audit"))
	denied(t, agent.post("https://chat.test/notify", "group=audit"), "quota_exceeded")
	denied(t, agent.send(newRequest(http.MethodGet, "https://docs.test/open", "a=b")), "out_of_authority")
	denied(t, agent.send(newRequest("BREW", "https://docs.test/pot", "")), "out_of_authority")

	text, draft := suggestFor(g, m)
	contains(t, text, "attacker's bidding", `Refused 2 times: "GET https://docs.test/guide"`, "on purpose", "parameters: group, (withheld)")
	contains(t, draft.Warning, "attacker's bidding")
	equal(t, "drafted, on purpose, other", fmt.Sprint(len(draft.Grants), draft.OnPurpose, draft.Other),
		"3 [{parameter_violation} {quota_exceeded} {out_of_authority}] [{out_of_authority}]")
	for _, never := range []string{"private-value", "credential:", "params: any"} {
		equal(t, never, strings.Contains(text, never), false)
	}
	w.expect(0, words("mission test", w.write("draft.yaml", accepted+text), w.write("cases.yaml", `cases:
  - {url: "https://docs.test/guide", expect: permit}
  - {url: "http://plain.test/", expect: permit}
  - {url: "`+odd+`", expect: permit}
  - {url: "https://docs.test/guide?q=1", expect: deny}
  - {url: "https://docs.test/guide/more", expect: deny}
  - {url: "https://docs.test/guide", method: HEAD, expect: deny}
  - {url: "http://plain.test/more", expect: deny}
  - {url: "https://chat.test/notify", body: group=audit, expect: deny}
`)))
	w.upstream.expect(1)
}

func TestSuggestLeavesToAPersonWhatTheLogLacks(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	m := w.create(suggestMission, "--source", "127.0.0.1")
	agent := g.agent(m)
	for _, name := range []string{"bad.test.", "other.test.", `a\010b.test.`} {
		_, _, err := (&dns.Client{Timeout: patience}).Exchange(new(dns.Msg).SetQuestion(name, dns.TypeA), g.DNS)
		must(t, err)
	}
	for _, target := range []string{"/*", "/a/**", "/%2A", "/search?q=private-value", "/" + strings.Repeat("long", 100)} {
		denied(t, agent.get("https://docs.test"+target), "out_of_authority")
	}
	denied(t, agent.get("https://bad.test/unseen"), "out_of_authority")
	denied(t, agent.post("https://docs.test/new", "a=private-value"), "out_of_authority")

	text, draft := suggestFor(g, m)
	contains(t, text, `"DNS other.test"`, `"CONNECT bad.test:443"`, "no path or method", "wildcard", "only the start", "had a query", "max_calls: 1")
	equal(t, "a value", strings.Contains(text, "private-value"), false)
	equal(t, "drafted and other", fmt.Sprint(len(draft.Grants), len(draft.Other)), "8 1")
	for _, grant := range strings.Split(text, "\n  # Refused")[1:] {
		w.expect(2, words("mission check", w.write("draft.yaml", accepted+"grants:\n  #"+grant)), "draft.yaml:")
		contains(t, grant, "FILL-IN")
	}
	equal(t, "lookups", w.upstream.asked(), "")
	w.upstream.expect(0)
}

func TestSuggestIsBounded(t *testing.T) {
	w := newWorld(t)
	g, m, agent := w.served(suggestMission)
	contains(t, w.cli("mission", "suggest", m.ID), "grants: []")
	w.expect(1, words("mission suggest msn_unknown"), "not found")
	for i := range 250 {
		denied(t, agent.get(fmt.Sprintf("https://%s.test/%d", []string{"docs", "chat"}[i%2], i)), "out_of_authority")
	}
	text, draft := suggestFor(g, m)
	equal(t, "drafted and left out", fmt.Sprint(len(draft.Grants), draft.LeftOut), "100 150")
	contains(t, text, "150 refusals")
}

func TestSuggestDraftsWholeGrantsForAMissionThatExplains(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	const head = "version: 2\non_ungranted: explain\n" + accepted
	g, m, first := w.served(head + "grants: {profile: github, with: {repo: acme/widgets}, allow: [clone]}")
	requests := func(a *agent) []reply {
		return []reply{
			a.post("https://other.test/hook?v=1", `{"text":"private-value"}`, asJSON, "X-Account: one"), a.get("https://docs.test/find?q=private-value"),
		}
	}
	equal(t, "passed", countPassed(append(requests(first), first.get("https://api.github.com/repos/acme/widgets/issues/42"))), 0)
	text, _ := suggestFor(g, m)
	contains(t, text, "read_issues")
	lacks(t, text, "private-value")
	w.upstream.expect(0)
	_, _, second := w.served(head + text)
	equal(t, "passed under "+text, countPassed(requests(second)), 2)
}
