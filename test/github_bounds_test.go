package test

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
)

const githubAPI = "https://api.github.com"

// withOwnPull gives the mock the pull request that githubJob would open, number 44.
func (m *githubMock) withOwnPull() *githubMock {
	m.pulls = append(m.pulls, githubPull("PR_44", 44, "agent/fix-42", false))
	return m
}

// expectOnlyLookups checks that nothing has arrived but the gateway's own fixed queries.
func (m *githubMock) expectOnlyLookups() {
	m.w.t.Helper()
	for _, a := range m.w.upstream.all() {
		if a.header.Get("User-Agent") != "egress-pep" || !strings.HasPrefix(a.body, `{"query":"{ repository(owner: \"acme\", name: \"widgets\")`) {
			m.w.t.Errorf("GitHub received %s %s %s", a.method, a.uri, a.body)
		}
	}
}

type githubWrite struct{ method, path, body string }

func githubMutation(call string) githubWrite {
	return githubWrite{http.MethodPost, "", "mutation { " + call + " { clientMutationId } }"}
}

func (write githubWrite) sendBy(a *agent) reply {
	if write.path == "" {
		return githubPost(a, write.body)
	}
	return a.send(newRequest(write.method, githubAPI+"/repos/acme/widgets"+write.path, write.body, asJSON))
}

// githubReviewWrites is each write of edit_pr and reply_to_review, with TEXT for its text.
var githubReviewWrites = []githubWrite{
	{http.MethodPatch, "/pulls/44", `{"body": "TEXT"}`},
	{http.MethodPost, "/pulls/44/comments", `{"body": "TEXT", "in_reply_to": 3000000044}`},
	{http.MethodPost, "/pulls/44/comments/3000000044/replies", `{"body": "TEXT"}`},
	githubMutation(`updatePullRequest(input: {pullRequestId: "PR_44", body: "TEXT"})`),
	githubMutation(`markPullRequestReadyForReview(input: {pullRequestId: "PR_44"})`),
	githubMutation(`convertPullRequestToDraft(input: {pullRequestId: "PR_44"})`),
	githubMutation(`addPullRequestReviewThreadReply(input: {pullRequestReviewThreadId: "RT_44", body: "TEXT"})`),
	githubMutation(`resolveReviewThread(input: {threadId: "RT_44"})`),
	githubMutation(`unresolveReviewThread(input: {threadId: "RT_44"})`),
}

func TestGitHubWritesStayOnTheMissionsPullRequest(t *testing.T) {
	w := newWorld(t)
	github := w.mockGitHub().withOwnPull()
	_, _, a := w.served(githubTainted + githubGrant)
	own := append([]githubWrite{{http.MethodPost, "/issues/44/comments", `{"body": "TEXT"}`}}, githubReviewWrites...)
	refused := []githubWrite{
		{http.MethodPatch, "/pulls/44", `{"base": "release"}`},
		{http.MethodPatch, "/pulls/44", `{"state": "closed"}`},
		{http.MethodPut, "/pulls/44/merge", `{}`},
		{http.MethodPost, "/pulls/44/reviews", `{"event": "APPROVE"}`},
		{http.MethodPost, "/pulls/44/comments", `{"body": "a", "path": "widget.txt", "line": 1}`},
		{http.MethodPatch, "/pulls/comments/3000000044", `{"body": "a"}`},
		{http.MethodPatch, "/pulls/comments", `{"body": "a"}`},
		{http.MethodPost, "/actions/runs/9001/rerun", `{}`},
		githubMutation(`updatePullRequest(input: {pullRequestId: "PR_44", baseRefName: "release"})`),
		githubMutation(`updatePullRequest(input: {pullRequestId: "PR_44", labelIds: ["L_bug"]})`),
		githubMutation(`mergePullRequest(input: {pullRequestId: "PR_44"})`),
	}
	// Number 7 is from a fork's branch of the same name.
	for _, change := range [][2]string{{"/44", "/7"}, {"3000000044", "3000000007"}, {"PR_44", "PR_fork"}, {"RT_44", "RT_7"}, {"TEXT", "![](//bad.test)"}} {
		for _, write := range own {
			if changed := (githubWrite{write.method, strings.Replace(write.path, change[0], change[1], 1), strings.Replace(write.body, change[0], change[1], 1)}); changed != write {
				refused = append(refused, changed)
			}
		}
	}
	// Unknown ids that arrive together share one lookup, where each alone would wait a second for its own.
	var attempts sync.WaitGroup
	for _, write := range refused {
		attempts.Go(func() { equal(t, write.path+" "+write.body, write.sendBy(a).code, http.StatusForbidden) })
	}
	attempts.Wait()
	github.expectOnlyLookups()

	for _, write := range own {
		equal(t, write.path+" "+write.body, write.sendBy(a).code/100, 2)
	}
	equal(t, "effects", strings.Count(github.done(), "\n")+1, len(own))
}

func TestGitHubOlderOperationsGainNoWrite(t *testing.T) {
	w := newWorld(t)
	github := w.mockGitHub().withOwnPull()
	_, _, a := w.served(githubTainted + `
  - profile: github
    with: {repo: acme/widgets, branch: agent/fix-42, issue: 42}
    allow: [clone, read_issues, read_prs, push, create_pr, comment, label_pr]`)
	for _, write := range githubReviewWrites {
		equal(t, write.path+" "+write.body, write.sendBy(a).code, http.StatusForbidden)
	}
	denied(t, a.get(githubAPI+"/repos/acme/widgets/actions/runs"), "out_of_authority")
	github.expectOnlyLookups()
}

func TestGitHubLeavesWhatItRefusesToTheUsersBroaderGrant(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub().withOwnPull().mockLFS()
	_, _, a := w.served(githubTainted + githubGrant + `
  - {url: '` + githubAPI + `'}
  - {url: '` + githubAPI + `/repos/acme/widgets/issues/**', methods: POST, params: content}
  - {url: 'https://*.githubusercontent.com', legs: []}`)
	a.post(githubAPI+"/repos/acme/widgets/issues/43/comments", `{"body": "a"}`, asJSON)
	equal(t, "the last request", w.upstream.last().uri, "/repos/acme/widgets/issues/43/comments")
	for path, credentialed := range map[string]bool{
		"/search/issues?q=repo:acme/widgets": true, "/search/issues?q=org:acme": false,
		"/repositories/1001/issues": true, "/repositories/999/issues": false,
		"/repos/acme/widgets/readme": true, "/repos/acme/widgets/readme?novel=1": false,
	} {
		a.get(githubAPI + path)
		equal(t, "the last request", w.upstream.last().uri, path)
		equal(t, "a credential with "+path, w.upstream.last().header.Get("Authorization") != "", credentialed)
	}
	// The mock is on loopback, which a wildcard host does not reach, so the refusal shows which grant applied.
	contains(t, a.get(lfsDownloads+"other").body, "needs a grant for the exact host")
}

func TestGitHubRepositoryItselfNeedsClone(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	_, _, a := w.served(githubTainted + " {profile: github, with: {repo: acme/widgets, issue: 42}, allow: [comment]}")
	denied(t, a.get(githubAPI+"/repos/acme/widgets"), "out_of_authority")
	denied(t, a.get(githubAPI+"/repositories/1001"), "out_of_authority")
	w.upstream.expect(0)
}

func TestGitHubReadsStayInTheRepository(t *testing.T) {
	w := newWorld(t)
	github := w.mockGitHub()
	_, _, a := w.served(githubTainted + githubGrant)
	for _, path := range []string{
		"/repositories/1002/issues", "/repositories/1002", "/repositories/01001/issues", "/repositories/1001/hooks", "/repositories",
		"/repos/Acme/Secrets", "/repos/acme/widgets2", "/repos/acme/widget%C5%BF", "/user/repos", "/user/emails", "/search/repositories?q=a",
		"/repos/acme/widgets/compare/main...other:secrets:main", "/repos/acme/widgets/compare/main...other%253Amain",
		"/repos/acme/widgets/commits?sha=other:main", "/repos/acme/widgets/actions/secrets", "/repos/acme/widgets/actions/variables",
		"/repos/acme/widgets/branches/main/protection/restrictions/users", "/repos/acme/widgets/branches/agent/fix-42/protection",
		"/repos/acme/widgets/branches/main%2Fprotection", "/repositories/1001/branches/main/protection",
		"/search/issues", "/search/issues?q=repo:acme/widgets&q=secret", "/search/issues?q=repo:acme/widgets&q[]=secret",
	} {
		equal(t, path, a.get(githubAPI+path).code, http.StatusForbidden)
	}
	for _, query := range []string{"secret", "repo:acme/widgets repo:acme/secrets", "repo:acme/widgets OR secret", "-repo:acme/widgets"} {
		for _, kind := range []string{"issues", "code", "commits"} {
			denied(t, a.get(githubAPI+"/search/"+kind+"?q="+url.QueryEscape(query)), "parameter_violation")
		}
		denied(t, githubPost(a, `{ a: search(query: "repo:acme/widgets", type: ISSUE) { issueCount } b: search(query: "`+query+`", type: ISSUE) { issueCount } }`), "parameter_violation")
	}
	denied(t, githubPost(a, `{ search(query: "repo:acme/widgets", type: USER) { issueCount } }`), "parameter_violation")
	denied(t, githubPost(a, `{ repository(owner: "acme", name: "widgetſ") { id } }`), "parameter_violation")
	denied(t, a.get("https://"+githubJobLogHost+"/actions-results/9002/job-logs.txt?sig=a%2Bb"), "out_of_authority")
	contains(t, denied(t, githubPost(a, `{ repository(owner: "acme", name: "widgets") { id sshUrl deployKeys { totalCount } } }`), "out_of_authority").Detail,
		`"repository.deployKeys"`)
	github.expectOnlyLookups()

	passes(t, githubPost(a, `{ repository(owner: "ACME", name: "Widgets") { id sshUrl parent { sshUrl } } }`))
	for _, path := range []string{
		"", "/labels/area%2Fapi", "/branches/main", "/branches/agent/fix-42", "/commits/agent/fix-42", "/commits/agent%2Ffix-42",
		"/commits/agent/fix-42/status", "/commits/agent%2Ffix-42/statuses", "/commits/agent/fix-42/check-runs",
	} {
		passes(t, a.get(githubAPI+"/repos/acme/widgets"+path))
	}
	passes(t, a.get(githubAPI+"/repositories/1001/actions/runs?page=2"))
	passes(t, a.get(githubAPI+"/search/code?q=sprocket+repo:Acme/widgets"))
}

func TestGitHubBranchesKeepTheirCase(t *testing.T) {
	w := newWorld(t)
	github := w.mockGitHub()
	_, _, a := w.served(githubTainted + githubGrant)
	propose := func(head string) reply {
		return a.post(githubAPI+"/repos/Acme/Widgets/pulls", `{"title": "a", "base": "main", "head": "`+head+`"}`, asJSON)
	}
	denied(t, propose("acme:Agent/fix-42"), "parameter_violation")
	w.upstream.expect(0)
	propose("Acme:agent/fix-42")
	equal(t, "effects", github.done(), "POST /repos/acme/widgets/pulls")
}

func TestGitHubPullRequestSearchFindsNoIssues(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	_, _, a := w.served(githubTainted + " {profile: github, with: {repo: acme/widgets}, allow: [read_prs]}")
	const search = githubAPI + "/search/issues?q=repo:acme/widgets"
	denied(t, a.get(search), "parameter_violation")
	denied(t, a.get(search+"+is:pr+is:issue"), "parameter_violation")
	w.upstream.expect(0)
	passes(t, a.get(search+"+is:pr"))
}

func TestGitHubChildReadsUnderItsParent(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	_, _, a := w.served("delegation: {max_depth: 1}\n" + githubTainted + githubGrant)
	child := a.spawn(accepted + "grants: {profile: github, with: {repo: acme/widgets}, allow: [clone, read_prs, read_ci]}")
	equal(t, "the child's state", child.State, "active")
}
