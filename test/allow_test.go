package test

import (
	"net/http"
	"strings"
	"testing"
)

func TestAllowCutsNothingAndResetsNothing(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(notifyMission + "    max_calls: 2\n  - url: https://docs.test\nbudget: {writes: 3}")
	second := w.serve()
	lines, _ := w.upstream.stream("/events")
	stream := a.open("https://docs.test/events")
	passes(t, a.post(notifyURL, goodNotice))
	denied(t, a.get("https://other.test/a"), "out_of_authority")

	w.expect(0, words("allow https://other.test/a"), "Revision 2 of "+m.ID)
	for _, at := range []*gateway{g, second} {
		passes(t, at.agent(m).get("https://other.test/a"))
	}
	denied(t, a.get("https://other.test/b"), "out_of_authority")
	denied(t, a.post("https://other.test/a", "x=1"), "out_of_authority")
	lines <- "still open"
	nextLine(t, stream, "still open")

	// A wider grant for the same URL leaves the file's rule and quota in charge.
	w.expect(0, words("allow -X POST", notifyURL), "its rules and quotas still decide")
	denied(t, a.post(notifyURL, "group=everyone&text=done"), "parameter_violation")
	passes(t, a.post(notifyURL, goodNotice))
	denied(t, a.post(notifyURL, goodNotice), "quota_exceeded")
	w.upstream.expect(5)
}

func TestAnAddedWriteIsStillGatedByTaintAndBudget(t *testing.T) {
	w := impatientWorld(t)
	_, _, a := w.served(accepted + readsDocs + "budget: {writes: 1}")
	w.expect(0, words("allow -X POST https://other.test/hook"), "with any parameters", "still needs an approval")
	passes(t, a.get("https://docs.test/"))
	w.cli("approvals", "approve", asked(t, a.post("https://other.test/hook", "x=1")))
	passes(t, a.post("https://other.test/hook", "x=1"))
	denied(t, a.post("https://other.test/hook", "x=2"), "quota_exceeded")
	w.upstream.expect(2)
}

func TestAnAdditionDropsTheAgentsOwnCredentialsOnACredentialsHost(t *testing.T) {
	w := impatientWorld(t)
	_, _, a := w.served(asks + "grants:" + notifyGrant)
	theirs := []string{"Authorization: Bearer theirs", "Cookie: theirs"}
	w.cli("allow", "https://chat.test/list")
	passes(t, a.get("https://chat.test/list", theirs...))
	w.cli("approvals", "approve", asked(t, a.get("https://chat.test/other", theirs...)))
	passes(t, a.get("https://chat.test/other", theirs...))
	for _, got := range w.upstream.all() {
		equal(t, "the credentials at "+got.uri, got.header.Get("Authorization")+got.header.Get("Cookie"), "")
	}

	w.cli("allow", "https://chat.test/me", "--credential", "chat")
	passes(t, a.get("https://chat.test/me", theirs...))
	equal(t, "the credential", w.upstream.last().header.Get("Authorization"), "Bearer "+chatSecret)
	w.expect(1, words("allow https://bad.test --credential chat"), "bad.test")
	w.expect(1, words("allow https://chat.test/x --credential missing"), "missing")
	asked(t, a.get("https://bad.test/"))
	w.upstream.expect(3)
}

func TestNoAdditionEscapesAdmission(t *testing.T) {
	w := impatientWorld(t)
	// It holds private data, and so may not also take in untrusted content and talk to the outside.
	_, m, a := w.served("on_ungranted: ask\n")
	w.expect(1, words("allow https://other.test -X GET,POST"), "capability_matrix_refusal")
	equal(t, "the status of an ungranted request", a.get("https://other.test/").code, http.StatusForbidden)
	equal(t, "questions", len(w.questions("--all")), 0)
	lacks(t, w.cli("mission", "show", m.ID), "Read https://other.test")
	w.upstream.expect(0)
}

func TestNoAdditionEscapesAParent(t *testing.T) {
	w := newWorld(t)
	g, parent, a := w.served(accepted + delegates + readsDocs)
	child := a.spawn("grants: {url: 'https://docs.test/a'}")
	w.expect(1, words("allow https://other.test --mission", child.ID), "not_strict_subset")
	w.cli("allow", "https://docs.test/b", "--mission", child.ID)
	passes(t, g.agent(child).get("https://docs.test/b"))

	// What the parent gains, a child has only once it is given it too.
	w.cli("allow", "https://other.test", "--mission", parent.ID)
	denied(t, g.agent(child).get("https://other.test/"), "out_of_authority")
	w.cli("allow", "https://other.test", "--mission", child.ID)
	passes(t, g.agent(child).get("https://other.test/"))
	passes(t, g.agent(a.spawn("grants: {url: 'https://other.test/x'}")).get("https://other.test/x"))

	denied(t, a.post("http://mission.internal/allow", `{"target":"https://bad.test"}`), "out_of_authority")
	w.cli("mission", "revoke", parent.ID)
	w.expect(1, words("allow https://bad.test --mission", parent.ID), "revoked")
	w.upstream.expect(3)
}

func TestEveryAdditionIsInTheLogAndTheBundle(t *testing.T) {
	w := impatientWorld(t)
	g, m, a := w.served(asksMission)
	w.cli("allow", "https://other.test/a")
	passes(t, a.get("https://other.test/a"))
	w.cli("approvals", "approve", "--for", "mission", asked(t, a.get("https://other.test/b")))
	passes(t, a.get("https://other.test/b"))
	w.cli("approvals", "approve", asked(t, a.get("https://other.test/c")))
	passes(t, a.get("https://other.test/c"))
	g.stop()
	equal(t, "revisions in the log", len(w.records("the revisions", func(r record) bool { return r.Type == "revision" })), 2)
	contains(t, w.cli("mission", "show", m.ID), "Read https://other.test/a", "Read https://other.test/b")

	bundle, keys := w.cli("audit", "export", "--mission", m.ID), w.cli("audit", "keys")
	w.accepts(bundle, keys)
	var without strings.Builder
	for line := range strings.Lines(bundle) {
		if !strings.Contains(line, "bundle_revision") {
			without.WriteString(line)
		}
	}
	equal(t, "the status without its revisions", w.review(without.String(), keys).status, 1)
	equal(t, "the status with another grant", w.review(strings.ReplaceAll(bundle, "other.test/a", "other.test/z"), keys).status, 1)
}

func TestOnlyAnAdminAddsGrantsOverTheAPI(t *testing.T) {
	w := impatientWorld(t)
	g, m, a := w.served(asksMission)
	id := asked(t, a.get("https://other.test/a"))
	as := func(role, line string) []string {
		return words(line, "--server", "http://"+g.Admin, "--token-file", w.write(role+".token", w.adminToken(role+strings.Fields(line)[0], role)))
	}
	w.expect(1, as("approver", "allow https://other.test/b"), "admin")
	w.expect(1, as("approver", "approvals approve --for mission "+id), "admin")
	asked(t, a.get("https://other.test/a"))
	w.upstream.expect(0)
	w.expect(0, as("admin", "allow https://other.test/b --mission last"), m.ID)
	w.expect(0, as("admin", "approvals approve --for mission "+id[:10]), "Allowed for the mission")
	passes(t, a.get("https://other.test/a"))
	passes(t, a.get("https://other.test/b"))
}

func TestAnAddedOperationCountsAsItWouldInTheFile(t *testing.T) {
	w := impatientWorld(t)
	github := w.mockGitHub()
	const entry = "grants: {profile: github, with: {repo: acme/widgets, branch: agent/fix-42, issue: 42}, allow: [clone, {comment: {max_calls: 2}}]}"
	const beforePush = "https://github.com/acme/widgets.git/info/refs?service=git-receive-pack"
	comment := func(a *agent, issue string) reply {
		return a.post("https://api.github.com/repos/acme/widgets/issues/"+issue+"/comments", `{"body":"x"}`, asJSON)
	}
	g, _, a := w.served(asks + entry)
	w.cli("approvals", "deny", asked(t, comment(a, "43")))
	w.cli(words("allow github.comment --with issue=43")...)
	w.cli(words("allow github.push")...)
	passes(t, a.get(beforePush))
	for _, issue := range words("42 43") {
		equal(t, "a comment on "+issue, comment(a, issue).code, http.StatusCreated)
	}
	denied(t, comment(a, "43"), "quota_exceeded")
	equal(t, "comments", strings.Count(github.done(), "comments"), 2)

	// A rule that the file enforces with a reaction is no matter for a question.
	m := w.create(asks + "on_violation: suspend\n" + entry)
	g.agent(m).get(beforePush)
	equal(t, "the state", w.show(m.ID).State, "suspended")
	equal(t, "questions", len(w.questions("--all")), 1)
}

func TestMistakesInAllow(t *testing.T) {
	w := newWorld(t)
	w.expect(1, words("allow https://docs.test"), "no Mission is active")
	w.mockGitHub()
	w.create(accepted + "grants: {profile: github, with: {repo: acme/widgets}, allow: [clone]}")
	for line, want := range map[string]string{
		"github.read_cis":                "read_ci",
		"github.comment":                 "--with",
		"slack.post":                     "no entry",
		"npm:left-pad":                   "no \"npm\" entry",
		"ftp://docs.test":                "is not a URL",
		"github.read_ci -X POST":         "goes with a URL",
		"https://docs.test --with a=b":   "inputs go with",
		"https://docs.test --mission zz": "not found",
	} {
		w.expect(1, words("allow "+line), want)
	}
	w.expect(1, words("allow https://docs.test --remember --mission last"), "has no project")
	w.expect(1, words("allow tcp://github.com:443"), "get round its rules")
	w.expect(0, words("allow github.comment --with issue=7"), "Comment on issue 7")
	w.create(accepted + readsDocs)
	w.expect(1, words("allow github.read_ci"), "2 Missions are active")
}

func TestRememberedGrantsAreForOneProject(t *testing.T) {
	w := newProject(t, "curl")
	w.configure("approvals", "{wait: 1m}")
	fetch := w.confine(asksMission, words("curl -sSf https://other.test/guide")...)
	run := w.start(fetch...)
	w.expect(0, words("approvals approve --for project", w.awaitQuestion(1).ID), "Allowed for the project")
	equal(t, "the first run", run.wait().status, 0)
	w.configure("approvals", "{wait: 0s}")
	w.expect(0, fetch, "1 remembered grant")
	w.upstream.expect(2)

	project := w.workDir
	w.workDir = w.dir + "/src/other"
	w.expect(22, fetch)
	lacks(t, w.cli("remembered", "list"), "other.test")
	contains(t, w.cli("remembered", "list", "--all"), project, "Read https://other.test/guide")

	w.workDir = project + "/lib"
	kept := decode[[]struct{ ID string }](t, w.cli("remembered", "list", "--json"))
	w.expect(0, words("remembered remove", kept[0].ID[:9]), "forgotten")
	w.expect(22, fetch)
	w.upstream.expect(2)
	equal(t, "records", len(w.records("both changes", func(r record) bool { return r.Type == "remembered_grant" })), 2)

	// Each run admits them anew.
	w.cli("allow", "https://other.test", "-X", "GET,POST", "--remember")
	w.expect(0, w.confine("goal: Accept no trifecta", "true"), "is left out")
}

func TestAllowReachesAPortOfTheHostWhileTheCommandRuns(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	url := "http://localhost:" + portOf(w.upstream.plain) + "/"
	run := w.start(w.confine(accepted+readsDocs, "sh", "-c", "echo ready; until curl -sf "+url+"; do sleep 0.1; done")...)
	eventually(t, "the command runs", func() bool { return strings.Contains(run.stdout.String(), "ready") })
	w.upstream.expect(0)
	g := w.serve()
	w.expect(1, words("allow http://localhost:"+g.Admin[strings.LastIndex(g.Admin, ":")+1:]), "no grant can reach")
	w.cli("allow", url)
	equal(t, "what the command printed", run.wait().stdout, "ready\nok")
}
