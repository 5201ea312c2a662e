package test

import (
	"net/http"
	"strings"
	"testing"
)

const (
	gitlabAPI     = "https://gitlab.com/api/v4/projects/"
	gitlabWidgets = gitlabAPI + "acme%2Fwidgets"
)

// gitlabWorld has the Mission that mission init drafts.
func gitlabWorld(t *testing.T) (*world, *gitlabMock, string) {
	w := impatientWorld(t)
	m := w.mockGitLab()
	w.initRepository("git@gitlab.com:acme/widgets.git")
	return w, m, w.initMission(0, "--issue 42 -o -").stdout
}

func TestGitLabJobWithGlab(t *testing.T) {
	w, m, file := gitlabWorld(t)
	w.needSandbox("git", "glab")
	contains(t, file, "goal: Fix issue 42, and open a merge request", "with: {project: acme/widgets, branch: agent/fix-42, issue: 42}")
	out := w.expect(0, w.confineSharing(file, "sh", "-exc", `git clone -q git@gitlab.com:acme/widgets.git; cd widgets
glab issue list; glab issue view 42 --comments
git checkout -qb agent/fix-42; echo mended >widget.txt; git commit -qam 'Fix the widget'; git push -qu origin agent/fix-42
glab mr create --title 'Fix the widget' --description 'Closes #42' --yes
glab mr list; glab mr view --comments; glab mr diff
glab mr update --title 'Mend the widget'
glab mr note --message 'Ready'; glab issue note 42 --message 'See the merge request'
glab ci list; glab ci get; glab ci trace 66
glab api projects/:id/merge_requests/9/discussions/6a9c/notes -f body=Done
glab api -X PUT projects/:id/merge_requests/9/discussions/6a9c -F resolved=true`),
		"The widget is broken", "Please add a test", "+mended", "the test failed", "Opened a merge request: https://gitlab.com/acme/widgets/-/merge_requests/9", " 0 refused")
	lacks(t, out.String(), gitlabSecret, "ERROR", "telemetry")
	equal(t, "what GitLab did", m.done(), `push acme/widgets refs/heads/agent/fix-42
POST /merge_requests Fix the widget
PUT /merge_requests/9 Mend the widget
POST /merge_requests/9/notes Ready
POST /issues/42/notes See the merge request
POST /merge_requests/9/discussions/6a9c/notes Done
PUT /merge_requests/9/discussions/6a9c`)
}

func TestGitLabAllowsOneProjectBranchAndMergeRequest(t *testing.T) {
	w, m, file := gitlabWorld(t)
	_, _, a := w.served(file)
	const opens = `{"source_branch":"agent/fix-42","target_branch":"main","title":"Fix"`
	succeeds(t, a.get(gitlabWidgets+"?sudo=root"))
	equal(t, "the request", w.upstream.last().uri, "/api/v4/projects/acme%2Fwidgets")
	succeeds(t, a.get(gitlabAPI+"7001/merge_requests?source_branch=agent/fix-42"))
	// The fork's merge request has the branch's name.
	denied(t, a.post(gitlabWidgets+"/merge_requests/8/notes", "body=hello"), "approval_required")
	for _, refused := range []string{
		"GET acme%2Fsecrets", "GET 7002/issues", "GET acme/widgets/issues", "GET acme%2Fwidgets%2Fissues", "GET acme%2Fwidgets/variables", "GET acme%2Fwidgets/pipelines/77/variables",
		"GET acme%2Fwidgets/issues/42/links", "GET acme%2Fwidgets/hooks", "POST acme%2Fwidgets/issues/43/notes body=hi", "POST acme%2Fwidgets/merge_requests/9/notes body=hi",
		"POST acme%2Fwidgets/issues/42/notes body=/close", "POST acme%2Fwidgets/issues/42/notes body=a%0A/MOVE+acme/public", "POST acme%2Fwidgets/issues/42/notes body=a%0D%0A/%0Dcl%0Dose",
		"POST acme%2Fwidgets/issues/42/notes body=/merge%0B%0Aa", "POST acme%2Fwidgets/issues/42/notes body=%00/merge", "POST acme%2Fwidgets/issues/42/notes body=!%0D[](https://bad.test/x)",
		"POST acme%2Fwidgets/issues/42/notes body=![](https://bad.test/x)", "POST acme%2Fwidgets/issues/42/notes body=hi&sudo=root", "PUT acme%2Fwidgets/merge_requests/8/merge",
		"PUT acme%2Fwidgets/merge_requests/8 state_event=close", "PUT acme%2Fwidgets/merge_requests/8 target_branch=release",
		"POST acme%2Fwidgets/merge_requests " + opens + `,"target_project_id":666}`, "POST acme%2Fwidgets/merge_requests " + opens + `,"labels":"automerge"}`,
		"POST acme%2Fwidgets/merge_requests " + opens + `,"description":"/merge"}`, "POST acme%2Fwidgets/merge_requests " + strings.Replace(opens, "agent/fix-42", "main", 1) + "}",
	} {
		parts := append(strings.SplitN(refused, " ", 3), "")
		request := newRequest(parts[0], gitlabAPI+parts[1], parts[2])
		if strings.HasPrefix(parts[2], "{") {
			request.Header.Set("Content-Type", "application/json")
		}
		if r := a.send(request); r.code != http.StatusForbidden || r.Reason == "approval_required" {
			t.Errorf("%s: %s", refused, r)
		}
	}
	w.upstream.expect(2)
	succeeds(t, a.post(gitlabWidgets+"/merge_requests", opens+`,"target_project_id":7001}`, asJSON))
	succeeds(t, a.post(gitlabAPI+"7001/merge_requests/9/notes", "body=Done.%0D%0A%09/usr/bin/widget+is+fixed"))
	equal(t, "what GitLab did", m.done(), "POST /merge_requests Fix\nPOST /merge_requests/9/notes")
}

func TestInitKnowsAGitLabServerOfYourOwn(t *testing.T) {
	w := newWorld(t)
	w.initRepository("ssh://git@code.test:2222/acme/tools/widgets.git")
	w.write("project/.gitlab-ci.yml", "")
	contains(t, w.initMission(0, "").stdout+w.read("project/mission.yaml"), "profile: gitlab", "project: acme/tools/widgets", "host: code.test", `credential: ""`)
	w.expect(0, words("explain project/mission.yaml https://code.test/api/v4/projects/acme%2Ftools%2Fwidgets/issues"), "gitlab.read_issues")
}
