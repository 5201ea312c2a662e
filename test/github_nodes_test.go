package test

import (
	"net/http"
	"strings"
	"testing"
)

func TestGitHubPagesAnyIssueOrPullRequest(t *testing.T) {
	withEachGH(t, func(t *testing.T, w *world, _ *githubMock) {
		out := w.expect(0, w.confine(githubTainted+"\n  - {profile: github, with: {repo: acme/widgets}}", "sh", "-ec", githubShows+`export GH_REPO=acme/widgets
shows 'The second page' gh issue view 43 --comments
shows 'The second page' gh pr view 7 --comments
shows unit-tests gh pr checks 7`), " 0 refused")
		equal(t, "what was missed", out.stdout, "")
	})
}

func TestGitHubNodesStayInTheRepository(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	g, _, a := w.served(githubTainted + "\n  - {profile: github, with: {repo: acme/widgets}, allow: [read_issues]}")
	pulls := g.agent(w.create(githubTainted + "\n  - {profile: github, with: {repo: acme/widgets}, allow: [read_prs]}"))
	read := func(a *agent, id string) reply {
		return githubPost(a, `{ node(id: "`+id+`") { ... on Issue { body } } }`)
	}

	for _, id := range []string{"", "R_widgets", "I_some text", `I_43\n`, "I_" + strings.Repeat("a", 33)} {
		equal(t, "status for "+id, read(a, id).code, http.StatusForbidden)
	}
	equal(t, "status for an issue under read_prs", read(pulls, "I_43").code, http.StatusForbidden)
	w.upstream.expect(0)

	for id, by := range map[string]*agent{"I_elsewhere": a, "I_discussion": a, "PR_elsewhere": pulls, "PR_missing": pulls} {
		contains(t, denied(t, read(by, id), "parameter_violation").Detail, "pull request of the repository")
		equal(t, "sender", w.upstream.last().header.Get("User-Agent"), "egress-pep")
		w.logHolds(`"asked_id":"` + id + `"`)
	}
	w.upstream.expect(4)

	passes(t, read(a, "MDU6SXNzdWU0Mw=="))
	passes(t, read(a, "MDU6SXNzdWU0Mw=="))
	w.upstream.expect(4 + 3) // one lookup serves both
	denied(t, githubPost(a, `{ a: node(id: "I_43") { id } b: node(id: "I_elsewhere") { id } }`), "parameter_violation")
	w.upstream.expect(4 + 3 + 2)
}
