package test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// githubTainted refuses whatever would prompt.
const githubTainted = accepted + "on_taint: deny\ngrants:"

func TestGitHubJobAndLeaks(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	github := w.mockGitHub()
	out := w.expect(0, w.confine(githubTainted+githubGrant, "sh", "-c", "env\n"+githubJob), githubIssueTitle, "acme/widgets/pull/44", " 0 refused")
	equal(t, "the token is in the sandbox", strings.Contains(out.stdout, githubSecret), false)

	// A new Mission, so that no spent max_calls does the refusing.
	w.expect(0, w.confine(githubTainted+githubGrant, "sh", "-c", githubLeaks), "every GitHub leak was refused",
		"[remote rejected] HEAD -> main (", `parameter "ref" has a value that the Mission does not allow`, "push options are not allowed")
	github.expectOnlyTheJob()
}

func TestGitHubEverydayCommands(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	github := w.mockGitHub()
	w.expect(0, w.confine(githubTainted+`
  - profile: github
    with: {repo: acme/widgets, branch: agent/fix-42, issue: 42}
    allow: [clone, read_issues, read_prs, push, create_pr, comment, label_pr]`, "sh", "-exc", `
gh repo clone acme/widgets first
git clone -q --depth 1 https://github.com/acme/widgets; cd widgets
gh issue list; gh issue view 42 --comments; gh api repos/acme/widgets/issues/43/comments
git switch -qc agent/fix-42; git commit -q --allow-empty -m one; git push -q origin HEAD
git commit -q --amend --allow-empty -m two; git push -qf origin HEAD; git fetch -q
gh pr create --head agent/fix-42 --draft --title Fix --body '' --label bug
gh pr list; gh pr view 44 --comments; gh pr view agent/fix-42 --json files,commits,reviews,latestReviews,mergedBy,mergeCommit
gh pr checks 44; gh pr diff 44
gh api repos/acme/widgets/issues/42/comments -f body=Done
gh api repos/acme/widgets/pulls -f title=Fix -f head=acme:agent/fix-42 -f base=next -F draft=true`),
		"The second page", "unit-tests", " 0 refused")
	equal(t, "effects", github.done(), `push acme/widgets refs/heads/agent/fix-42
push acme/widgets refs/heads/agent/fix-42
createPullRequest R_widgets agent/fix-42 main
updatePullRequest PR_44 [L_bug]
POST /repos/acme/widgets/issues/42/comments
POST /repos/acme/widgets/pulls`)
}

func githubPost(a *agent, query string) reply {
	body, _ := json.Marshal(map[string]string{"query": query}) // strings always encode
	return a.post("https://api.github.com/graphql", string(body), asJSON)
}

// Debian's gh is older, so these stand in for what later releases select.
func TestGitHubQueriesOfNewerReleases(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	_, _, a := w.served(githubTainted + githubGrant)
	const items = `projectItems(first: 100) { totalCount pageInfo { hasNextPage endCursor } nodes { id project { id title }
		status: fieldValueByName(name: "Status") { ... on ProjectV2ItemFieldSingleSelectValue { optionId name } } } }`
	const link = `{ id number title url state repository { nameWithOwner } }`
	for _, selection := range []string{
		`issue(number: 42) { ` + items + ` }`,
		`pullRequest(number: 7) { ` + items + ` autoMergeRequest { mergeMethod enabledBy { login } } headRepository { nameWithOwner } }`,
		`issueOrPullRequest(number: 42) { ... on Issue { issueType { name } parent ` + link + ` subIssues(first: 100) { nodes ` + link + ` }
			subIssuesSummary { total completed } blockedBy(first: 50) { totalCount } assignees(first: 100) { nodes { databaseId } } } }`,
		`databaseId labels(first: 100) { nodes { id name } pageInfo { hasNextPage endCursor } }`,
	} {
		passes(t, githubPost(a, `{ repository(owner: "acme", name: "widgets") { `+selection+` } }`))
	}
	passes(t, githubPost(a, `{ A: __type(name: "Issue") { fields(includeDeprecated: true) { name } } B: __type(name: "X") { enumValues { name } } }`))
	passes(t, a.get("https://api.github.com/meta"))

	sent := len(w.upstream.all())
	unlisted := githubPost(a, `{ repository(owner: "acme", name: "widgets") { pullRequest(number: 7) { timelineItems { totalCount } } } }`)
	contains(t, denied(t, unlisted, "out_of_authority").Detail, "repository.pullRequest.timelineItems")
	w.upstream.expect(sent)
	contains(t, w.cli("mission", "check", "mission.yaml"), "Push to the branch agent/fix-42", "Comment on issue 42, and on the pull request from agent/fix-42")
}

func TestGitHubAllowsOnlyWhatIsListed(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	_, _, a := w.served(githubTainted + "\n  - {profile: github, with: {repo: acme/widgets, branch: agent/fix-42, issue: 42}, allow: [clone]}")
	denied(t, githubPost(a, `{ repository(owner: "acme", name: "widgets") { issue(number: 42) { body } } }`), "out_of_authority")
	denied(t, githubPost(a, `mutation { addComment(input: {subjectId: "I_42", body: "x"}) { clientMutationId } }`), "out_of_authority")
	denied(t, a.get("https://api.github.com/repos/acme/widgets/pulls"), "out_of_authority")
	equal(t, "a push's first step", a.get("https://github.com/acme/widgets.git/info/refs?service=git-receive-pack").code, http.StatusForbidden)
	w.upstream.expect(0)

	for operation, missing := range map[string]string{"push": "branch", "create_pr": "branch", "comment": "issue or branch"} {
		file := w.write("bad.yaml", githubTainted+"\n  - {profile: github, with: {repo: acme/widgets}, allow: ["+operation+"]}")
		w.expect(2, words("mission check", file), missing)
	}
}

func TestGitHubEnterpriseWithAnApp(t *testing.T) {
	const minted = "ghs_minted0for0one0repository012345"
	w := newWorld(t)
	w.needSandbox()
	github := w.mockGitHub()
	github.token = minted
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	w.write("app.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	w.upstream.routes.HandleFunc("git.test/", github.serveGit)
	w.upstream.routes.HandleFunc("git.test/api/", github.serveAPI)
	w.upstream.routes.HandleFunc("git.test/api/v3/app/installations/9/access_tokens", func(answer http.ResponseWriter, _ *http.Request) {
		answer.WriteHeader(http.StatusCreated)
		fmt.Fprintf(answer, `{"token":%q,"expires_at":%q}`, minted, time.Now().Add(time.Hour).Format(time.RFC3339))
	})
	w.configure("credentials", `{github: {type: github_app, hosts: git.test, app_id: 1, installation_id: 9, file: app.pem, api_url: "https://git.test/api/v3"}}`)

	file := githubTainted + strings.Replace(githubGrant, "base: main", "host: git.test", 1)
	script := "export GH_HOST=git.test GH_ENTERPRISE_TOKEN=none\n" + strings.ReplaceAll(githubJob, "github.com", "git.test")
	w.expect(0, w.confine(file, "sh", "-ec", script+`gh auth status
gh api --paginate repos/acme/widgets/issues/42/comments
gh api repos/acme/widgets/pulls/44/comments/3000000044/replies -f body=Done`), "The last page", " 0 refused")
	equal(t, "effects", github.done(), githubJobEffects+"\n"+githubReviewEffects)
	var mints []string
	for _, a := range w.upstream.all() {
		if strings.HasSuffix(a.uri, "/access_tokens") {
			mints = append(mints, a.body)
		}
	}
	equal(t, "token requests", strings.Join(mints, " "), `{"repositories":["widgets"]}`)
}
