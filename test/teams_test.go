package test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

const (
	customerSecret  = "customer-secret-5be1c07d93aa"
	supportTemplate = `version: 2
with: {customer: '[a-z*]+', seats: {pattern: '[0-9]+', type: number, default: 1}}
goal: Help ${customer}
subject: ${customer}
accept_trifecta: true
grants:
  - {url: 'https://api.test/customers/${customer}/**', credential: customer}
  - {url: 'https://api.test/seats', methods: POST, credential: customer, params: {seats: '${seats}'}}
`
)

// teamWorld has the templates "support" and "other", and a supplied credential.
func teamWorld(t *testing.T) *world {
	w := impatientWorld(t)
	w.write("templates/support.yaml", supportTemplate)
	w.write("templates/other.yaml", accepted+readsDocs)
	w.configure("templates_dir", "templates")
	w.configure("credentials", "{customer: {hosts: api.test, supplied: true}}")
	w.env = append(w.env, "CUSTOMER_TOKEN="+customerSecret)
	return w
}

func launchOf(customer, more string) string {
	return fmt.Sprintf(`{"template": "support", "with": {"customer": %q}, "credentials": {"customer": %q}%s}`, customer, customerSecret+customer, more)
}

func TestEveryRequestMustAlsoPassUnderTheCeiling(t *testing.T) {
	w := impatientWorld(t)
	const wide = accepted + delegates + "on_ungranted: ask\ngrants:\n  - {url: 'https://docs.test', legs: []}\n  - {url: 'https://chat.test/**', methods: POST, params: any, credential: chat, legs: []}\n"
	earlier := w.create(wide + "  - url: https://other.test")
	w.write("ceiling.yaml", accepted+delegates+`expires_in: 30m
budget: {writes: 3}
grants:
  - {url: 'https://docs.test', legs: [untrusted_input]}
  - {url: 'https://chat.test/**', methods: POST, params: any, credential: chat, legs: []}
  - {url: 'https://chat.test/notify', methods: POST, params: {group: audit}, credential: chat, legs: []}
  - {url: 'https://chat.test/pay', methods: POST, params: any, credential: chat, approval: always}
`)
	w.configure("ceiling", "ceiling.yaml")
	g, m, a := w.served(wide)
	contains(t, denied(t, g.agent(earlier).get("https://other.test/"), "out_of_authority").Detail, "ceiling")
	denied(t, a.post("https://chat.test/notify", "group=everyone"), "parameter_violation")
	asked(t, a.post("https://chat.test/pay", "x=1"))
	denied(t, a.get("https://other.test/"), "out_of_authority")
	equal(t, "approvals", len(w.approvals()), 1)
	w.upstream.expect(0)

	for _, member := range []*agent{a, a, g.agent(a.spawn("grants: {url: 'https://chat.test/notify', methods: POST, params: any}"))} {
		passes(t, member.post("https://chat.test/notify", "group=audit"))
	}
	w.cli("mission", "replace", m.ID, "mission.yaml")
	contains(t, denied(t, a.post("https://chat.test/notify", "group=audit"), "quota_exceeded").Detail, "ceiling")
	another := w.create(wide)
	passes(t, g.agent(another).post("https://chat.test/notify", "group=audit"))
	passes(t, g.agent(another).get("https://docs.test/"))
	equal(t, "tainted by the ceiling's leg", w.show(another.ID).Tainted, true)
	w.upstream.expect(5)

	for _, beyond := range []string{"grants: {url: 'https://other.test'}", "expires_in: 1h", "budget: {writes: 4}", "delegation: {max_depth: 3}", "grants: {url: 'https://docs.test', methods: POST, params: any}"} {
		w.expect(1, words("mission create", w.write("beyond.yaml", accepted+beyond)), "ceiling")
	}
	w.expect(1, words("allow https://other.test --mission last"), "ceiling")
	w.write("ceiling.yaml", "on_violation: revoke")
	w.expect(2, words("mission create mission.yaml"), "ceiling.yaml:1", "does not apply")
}

func TestAMissionCannotSwapTheCeilingsCredentialForTheAgents(t *testing.T) {
	w := impatientWorld(t)
	w.configure("ceiling", w.write("ceiling.yaml", accepted+"grants: {url: 'https://chat.test/**', credential: chat}"))
	_, _, a := w.served(accepted + "grants: {url: 'https://chat.test/**'}")
	contains(t, denied(t, a.get("https://chat.test/x", "Authorization: Bearer theirs"), "out_of_authority").Detail, "name that in the Mission's grant")
	w.upstream.expect(0)
}

func TestALauncherStartsSeesAndEndsOnlyItsOwn(t *testing.T) {
	w := teamWorld(t)
	g := w.serve()
	api, rival := g.adminAPI(w.adminToken("support", "launcher", "--template", "support")), g.adminAPI(w.adminToken("rival", "launcher", "--template", "support,other"))
	m, theirs := api.create(launchOf("acme", `, "labels": {"team": "help"}`), ""), rival.create(launchOf("beta", `, "labels": {"team": "help"}`), "")
	passes(t, g.agent(m).get("https://api.test/customers/acme/1"))
	passes(t, g.agent(m).post("https://api.test/seats", `{"seats":1}`, asJSON))
	denied(t, g.agent(m).get("https://api.test/customers/beta/1"), "out_of_authority")

	for _, body := range []string{`{"template": "other"}`, `{"mission": "goal: Any"}`, `{"goal": "Any"}`, `{"template": "../templates/support"}`} {
		api.fails(403, "role_insufficient", "POST /v1/missions", body, asJSON)
	}
	for _, query := range []string{"parent=" + m.ID, "source=127.0.0.1"} {
		api.fails(403, "role_insufficient", "POST /v1/missions?"+query, launchOf("acme", ""), asJSON)
	}
	w.remote(g, rival.token).cli(words("mission create --template other")...)
	w.expect(1, words("allow https://api.test --credential customer --mission last"), "is supplied with each Mission")
	for _, body := range []string{launchOf("*", ""), launchOf("ACME", ""), launchOf("acme", `, "grants": []`), launchOf("acme", `, "mission": "goal: Any"`), `{"template": "support"}`} {
		api.fails(400, "bad_request", "POST /v1/missions", body, asJSON)
	}
	for path, item := range api.document.Paths.Map() {
		for method, operation := range item.Operations() {
			switch line := method + " " + strings.ReplaceAll(path, "{id}", theirs.ID); {
			case operation.Extensions["x-role"] == nil:
			case operation.Extensions["x-launcher"] == nil:
				api.fails(403, "role_insufficient", strings.ReplaceAll(line, theirs.ID, m.ID), "")
			case strings.Contains(path, "{id}"):
				api.fails(404, "not_found", line, "")
			}
		}
	}
	listed := api.get("/v1/missions?labels=team=help")
	contains(t, listed, m.ID)
	lacks(t, listed+api.post("/v1/revoke-all", ""), theirs.ID)
	equal(t, "the states", w.show(m.ID).State+" "+w.show(theirs.ID).State, "revoked active")
	w.upstream.expect(2)
	w.expect(2, words("admin token create x --role launcher"), "needs a template")
	w.expect(2, words("admin token create x --role launcher --template missing"), "no template")
}

func TestASuppliedSecretIsOneMissionsAndEndsWithIt(t *testing.T) {
	w := teamWorld(t)
	w.upstream.routes.HandleFunc("api.test/", func(answer http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(answer, r.Header.Get("Authorization"))
	})
	g, api := w.administered()
	first := decode[issued](t, w.cli(words("mission create --json --template support --with customer=acme --credential customer=CUSTOMER_TOKEN")...))
	second := api.create(launchOf("beta", ""), "")
	for m, want := range map[*issued][2]string{&first: {"acme", customerSecret}, &second: {"beta", customerSecret + "beta"}} {
		lacks(t, passes(t, g.agent(*m).get("https://api.test/customers/"+want[0]+"/1", "Authorization: Bearer theirs")).body, customerSecret)
		equal(t, "the secret of "+want[0], w.upstream.last().header.Get("Authorization"), "Bearer "+want[1])
	}
	// The host could keep the secret, and show it under a grant that does not send it.
	w.upstream.routes.HandleFunc("api.test/log", func(answer http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(answer, customerSecret) })
	reader := w.create(accepted+"grants: [{url: 'https://api.test/a', credential: customer}, {url: 'https://api.test/log'}]", "--credential", "customer=CUSTOMER_TOKEN")
	lacks(t, passes(t, g.agent(reader).get("https://api.test/log")).body, customerSecret)
	equal(t, "the secret is on disk", w.stateHolds(customerSecret), false)
	lacks(t, api.get("/v1/missions/"+second.ID)+g.stderr.String(), customerSecret)

	w.expect(1, words("mission create --template support --with customer=acme"), "is supplied with each Mission")
	w.expect(1, words("mission create --template other --credential customer=CUSTOMER_TOKEN"), "uses no credential")
	lacks(t, w.expect(2, words("mission create --template other --credential customer="+customerSecret)).String(), customerSecret)

	// A Mission that is made active again behind the gateway's back has nothing left to send.
	g.stop()
	w.cli("mission", "complete", second.ID)
	w.editStore("UPDATE missions SET state = 'active'")
	g = w.serve()
	refused(t, g.agent(second).get("https://api.test/customers/beta/1"), http.StatusServiceUnavailable, "credential_invalid")
	passes(t, g.agent(first).get("https://api.test/customers/acme/1"))
	w.upstream.expect(4)
}

func TestAMissionEndsWithItsHeartbeat(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	m, steady := w.create(accepted+readsDocs, "--heartbeat", "1m"), w.create(accepted+readsDocs, "--heartbeat", "1m")
	w.editStore("UPDATE missions SET beat_until = created_at + 50000")
	w.cli("mission", "heartbeat", steady.ID)
	w.editStore("UPDATE missions SET beat_until = 1 WHERE beat_until = created_at + 50000")
	eventually(t, "it is revoked", func() bool { return w.show(m.ID).State == "revoked" })
	w.expect(1, words("mission heartbeat", m.ID), "revoked")
	denied(t, g.agent(m).get("https://docs.test/"), "mission_inactive")
	passes(t, g.agent(steady).get("https://docs.test/"))
	w.expect(1, words("mission heartbeat", w.create(accepted).ID), "without a heartbeat")
}

func TestRevokingASelection(t *testing.T) {
	w := newWorld(t)
	g, api := w.administered()
	there := w.remote(g, api.token)
	alice, bob, labelled := w.create(accepted+"subject: alice"), w.create(accepted+"subject: bob", "--label", "team=A"), decode[issued](t,
		there.cli(words("mission create --json --label team=a --label job=1", w.write("mission.yaml", accepted))...))
	states := func() string {
		return fmt.Sprint(w.show(alice.ID).State, w.show(bob.ID).State, w.show(labelled.ID).State)
	}
	for _, body := range []string{`{"subject": ""}`, `{"subject": null}`, `{"labels": {}}`, `{"user": "alice"}`, `{"subject": 1}`} {
		api.fails(400, "bad_request", "POST /v1/revoke-all", body, asJSON)
	}
	api.fails(400, "bad_request", "POST /v1/missions/"+alice.ID+"/revoke", `{"subject": "bob"}`, asJSON)
	w.expect(2, words("mission revoke --all --subject="), "empty")
	equal(t, "after mistakes", states(), "activeactiveactive")
	contains(t, w.cli(words("mission list --json --label team=a")...), `"job": "1"`)
	lacks(t, api.get("/v1/missions?labels=team=a"), bob.ID)
	api.post("/v1/revoke-all", `{"subject": "alice"}`)
	equal(t, "by subject", states(), "revokedactiveactive")
	there.cli(words("mission revoke --label team=a")...)
	equal(t, "by label", states(), "revokedactiverevoked")
}

func TestATokenCanBeBarredFromApprovingItsOwn(t *testing.T) {
	w := impatientWorld(t)
	g, other := w.administered()
	api := g.adminAPI(w.adminToken("dana", "admin", "--no-self-approval"))
	m := api.create(publishMission+delegates, "")
	id := asked(t, g.agent(g.agent(m).spawn("grants: ["+publishGrant+"]")).post(publishURL, "a=1"))
	api.fails(403, "self_approval", "POST /v1/approvals/"+id+"/approve", "")
	api.fails(403, "self_approval", "POST /v1/missions/"+m.ID+"/allow", `{"target": "other.test"}`, asJSON)
	api.fails(403, "self_approval", "POST /v1/missions/"+m.ID+"/replace", publishMission, asYAML)
	w.upstream.expect(0)
	other.post("/v1/approvals/"+id+"/approve", "")
	api.post("/v1/approvals/"+asked(t, g.agent(w.create(publishMission)).post(publishURL, "a=1"))+"/approve", "")
}

func TestThePythonHarness(t *testing.T) {
	w := teamWorld(t)
	w.need("python3", "curl")
	g := w.serve()
	harness, err := os.ReadFile("../deploy/harness.py")
	must(t, err)
	command := w.program("env", "python3", w.write("harness.py", string(harness)), "support", `{"customer": "acme"}`, "curl", "-sS", "https://api.test/customers/acme/1")
	command.Env = append(command.Env, "EGRESS_PEP_SERVER=http://"+g.Admin, "EGRESS_PEP_ADMIN_TOKEN="+w.adminToken("support", "launcher", "--template", "support"))
	contains(t, w.launch(command).wait().String(), "status 0\nok")
	equal(t, "the secret", w.upstream.last().header.Get("Authorization"), "Bearer "+customerSecret)
	equal(t, "the state", w.show("last").State, "completed")
}

func TestArgumentsForAContainer(t *testing.T) {
	w := newWorld(t)
	g, api := w.administered()
	for _, place := range []*world{w, w.remote(g, api.token)} {
		bundle := w.dir + "/bundle.pem"
		contains(t, place.cli(words("mission create --container-args --ca-bundle", bundle, w.write("mission.yaml", notifyMission))...),
			"--volume="+bundle+":"+bundle+":ro\n", "--env=SSL_CERT_FILE="+bundle+"\n", "--env=CHAT_TOKEN=egress-pep-holds-this-secret\n", "--env=HTTPS_PROXY=http://agent:")
	}
}
