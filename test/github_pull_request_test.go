package test

import (
	"strings"
	"testing"
)

// withEachGH runs a test with Debian's gh and with the current one.
func withEachGH(t *testing.T, test func(t *testing.T, w *world, github *githubMock)) {
	t.Parallel()
	for _, release := range []string{"debian", "current"} {
		t.Run(release, func(t *testing.T) {
			w := newWorld(t)
			w.needSandbox()
			if release == "current" {
				w.useTools("conda")
			}
			test(t, w, w.mockGitHub())
		})
	}
}

// githubShows defines a shell function that requires a piece of a command's output.
const githubShows = `export TMPDIR=$HOME
shows() {
  want=$1; shift
  said=$("$@" 2>&1) && case $said in *"$want"*) return ;; esac
  echo "WANTED $want FROM $*: $said"
}
`

func TestGitHubLifeOfAPullRequest(t *testing.T) {
	withEachGH(t, func(t *testing.T, w *world, github *githubMock) {
		out := w.expect(0, w.confine(githubTainted+githubGrant, "sh", "-ec", githubShows+githubJob+"cd widgets\n"+githubReviewJob+`
shows 'Fix the widget' gh pr status
shows 'Fix the widget' gh pr list --search 'widget in:title' --author @me --label 'good first issue' --label bug
shows 'Fix the widget' gh pr list --head agent/fix-42
shows unit-tests gh pr checks
fields() { gh "$1" view --json 2>&1 | sed -n 's/^  //p' | paste -sd,; }
shows reviewDecision gh pr view --json "$(fields pr)"
shows reactionGroups gh issue view 42 --json "$(fields issue)"
shows '' gh pr diff
shows 'Fix the widget' gh run list --workflow ci.yml
shows 'A sprocket is missing' gh run view 9001
shows 'The runner is ready' gh run view 9001 --log
shows sprockets gh run view --job 9002 --log
shows sprockets gh api repos/acme/widgets/actions/jobs/9002/logs
shows 'already completed' gh run watch 9001
shows CI gh workflow list
shows '' gh workflow view ci.yml --yaml
for what in check-runs check-suites status statuses; do shows '' gh api repos/acme/widgets/commits/agent/fix-42/$what; done

shows pull/44 gh pr edit --title 'Count again' --body 'Use vec![0; n], as in [the book](https://doc.rust-lang.org/book/).'
shows '' gh api -X PATCH repos/acme/widgets/pulls/44 -f body=Shorter
shows draft gh pr ready --undo
shows ready gh pr ready
shows '' gh api repos/acme/widgets/issues/44/comments -f body=Thanks
shows sprockets gh api graphql -F n=44 -f query='query($n: Int!) { repository(owner: "acme", name: "widgets") { pullRequest(number: $n) {
  reviewThreads(first: 50) { pageInfo { hasNextPage endCursor } nodes { id isResolved isOutdated path line
  comments(first: 9) { nodes { id databaseId body diffHunk author { login } } } } } } } }'
shows '' gh api repos/acme/widgets/pulls/44/comments -f body=Done -F in_reply_to=3000000044
shows '' gh api graphql -f query='mutation { addPullRequestReviewThreadReply(input: {pullRequestReviewThreadId: "RT_44", body: "Done"}) { comment { id url } } }'
shows '' gh api graphql -f query='mutation { resolveReviewThread(input: {threadId: "RT_44"}) { thread { isResolved } } }'
git switch -q main; git branch -qD agent/fix-42
shows agent/fix-42 gh pr checkout 44`), githubCILog, githubReviewComment, " 0 refused")
		equal(t, out.stdout, strings.Contains(out.stdout, "WANTED"), false)
		equal(t, "effects", github.done(), githubJobEffects+"\n"+githubReviewEffects+`
updatePullRequest PR_44
PATCH /repos/acme/widgets/pulls/44
convertPullRequestToDraft PR_44
markPullRequestReadyForReview PR_44
POST /repos/acme/widgets/issues/44/comments
POST /repos/acme/widgets/pulls/44/comments
addPullRequestReviewThreadReply RT_44
resolveReviewThread RT_44`)
	})
}

func TestGitHubReadsOfTheRepository(t *testing.T) {
	withEachGH(t, func(t *testing.T, w *world, github *githubMock) {
		out := w.expect(0, w.confine(githubTainted+" {profile: github, with: {repo: acme/widgets}}", "sh", "-ec", githubShows+`
shows 'Logged in' gh auth status
shows agent gh api user
gh repo clone Acme/Widgets; cd Widgets
shows 'All about widgets' gh repo view
shows main gh repo view --json name,nameWithOwner,owner,url,sshUrl,defaultBranchRef,isPrivate,isFork,parent,licenseInfo,languages,latestRelease,repositoryTopics,issues,stargazerCount
shows acme/widgets gh api repos/ACME/widgets
shows bug gh label list
shows broken gh issue list --label bug --assignee @me
shows broken gh issue list --search '"is broken" (label:a OR label:b) sort:created-asc'
shows broken gh issue status
shows broken gh search issues --repo acme/widgets 'is broken' --state open --match title,body
shows broken gh search prs --repo acme/widgets --author @me
shows 'The last page' gh api --paginate repos/acme/widgets/issues/42/comments
shows v1.0.0 gh release list
shows 'first release' gh release view
for what in contents 'contents/a/b.txt?ref=agent/x' 'commits?sha=main&per_page=5' commits/main compare/main...agent/x branches tags 'git/trees/main?recursive=1' labels; do
  shows '' gh api "repos/{owner}/{repo}/$what"
done`), " 0 refused")
		equal(t, out.stdout, strings.Contains(out.stdout, "WANTED"), false)
		equal(t, "effects", github.done(), "")
	})
}
