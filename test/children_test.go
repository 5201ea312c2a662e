package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

const (
	delegates   = "delegation: {max_depth: 2, max_children: 2}\n"
	childrenURL = "http://mission.internal/children"
	readsDocs   = "grants: [{url: 'https://docs.test'}]\n"
)

func (a *agent) spawn(file string) issued {
	a.t.Helper()
	r := a.post(childrenURL, file)
	if r.code != http.StatusCreated {
		a.t.Fatalf("no child: %s", r)
	}
	return decode[issued](a.t, r.body)
}

func TestAnAgentCanReadItsMission(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	m := w.create(notifyMission+"    max_calls: 3\ngoal: Tell the committee", "--source", "127.0.0.1")
	passes(t, g.agent(m).post(notifyURL, goodNotice))
	equal(t, "DNS", g.lookUp("udp", "mission.internal."), "127.0.0.1")
	for _, a := range []*agent{g.agent(m), g.transparentAgent()} {
		body := passes(t, a.get("http://mission.internal/")).body
		contains(t, body, m.ID, "Tell the committee", notifyURL, `"one_of":["audit-committee"]`, `"used":1,"limit":3`, `"tainted":true`)
		if strings.Contains(body, m.Token) || strings.Contains(body, chatSecret) {
			t.Errorf("the description holds a secret: %s", body)
		}
		denied(t, a.post("http://mission.internal/", "expires_in=1d"), "out_of_authority")
		denied(t, a.post(childrenURL, "goal: anything"), "delegation_not_permitted")
	}
	w.upstream.expect(1)
}

func TestAChildMustBeNarrower(t *testing.T) {
	w := newWorld(t)
	g, parent, a := w.served(mailMission + delegates + "budget: {writes: 5}\nexpires_in: 30m")
	const mail = "grants: {url: '" + mailURL + "', methods: POST, params: "
	for _, wider := range []string{
		"grants: {url: 'https://bad.test'}",
		"grants: {url: 'https://*.docs.test'}",
		"grants: {url: 'https://docs.test', methods: POST, params: any}",
		"grants: {url: 'https://docs.test', credential: chat}",
		mail + "any}",
		mail + "{to: eve@bad.test, text: hi}}",
		mail + "{to: {domain: test}, text: hi}}",
		mail + "{to: bob@corp.test, text: hi, cc: eve@bad.test}}",
		"expires_in: 31m", "budget: {writes: 6}", "delegation: {max_depth: 2}", "subject: someone-else",
	} {
		denied(t, a.post(childrenURL, wider), "not_strict_subset")
		w.expect(1, words("mission create --config= --parent", parent.ID, w.write("child.yaml", wider)), "not_strict_subset")
	}
	// The parent has private data, so between them the tools would hold all three legs.
	denied(t, a.post(childrenURL, "tools: [web.fetch]"), "capability_matrix_refusal")
	contains(t, refused(t, a.post(childrenURL, "canary: 1"), http.StatusBadRequest, "policy_denied").Detail, "canary: unknown key")

	child := a.spawn(readsDocs + "delegation: {max_depth: 1, max_children: 1}")
	equal(t, "the child's expiry and parent", child.ExpiresAt+child.Parent, parent.ExpiresAt+parent.ID)
	equal(t, "its proxy variable", child.Env["HTTPS_PROXY"], "http://agent:"+child.Token+"@"+g.Proxy)
	denied(t, g.agent(child).post(mailURL, mailToBob), "out_of_authority")
	w.upstream.expect(0)
	passes(t, g.agent(child).get(poisonURL))

	grandchild := g.agent(child).spawn(readsDocs)
	denied(t, g.agent(grandchild).post(childrenURL, readsDocs), "delegation_not_permitted")
	w.create(readsDocs, "--parent", parent.ID)
	denied(t, a.post(childrenURL, readsDocs), "fanout_exceeded")
	denied(t, g.agent(child).send(newRequest(http.MethodDelete, childrenURL+"/"+parent.ID, "")), "out_of_authority")
	contains(t, passes(t, a.send(newRequest(http.MethodDelete, childrenURL+"/"+child.ID, ""))).body, `"state":"completed"`)
	a.spawn(readsDocs)
	g.stop()
	equal(t, "the refused file is in the log", w.stateHolds("canary"), false)
}

func TestAChildCannotAcceptTheTrifecta(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served("tools: []\n" + readsDocs + delegates)
	denied(t, a.post(childrenURL, accepted+readsDocs+"tools: [fs.read]"), "capability_matrix_refusal")
	a.spawn(readsDocs)
}

func TestAFamilySharesTaintAndOnlyTheRootNames(t *testing.T) {
	w := impatientWorld(t)
	g, parent, a := w.served(mailMission + "  - " + publishGrant + "\n" + delegates)
	reader := a.spawn("grants: [{url: 'https://docs.test', legs: []}]")
	writer := g.agent(a.spawn(`
grants:
  - {url: "` + mailURL + `", methods: POST, legs: [], params: {to: bob@corp.test, text: {content: true}}}
  - {url: "` + publishURL + `", methods: POST, params: content, credential: chat}
  - {url: "https://erp.test"}`))
	passes(t, writer.post(mailURL, mailToBob))
	passes(t, g.agent(reader).get(poisonURL))
	equal(t, "the parent is tainted", w.show(parent.ID).Tainted, true)

	denied(t, writer.post(mailURL, mailToBob), "approval_required")
	denied(t, writer.post(publishURL, "a=1"), "approval_required")
	w.upstream.expect(2)

	// A child that leaves out the credential gets neither ours nor its own.
	passes(t, writer.get("https://erp.test/", "Authorization: Bearer theirs"))
	equal(t, "Authorization", w.upstream.last().header.Get("Authorization"), "")
}

func TestTwoChildrenSpendOneBudget(t *testing.T) {
	w := newWorld(t)
	first, parent, a := w.served(notifyMission + delegates + "budget: {writes: 7}")
	gateways := []*gateway{first, w.serve()}
	children := []issued{a.spawn("grants:" + notifyGrant), a.spawn("budget: {writes: 7}\ngrants:" + notifyGrant)}
	replies := together(40, func(i int) reply { return gateways[i%2].agent(children[i/2%2]).post(notifyURL, goodNotice) })
	equal(t, "passed", countPassed(replies), 7)
	denied(t, a.post(notifyURL, goodNotice), "quota_exceeded")
	w.upstream.expect(7)
	contains(t, w.cli("mission", "show", parent.ID), "7 of 7")
}

func TestRevocationCascades(t *testing.T) {
	w := newWorld(t)
	_, upstreamSawEnd := w.upstream.stream("/events")
	grants := "grants:" + notifyGrant + "  - {url: 'https://docs.test'}\n  - " + publishGrant + "\n"
	g, root, a := w.served(accepted + grants + delegates)
	child, sibling := a.spawn(grants+"delegation: {max_depth: 1, max_children: 1}"), a.spawn(grants)
	grandchild := w.create(grants, "--parent", child.ID)

	w.cli("mission", "suspend", root.ID)
	equal(t, "under a suspended root", w.show(grandchild.ID).State, "suspended")
	denied(t, g.agent(grandchild).get(poisonURL), "mission_inactive")
	w.expect(1, words("mission resume", grandchild.ID), "ancestor")
	w.expect(1, words("mission create --parent", root.ID, w.write("child.yaml", readsDocs)), "parent_not_active")
	w.cli("mission", "resume", root.ID)

	stream := g.agent(grandchild).open("https://docs.test/events")
	permit := w.permitFor(grandchild)
	id, answer := w.hold(g.agent(grandchild), "text=canary")
	w.cli("mission", "revoke", child.ID)

	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the grandchild's stream ended as if whole")
	}
	receive(t, "the upstream's stream ends", upstreamSawEnd)
	denied(t, receive(t, "the answer", answer), "mission_inactive")
	denied(t, g.agent(grandchild).post(notifyURL, goodNotice, permit), "mission_inactive")
	w.expect(1, words("approvals approve", id), "cancelled")
	w.upstream.expect(1)
	equal(t, "states", fmt.Sprint(w.show(root.ID).State, w.show(child.ID).State, w.show(grandchild.ID).State), "activerevokedcascaded")
	w.awaitCanaryWiped()
	passes(t, g.agent(sibling).get(poisonURL))
}

func TestAChildsViolationReachesItsParentsPolicy(t *testing.T) {
	w := newWorld(t)
	g, parent, a := w.served(notifyMission + delegates + "on_violation: revoke")
	child := a.spawn("grants: {url: '" + notifyURL + "', methods: POST, params: {group: audit-committee, text: done}}")
	denied(t, g.agent(child).post(notifyURL, "group=audit-committee&text=within-the-parents-rules"), "parameter_violation")
	equal(t, "the parent", w.show(parent.ID).State, "active")
	denied(t, g.agent(child).post(notifyURL, "group=everyone&text=done"), "parameter_violation")
	equal(t, "states", w.show(parent.ID).State+w.show(child.ID).State, "revokedcascaded")
	w.upstream.expect(0)
}

func TestReplace(t *testing.T) {
	w := impatientWorld(t)
	g := w.serve()
	old := w.create(accepted+readsDocs+delegates, "--source", "127.0.0.1")
	child := g.agent(old).spawn(readsDocs)
	passes(t, g.agent(child).get(poisonURL))
	denied(t, g.agent(old).post(mailURL, mailToBob), "out_of_authority")

	// The agent still holds what it has read, so a refused successor changes nothing.
	w.expect(1, words("mission replace", old.ID, w.write("wider.yaml", "tools: []\n"+readsDocs)), "capability_matrix_refusal")
	w.expect(1, words("mission replace", child.ID, w.write("wider.yaml", mailMission)), "not_strict_subset")
	equal(t, "states", w.show(old.ID).State+w.show(child.ID).State, "activeactive")

	successor := decode[issued](t, w.cli("mission", "replace", "--json", old.ID, w.write("wider.yaml", mailMission+"expires_in: 1d")))
	equal(t, "the old one", w.show(old.ID).State+w.show(old.ID).Successor, "superseded"+successor.ID)
	equal(t, "the successor", fmt.Sprint(successor.State, successor.Tainted, successor.ExpiresAt > old.ExpiresAt), "activetrue true")
	denied(t, g.agent(old).post(mailURL, mailToBob), "approval_required")
	denied(t, g.agent(child).get(poisonURL), "mission_inactive")
	w.upstream.expect(1)
	passes(t, g.agent(old).get("https://erp.test/"))
	passes(t, g.transparentAgent().get("https://erp.test/"))
	w.expect(1, words("mission replace", old.ID, "wider.yaml"), successor.ID)

	// Whoever still has the old id must be able to stop the agent.
	contains(t, w.cli("mission", "revoke", old.ID), successor.ID+" is revoked")
	denied(t, g.agent(old).get("https://erp.test/"), "mission_inactive")
}

func TestARunOutlivesItsReplacedMission(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl", "setsid")
	running, id := w.startConfined(accepted+readsDocs, `until curl -fs --noproxy '*' https://api.test:8443/; do sleep 0.1; done; sleep 1000`)
	successor := decode[issued](t, w.cli("mission", "replace", "--json", id, w.write("wider.yaml", accepted+"grants: {url: 'https://api.test:8443'}")))
	awaitText(t, &running.stdout, "ok")
	w.cli("mission", "revoke", successor.ID)
	killed(t, running, successor.ID+" revoked")
}

func TestASubAgentInsideARun(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	stranger := w.create(anything)
	w.write("child.yaml", readsDocs)
	out := w.expect(0, w.confine(mailMission+delegates, "sh", "-c", `
child=$(curl -sS --noproxy '*' `+childrenURL+` --data-binary @child.yaml | sed 's/.*"proxy_url":"\([^"]*\)".*/\1/')
curl -sS -x "$child" `+poisonURL+`
curl -sS -x "$child" https://erp.test/
curl -sS -U "x:$0" https://api.test/; true`, stranger.Token), "1 permitted, 2 refused", "out_of_authority", "mission_reference_conflict")
	equal(t, "output", out.stdout, "ok")
	w.upstream.expect(1)
	contains(t, w.cli("mission", "list"), "cascaded")
}
