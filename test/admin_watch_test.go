package test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
)

func TestDecisionsAreStreamedFilteredAndResumed(t *testing.T) {
	w := newWorld(t)
	g, api := w.administered()
	m, other := api.create(accepted+readsDocs, "?source=127.0.0.1"), api.create(accepted+readsDocs, "")
	a := g.agent(m)
	denied(t, a.get("https://other.test/"), "out_of_authority")
	w.records("the past", func(r record) bool { return r.Decision == "deny" })

	all, refusals := api.follow("/v1/decisions/stream"), api.follow("/v1/decisions/stream?outcome=deny&host=BAD.test&mission="+m.ID)
	passes(t, a.get("https://docs.test/"))
	equal(t, "first", all.next().String(), "permit docs.test")
	must(t, all.body.Close())
	denied(t, a.get("https://bad.test/"), "out_of_authority")
	equal(t, "DNS", g.lookUp("udp", "Bad.Test."), "NXDOMAIN")
	equal(t, "a refusal", refusals.next().String(), "deny bad.test out_of_authority")
	equal(t, "a refused query", refusals.next().Type, "egress")

	resumed := api.follow("/v1/decisions/stream?after=0", "Last-Event-ID: "+all.lastID)
	equal(t, "what was missed", resumed.next().String()+", "+resumed.next().Type, "deny bad.test out_of_authority, egress")
	equal(t, "from the start", api.follow("/v1/decisions/stream?after=0").next().Host, "other.test")
	equal(t, "other records", api.follow("/v1/audit/stream?after=0&type=lifecycle&mission="+other.ID).next().Summary, "Mission active: approved by carol")
	api.fails(409, "another_log", "GET /v1/decisions/stream?after=999999", "")

	type page struct {
		Records []listedRecord
		Next    string
	}
	list := func(query string) page { return decode[page](t, api.get("/v1/decisions?"+query)) }
	newest := list("order=newest&limit=2&type=decision,refusal")
	equal(t, "the newest", fmt.Sprint(newest.Records), "[deny bad.test out_of_authority permit docs.test]")
	equal(t, "the rest", fmt.Sprint(list("order=newest&after="+newest.Next)), "{[deny other.test out_of_authority] }")
	equal(t, "by reason", len(list("reason=out_of_authority").Records), 3)
	later := url.QueryEscape(time.Now().Add(time.Hour).Format(time.RFC3339))
	equal(t, "by time", fmt.Sprint(len(list("since="+later).Records), len(list("order=newest&since="+later).Records), len(list("until="+later).Records)), "0 0 4")
}

func TestTheStreamShowsARunOnTheSameStateDirectory(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	_, api := w.administered()
	stream := api.follow("/v1/decisions/stream?type=decision")
	w.cli(w.confine(notifyMission, "curl", "-sS", notifyURL, "-d", goodNotice)...)
	equal(t, "decision", stream.next().String(), "permit chat.test")
}

func TestStreamsAreBoundedAndEndWithTheirToken(t *testing.T) {
	w := newWorld(t)
	_, api := w.administered()
	viewer := api.as(w.adminToken("wall", "viewer"))
	var streams []*eventStream
	for range 15 {
		streams = append(streams, viewer.follow("/v1/audit/stream"))
	}
	quiet := viewer.follow("/v1/decisions/stream")
	viewer.fails(429, "too_many_streams", "GET /v1/audit/stream", "")
	own := api.follow("/v1/audit/stream")
	must(t, streams[0].body.Close())
	eventually(t, "a place is free", func() bool { return viewer.send("GET /v1/audit/stream", "").code == 200 })

	w.cli("admin", "token", "revoke", "wall")
	for _, stream := range append(streams[1:], quiet) {
		// Not even the record of the revocation arrives.
		name, data := stream.event()
		equal(t, "event", name, "problem")
		contains(t, data, "is revoked")
		_, data = stream.event()
		equal(t, "after the end", data, "")
	}
	equal(t, "another token's stream", own.next().Type, "admin_token")
}

func TestTheAdminAPIShowsABrokenChain(t *testing.T) {
	w := newWorld(t)
	g, api := w.administered()
	api.create("goal: Wait", "")
	files, err := filepath.Glob(filepath.Join(w.stateDir, "audit", "*.jsonl"))
	must(t, err)
	file, err := os.OpenFile(files[0], os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt([]byte("#"), 0)
	must(t, err)
	must(t, file.Close())

	chain := api.get("/v1/audit/chain")
	contains(t, chain+api.get("/v1/audit/records?limit=1"), `"ok":false`, `"breaks":[{"file":"0`, `"damage":{"file":"0`)
	equal(t, "the server's paths are shown", strings.Contains(chain, w.dir), false)
	there := w.remote(g, api.token)
	there.expect(1, words("audit verify"), "broken: ")
	there.expect(1, words("audit show"), "Mission active", "not a record")
}

func TestMetricsHaveNoLabelThatAnAgentChose(t *testing.T) {
	w := newWorld(t)
	g, api := w.administered()
	m := api.create(accepted+"goal: canary\ngrants: [{name: canary, url: 'https://docs.test'}]", "?source=127.0.0.1")
	a := g.agent(m)
	passes(t, a.get("https://docs.test/canary"))
	for i := range 5 {
		denied(t, a.get(fmt.Sprintf("https://canary%d.test/", i)), "out_of_authority")
	}
	for _, method := range []string{"CANARY", "DNS"} {
		denied(t, a.send(newRequest(method, "https://docs.test/", "")), "out_of_authority")
	}
	equal(t, "DNS", g.lookUp("udp", "canary.test."), "NXDOMAIN")
	api.as("").send("CANARY /canary", "")
	w.configure("lease", "never")
	g.reload("not reloaded")

	// A request is counted after its answer has gone.
	var text string
	for _, sample := range []string{
		`egress_pep_requests_total{outcome="permitted",reason=""} 1`, `egress_pep_requests_total{outcome="refused",reason="out_of_authority"} 7`,
		`egress_pep_dns_queries_total{outcome="refused",reason="out_of_authority"} 1`, `egress_pep_missions{state="active"} 1`,
		`egress_pep_admin_requests_total{operation="none",status="401"} 1`, `egress_pep_config_reloads_total{result="failed"} 1`,
		"last_reload_successful 0", "egress_pep_ready 1", "go_goroutines",
	} {
		eventually(t, "the metrics have "+sample, func() bool {
			text = api.get("/metrics")
			return strings.Contains(text, sample)
		})
	}
	if strings.Contains(strings.ToLower(text), "canary") || strings.Contains(text, m.ID) {
		t.Errorf("an agent's word is in the metrics:\n%s", text)
	}
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	must(t, err)
	equal(t, "lint", fmt.Sprint(problems), "[]")
	w.upstream.expect(1)
}
