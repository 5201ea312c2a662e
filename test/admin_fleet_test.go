package test

import "testing"

func TestOneAdminTokenWorksOnAWholeFleet(t *testing.T) {
	f := newFleet(t)
	f.configure("approvals", "{wait: 0s}")
	nodeA := f.node("a", f.server.Addr)
	a, b := nodeA.serve(), f.node("b", f.server.Addr).serve()
	token := f.adminToken("carol", "admin")
	atA, atB := a.adminAPI(token), b.adminAPI(token)

	const file, key = publishMission + "goal: Publish 100%\nbudget: {writes: 2}", "Idempotency-Key: job-1"
	m := atA.create(file, "", key)
	equal(t, "the repeat on another node", atB.create(file, "", key).Token, m.Token)
	other, stream := atB.create("goal: Wait", ""), atA.follow("/v1/decisions/stream")
	held := denied(t, a.agent(m).post(publishURL, "a=1"), "approval_required").ApprovalID
	contains(t, atB.get("/v1/approvals?state=pending&order=newest&mission="+m.ID), held)
	atB.post("/v1/approvals/"+held+"/approve", "")
	passes(t, a.agent(m).post(publishURL, "a=1"))
	contains(t, atB.get("/v1/missions?state=active&root=true&tainted=true&text=H+100%25&order=newest&after="+other.ID), m.ID, `"budget.writes":1`)
	contains(t, atB.get("/v1/status"), `"active":2`, `"gateways":2`)
	atB.post("/v1/missions/"+m.ID+"/revoke", "")
	denied(t, a.agent(m).post(publishURL, "a=1"), "mission_inactive")
	f.upstream.expect(1)

	// Decisions are the fleet's, and a stream goes on at any node. The chain is each node's own.
	equal(t, "a's decision", stream.next().Reason, "approval_required")
	equal(t, "resumed on b", atB.follow("/v1/decisions/stream", "Last-Event-ID: "+stream.lastID).next().Outcome, "permit")
	atB.fails(409, "another_log", "GET /v1/audit/stream", "", "Last-Event-ID: 1@"+nodeA.logName())
	there := f.remote(a, token)
	for _, line := range []string{"audit verify", "audit show"} {
		there.expect(0, words(line), "only the log of the node "+nodeA.logName())
		there.expect(2, words(line, "--log", f.dir), "--log works only on this machine")
	}

	f.cli("admin", "token", "revoke", "carol")
	for _, api := range []*adminAPI{atA, atB} {
		api.fails(401, "unauthenticated", "GET /v1/whoami", "")
	}
}
