package test

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// administered is the usual start for the admin API: a gateway, and an admin's token.
func (w *world) administered() (*gateway, *adminAPI) {
	g := w.serve()
	return g, g.adminAPI(w.adminToken("carol", "admin"))
}

func TestEveryAdminOperationAnswersAsDescribed(t *testing.T) {
	w := impatientWorld(t)
	g, api := w.administered()
	file := presentedMission + "    max_calls: 3\n  - " + publishGrant + "\ngoal: Tell the committee\ndelegation: {max_depth: 1, max_children: 2}\n"
	m := api.create(file, "")
	a, path := g.agent(m), "/v1/missions/"+m.ID
	equal(t, "proxy", m.Env["HTTPS_PROXY"]+" "+m.ProxyURL, strings.Repeat(" http://agent:"+m.Token+"@"+g.Proxy, 2)[1:])
	child := api.create("goal: Help", "?parent="+m.ID+"&source=127.0.0.9")
	equal(t, "parent", child.Parent, m.ID)

	asked := `{"url": %q, "headers": {"content-type": ["application/x-www-form-urlencoded"]}, "body": %q}`
	permit := decode[struct{ Permit string }](t, api.post(path+"/permits", fmt.Sprintf(asked, notifyURL, goodNotice))).Permit
	api.fails(422, "parameter_violation", "POST "+path+"/permits", fmt.Sprintf(asked, notifyURL, "group=everyone&text=x"), asJSON)
	passes(t, a.post(notifyURL, goodNotice, "Mission-Permit: "+permit))
	contains(t, api.get(path), `"used":1,"limit":3`, `"summary":"notify: POST `+notifyURL, `"approver":"carol"`, "On a wrong parameter")
	contains(t, api.get("/v1/missions?root=true"), `"children":1`, `"max_calls of \"notify\"":1`)

	const body = "a=\xff\x00"
	approved := denied(t, a.post(publishURL, body, "X-Note: seen"), "approval_required").ApprovalID
	refusedID := denied(t, a.post(publishURL, "a=<b>"), "approval_required").ApprovalID
	contains(t, api.get("/v1/approvals/"+approved), publishURL, `"X-Note":["seen"]`, base64.StdEncoding.EncodeToString([]byte(body)))
	contains(t, api.get("/v1/approvals/"+refusedID), `"body":"a=<b>"`, `{"name":"a","value":"<b>"}`)
	contains(t, api.get("/v1/status"), `"pending_approvals":2`, `"active":2`, `"ready":true`)
	contains(t, api.post("/v1/approvals/"+approved+"/approve", ""), `"decided_by":"carol"`)
	api.post("/v1/approvals/"+refusedID+"/deny", "")
	w.upstream.expect(1)
	passes(t, a.post(publishURL, body, "X-Note: seen"))
	equal(t, "what was approved", w.upstream.last().body, body)
	api.fails(409, "policy_denied", "POST /v1/approvals/"+approved+"/approve", "")
	type approvals struct {
		Approvals []approval
		Next      string
	}
	equal(t, "denied ones", fmt.Sprint(decode[approvals](t, api.get("/v1/approvals?state=denied,pending&mission="+m.ID))), "{[{"+refusedID+" denied}] }")
	equal(t, "the newest", fmt.Sprint(decode[approvals](t, api.get("/v1/approvals?order=newest&limit=1"))), "{[{"+refusedID+" denied}] "+refusedID+"}")
	equal(t, "the next", fmt.Sprint(decode[approvals](t, api.get("/v1/approvals?order=newest&after="+refusedID))), "{[{"+approved+" used}] }")

	contains(t, api.post(path+"/allow", `{"target": "https://other.test/a"}`), `"revision":2`, `"actor":"carol"`)
	contains(t, api.get(path+"/receipt"), "Sent POST to "+notifyURL)
	contains(t, api.get("/v1/decisions/activity?missions="+m.ID), `"permitted":`)
	api.post("/v1/missions/"+api.create(`{"mission": "goal: Beat", "heartbeat_seconds": 600, "labels": {"a": "b"}}`, "").ID+"/heartbeat", "")
	api.post(path+"/trust", `{"name": "to", "value": ""}`)
	contains(t, api.post(path+"/suspend", ""), "suspended by carol")
	denied(t, a.post(publishURL, "a=2"), "mission_inactive")
	contains(t, api.post(path+"/resume", ""), "resumed by carol")
	contains(t, api.post("/v1/missions/"+child.ID+"/complete", ""), "completed by carol")
	successor := decode[issued](t, api.expect(201, "POST "+path+"/replace", accepted+readsDocs, asYAML))
	passes(t, a.get("https://docs.test/"))
	contains(t, api.post(path+"/revoke", ""), successor.ID, "revoked by carol")
	denied(t, a.get("https://docs.test/"), "mission_inactive")
	other := api.create("goal: Wait", "")
	contains(t, api.post("/v1/missions/"+other.ID+"/taint", `{"reason": "a pasted page"}`), `"tainted_by":"a pasted page"`)
	contains(t, api.post("/v1/revoke-all", ""), other.ID)
	w.upstream.expect(3)

	for _, eventType := range []string{"taint", "trust", "approval", "admission"} {
		contains(t, api.get("/v1/audit/records?type="+eventType), `"actor":"carol"`)
	}
	contains(t, api.get("/v1/audit/chain"), `"ok":true`)
	contains(t, api.get("/v1/whoami"), `{"name":"carol","role":"admin"}`)
	contains(t, api.get("/v1/scope"), `"name":"chat"`)
	equal(t, "CA", decode[struct{ Certificate string }](t, api.get("/v1/ca")).Certificate, w.cli("ca"))
	onDisk, err := os.ReadFile("../internal/control/admin/openapi.yaml")
	must(t, err)
	equal(t, "the served file is the tested one", api.get("/v1/openapi.yaml") == string(onDisk), true)
	for _, target := range []string{"/healthz", "/readyz", "/metrics", "/v1/decisions", "/v1/decisions/counts", "/v1/decisions/stream", "/v1/audit/stream"} {
		api.get(target)
	}
	for _, item := range api.document.Paths.Map() {
		for _, operation := range item.Operations() {
			if _, done := api.succeeded.Load(operation.OperationID); !done {
				t.Errorf("no answer of %s was checked", operation.OperationID)
			}
		}
	}
	for _, secret := range []string{api.token, m.Token} {
		equal(t, "a token is on disk or in the log", w.stateHolds(secret) || strings.Contains(g.stderr.String(), secret), false)
	}
}

func TestEveryAdminRouteNeedsATokenOfItsRole(t *testing.T) {
	w := impatientWorld(t)
	g, m, a := w.served(publishMission)
	held := denied(t, a.post(publishURL, "a=1"), "approval_required").ApprovalID
	api, roles := g.adminAPI(""), []string{"viewer", "approver", "admin"}
	tokens := []string{w.adminToken("v", "viewer"), w.adminToken("a", "approver")}
	revoked, expired := w.adminToken("gone", "admin"), w.adminToken("old", "admin", "--expires-in", "30d")
	contains(t, api.as(expired).get("/v1/whoami"), "expires_at")
	w.cli("admin", "token", "revoke", "gone")
	w.editStore("UPDATE admin_tokens SET expires_at = 1 WHERE name = 'old'")

	for path, item := range api.document.Paths.Map() {
		for method, operation := range item.Operations() {
			line := method + " " + strings.NewReplacer("missions/{id}", "missions/"+m.ID, "approvals/{id}", "approvals/"+held).Replace(path)
			if path == "/healthz" || path == "/readyz" {
				api.expect(200, line, "")
				continue
			}
			for _, token := range []string{"", m.Token, revoked, expired, tokens[0] + "x"} {
				api.as(token).fails(401, "unauthenticated", line, "")
			}
			needed := slices.Index(roles, operation.Extensions["x-role"].(string))
			for _, token := range tokens[:needed] {
				api.as(token).fails(403, "role_insufficient", line, "")
			}
			if method == "GET" {
				api.as(tokens[needed]).expect(200, line, "")
			} else if needed == 0 {
				t.Errorf("a viewer may %s", line)
			}
		}
	}
	api.fails(401, "unauthenticated", "GET /v1/unknown", "")
	api.fails(401, "unauthenticated", "GET /v1/whoami?access_token="+tokens[0], "", "Cookie: token="+tokens[0])
	equal(t, "what is left", w.show(m.ID).State+fmt.Sprint(w.approvals()), "active[{"+held+" pending}]")
	refused(t, g.agent(issued{Token: tokens[0]}).get("https://api.test/"), 407, "token_invalid")
	w.upstream.expect(0)

	api.as(tokens[1]).post("/v1/approvals/"+held+"/approve", "")
	passes(t, a.post(publishURL, "a=1"))
	w.records("who approved", func(r record) bool { return r.Approval.Approver == "a" })

	// A token that an agent was given is no admin's any more.
	w.editStore("UPDATE missions SET token_digest = (SELECT digest FROM admin_tokens WHERE name = 'a')")
	api.as(tokens[1]).fails(401, "unauthenticated", "GET /v1/whoami", "")
}

func TestAdminTokensAreNamedListedAndRecorded(t *testing.T) {
	w := newWorld(t)
	first := w.adminToken("ci", "admin", "--expires-in", "12h")
	w.expect(1, words("admin token create ci --role viewer"), "revoke it first")
	w.expect(2, words("admin token create bob"), "--role")
	w.expect(2, words("admin token create bob --role root"), "viewer, approver or admin")
	w.expect(2, words("admin token create --role admin", "b\x1bb"), `b\x1bb`)
	w.expect(2, words("admin token create bob --role admin --expires-in 0"), "12h or 30d")
	w.expect(1, words("admin token revoke bob"), "not found")
	for range 2 {
		contains(t, w.cli("admin", "token", "revoke", "ci"), "is revoked")
	}
	second := decode[struct{ Token string }](t, w.cli(words("admin token create ci --role viewer --json")...)).Token
	listed := w.cli("admin", "token", "list", "--json")
	equal(t, "tokens", fmt.Sprint(decode[[]struct{ Name, Role, State string }](t, listed)), "[{ci admin revoked} {ci viewer active}]")
	shown := listed + w.cli("admin", "token", "list") + w.cli("audit", "show")
	contains(t, shown, `admin token "ci" (admin) revoked`, "never")
	equal(t, "records", len(w.records("tokens", func(r record) bool { return r.Type == "admin_token" })), 3)
	for _, secret := range []string{first, second} {
		equal(t, "a secret is kept", strings.Contains(shown, secret) || w.stateHolds(secret), false)
	}
}

func TestCreatingWithAKeyIsIdempotent(t *testing.T) {
	w := newWorld(t)
	g, api := w.administered()
	apis := []*adminAPI{api, w.serve().adminAPI(api.token)}
	const key = "Idempotency-Key: job-17"
	replies := together(8, func(i int) reply { return apis[i%2].send("POST /v1/missions", notifyMission, asYAML, key) })
	m, fresh := decode[issued](t, replies[0].body), 0
	for _, r := range replies {
		got := decode[issued](t, r.body)
		equal(t, "answer", fmt.Sprint(r.code, got.ID, got.Token), fmt.Sprint(201, m.ID, m.Token))
		equal(t, "location", r.header.Get("Location"), "/v1/missions/"+m.ID)
		if r.header.Get("Idempotent-Replayed") == "" {
			fresh++
		}
	}
	equal(t, "first answers", fresh, 1)
	passes(t, g.agent(m).post(notifyURL, goodNotice))
	api.fails(422, "idempotency_conflict", "POST /v1/missions", notifyMission+"goal: More", asYAML, key)
	equal(t, "another caller's key is its own", api.as(w.adminToken("dave", "admin")).create(notifyMission, "", key).ID != m.ID, true)

	// A repeat revives nothing, and does not depend on today's config.
	api.post("/v1/missions/"+m.ID+"/revoke", "")
	w.configure("credentials", "{}")
	g.reload("is reloaded")
	equal(t, "state", api.create(notifyMission, "", key).State, "revoked")
	contains(t, api.fails(400, "invalid_mission_file", "POST /v1/missions", notifyMission, asYAML), `no credential "chat"`)
	equal(t, "Missions", len(decode[[]issued](t, w.cli("mission", "list", "--json"))), 2)
}

func TestTheAdminAPIRefusesBadInput(t *testing.T) {
	w := newWorld(t)
	_, api := w.administered()
	m := api.create("goal: Wait", "")
	path := "/v1/missions/" + m.ID
	for _, tc := range []struct {
		status                     int
		line, body, header, detail string
	}{
		{400, "POST /v1/missions?file_name=mine.yaml", "goal: x\ngrant: []", asYAML, `mine.yaml:2: grant: unknown key; did you mean "grants"?`},
		{400, "POST /v1/missions", "", asYAML, "empty"},
		{400, "POST /v1/missions?parent=", "goal: x", asYAML, "parent is empty"},
		{400, "POST /v1/missions?parnet=" + m.ID, "goal: x", asYAML, `did you mean "parent"?`},
		{400, "POST /v1/missions?source=sandbox", "goal: x", asYAML, "not an IP address"},
		{400, "POST /v1/missions", "goal: x", "Idempotency-Key: a b", "without spaces"},
		{404, "POST /v1/missions?parent=msn_none", "goal: x", asYAML, "not found"},
		{422, "POST /v1/missions?parent=" + m.ID, "goal: x", asYAML, "child"},
		{422, "POST /v1/missions", notifyMission[len(accepted):], asYAML, "accept_trifecta"},
		{413, "POST /v1/missions", strings.Repeat("#", 4<<20+1), asYAML, "4 MiB"},
		{415, "POST /v1/missions", "goal: x", asForm, "application/yaml"},
		{400, "POST /v1/revoke-all?id=" + m.ID, "", asJSON, "no query"},
		{400, "POST " + path + "/taint", `{"why": "canary"}`, asJSON, `"/why"`},
		{400, "POST " + path + "/trust", `{"name": "a", "value": "canary", "value": "b"}`, asJSON, "repeats"},
		{400, "POST " + path + "/trust", `{"name": "a"}`, asJSON, "missing"},
		{400, "POST " + path + "/permits", `{"url": "canary"}`, asJSON, "https://host/path"},
		{400, "POST " + path + "/permits", `{"url": "https://api.test", "headers": {"A": ["canary\r\nB: c"]}}`, asJSON, "header"},
		{409, "POST " + path + "/resume", "", asJSON, "only a suspended one"},
		{400, "GET /v1/missions?limit=1001", "", asJSON, "1 to 1000"},
		{400, "GET /v1/missions?state=active,dead", "", asJSON, "cascaded"},
		{400, "GET /v1/missions?state=active&state=revoked", "", asJSON, "twice"},
		{400, "GET /v1/missions?text=%00", "", asJSON, "UTF-8"},
		{404, "GET /v1/missions?after=msn_none", "", asJSON, "not found"},
		{404, "GET /v1/missions/%1b%ff", "", asJSON, `\x1b\xff`},
		{400, "GET /v1/decisions?since=yesterday", "", asJSON, "2030-01-31"},
		{400, "GET /v1/decisions/counts?seconds=1", "", asJSON, "from 60"},
		{400, "GET /v1/decisions?type=lifecycle", "", asJSON, "refusal"},
		{404, "GET /v2/missions", "", asJSON, "openapi.yaml"},
		{405, "GET " + path + "/revoke", "", asJSON, "POST"},
	} {
		detail := decode[struct{ Detail string }](t, api.expect(tc.status, tc.line, tc.body, tc.header)).Detail
		if !strings.Contains(detail, tc.detail) || strings.Contains(detail, "canary") {
			t.Errorf("%s: want %q, got %q", tc.line, tc.detail, detail)
		}
	}
	equal(t, "Missions", len(decode[[]issued](t, w.cli("mission", "list", "--json"))), 1)
	equal(t, "the Mission is as it was", fmt.Sprint(w.show(m.ID).State, w.show(m.ID).Tainted), "activefalse")
}

func TestACallerCannotHaveTheServerReadAFile(t *testing.T) {
	w := newWorld(t)
	_, api := w.administered()
	lock := w.write("go.sum", "example.com/canary v1.0.0 h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n")
	naming := func(path string) string {
		return accepted + "grants: {profile: gomod, with: {proxy: 'https://api.test', lockfile: '" + path + "'}}"
	}
	m := w.create(naming(lock))
	details := map[string]bool{}
	for _, path := range []string{lock, "go.sum", lock + ".missing", w.dir} {
		for _, line := range []string{"POST /v1/missions", "POST /v1/missions/" + m.ID + "/replace"} {
			details[api.fails(400, "invalid_mission_file", line+"?file_name="+lock, naming(path), asYAML)] = true
		}
	}
	equal(t, "answers that tell files apart", len(details), 1)

	w.editStore("ALTER TABLE counters RENAME TO canary")
	detail := api.fails(503, "state_unavailable", "GET /v1/missions", "")
	equal(t, "a fault's own words are shown", strings.Contains(detail, "counters"), false)
}

func TestMissionsAreFiltered(t *testing.T) {
	w := newWorld(t)
	_, api := w.administered()
	root := api.create("goal: Root 100%\nsubject: alice\ndelegation: {max_depth: 1, max_children: 1}", "")
	child, other, late := api.create("goal: Child", "?parent="+root.ID), api.create("goal: Other 1000", ""), api.create("goal: Late", "")
	api.post("/v1/missions/"+root.ID+"/suspend", "")
	api.post("/v1/missions/"+other.ID+"/taint", "")
	w.editStore("UPDATE missions SET expires_at = 1 WHERE goal = 'Late'")
	for query, want := range map[string][]issued{
		"state=suspended": {root, child}, "state=active,expired": {other, late}, "state=expired": {late}, "state=revoked": {},
		"parent=" + root.ID: {child}, "family=" + root.ID: {root, child}, "root=false": {child}, "root=true&tainted=false": {root, late},
		"tainted=true": {other}, "subject=alice": {root, child}, "text=100%25": {root}, "text=oTHER": {other}, "text=" + late.ID: {late},
	} {
		got := decode[struct{ Missions []issued }](t, api.get("/v1/missions?"+query)).Missions
		if !slices.EqualFunc(got, want, func(a, b issued) bool { return a.ID == b.ID }) {
			t.Errorf("%s: got %v", query, got)
		}
	}
}

func TestARevocationCompletesThoughItsCallerHangsUp(t *testing.T) {
	w := newWorld(t)
	g, api := w.administered()
	m := api.create(accepted+readsDocs, "")
	_, ended := w.upstream.stream("/events")
	g.agent(m).open("https://docs.test/events")

	// Stopped, the gateway meets the request and the hang-up together.
	c := dial(t, g.Admin)
	g.signal(syscall.SIGSTOP)
	c.say("POST /v1/missions/" + m.ID + "/revoke HTTP/1.1\nHost: localhost\nAuthorization: Bearer " + api.token + "\n\n")
	must(t, c.Close())
	g.signal(syscall.SIGCONT)
	receive(t, "the stream is cut", ended)
	w.records("the revocation", func(r record) bool { return r.State == "revoked" })
}
