package test

import (
	"archive/zip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
)

const (
	// githubCILog is in the log of the failed step, and githubReviewComment is what the reviewer wrote.
	githubCILog         = "FAIL TestWidget: want 3 sprockets, got 2"
	githubReviewComment = "Please count the sprockets again."

	githubRunLogHost = "results-receiver.actions.githubusercontent.com"
	githubJobLogHost = "productionresultssa7.blob.core.windows.net"
	githubSHA        = "4242424242424242424242424242424242424242"
	githubTime       = "2026-01-02T03:04:05Z"
)

// githubRepoPath matches each way to name acme/widgets.
var githubRepoPath = regexp.MustCompile(`^/(?i:repos/acme/widgets|repositories/1001)\b`)

// githubResources returns what a GET of each path gives. api is the root of the API's URLs.
func githubResources(api string) map[string]any {
	const repo = "/repos/acme/widgets"
	widgets := githubObject{"id": 1001, "name": "widgets", "full_name": "acme/widgets", "owner": githubObject{"login": "acme"}}
	workflow := githubObject{"id": 5, "name": "CI", "path": ".github/workflows/ci.yml", "state": "active"}
	failed := func(more githubObject) githubObject {
		more["status"], more["conclusion"] = "completed", "failure"
		more["created_at"], more["updated_at"], more["started_at"], more["completed_at"] = githubTime, githubTime, githubTime, githubTime
		return more
	}
	run := failed(githubObject{
		"id": 9001, "name": "CI", "display_title": "Fix the widget", "workflow_id": 5, "event": "pull_request", "head_branch": "agent/fix-42",
		"head_sha": githubSHA, "head_repository": widgets, "jobs_url": api + repo + "/actions/runs/9001/jobs", "run_attempt": 1,
	})
	job := failed(githubObject{"id": 9002, "run_id": 9001, "name": "unit-tests", "steps": []githubObject{
		{"name": "Set up", "number": 1, "status": "completed", "conclusion": "success"}, failed(githubObject{"name": "Test", "number": 2}),
	}})
	runs := githubObject{"total_count": 1, "workflow_runs": []githubObject{run}}
	file := githubObject{"name": "README.md", "encoding": "base64", "content": base64.StdEncoding.EncodeToString([]byte("All about widgets"))}
	release := githubObject{"id": 3, "tag_name": "v1.0.0", "name": "The first release", "created_at": githubTime, "published_at": githubTime}
	found := githubObject{"number": 42, "title": githubIssueTitle, "state": "open", "repository_url": api + repo, "updated_at": githubTime}
	return map[string]any{
		"/user":          githubObject{"login": "agent"},
		"/meta":          githubObject{"installed_version": "3.19.0"},
		"/search/issues": githubObject{"total_count": 1, "items": []githubObject{found}},
		repo:             widgets,

		repo + "/readme": file,
		repo + "/contents/.github/workflows/ci.yml": file,
		repo + "/releases/latest":                   release,
		repo + "/releases/tags/v1.0.0":              release,
		repo + "/pulls/44/comments":                 []githubObject{{"id": 3000000044, "path": "widget.txt", "body": githubReviewComment}},

		repo + "/actions/workflows":           githubObject{"total_count": 1, "workflows": []githubObject{workflow}},
		repo + "/actions/workflows/5":         workflow,
		repo + "/actions/workflows/ci.yml":    workflow,
		repo + "/actions/workflows/5/runs":    runs,
		repo + "/actions/runs":                runs,
		repo + "/actions/runs/9001":           run,
		repo + "/actions/runs/9001/jobs":      githubObject{"total_count": 1, "jobs": []githubObject{job}},
		repo + "/actions/jobs/9002":           job,
		repo + "/check-runs/9002/annotations": []githubObject{{"message": "A sprocket is missing", "path": "widget.txt", "annotation_level": "failure"}},
	}
}

// githubRead answers a GET of the REST API. The path has neither /api/v3 nor another name for the repository.
func githubRead(answer http.ResponseWriter, r *http.Request, path string) {
	api := "https://" + r.Host
	if r.Host != "api.github.com" {
		api += "/api/v3"
	}
	reply, known := githubResources(api)[path]
	switch strings.TrimPrefix(path, "/repos/acme/widgets") {
	case "/actions/runs/9001/logs":
		http.Redirect(answer, r, "https://"+githubRunLogHost+"/rest/runs/9001/logs?signature=abc", http.StatusFound)
		return
	case "/actions/jobs/9002/logs":
		http.Redirect(answer, r, "https://"+githubJobLogHost+"/actions-results/9002/job-logs.txt?sig=a%2Bb", http.StatusFound)
		return
	case "/issues/42/comments":
		if reply = []githubObject{{"body": "The last page"}}; r.FormValue("page") == "" {
			answer.Header().Set("Link", fmt.Sprintf(`<%s/repositories/1001/issues/42/comments?page=2>; rel="next"`, api))
			reply = []githubObject{{"body": "The first page"}}
		}
	default:
		if !known {
			reply = githubObject{"title": githubIssueTitle}
		}
	}
	answer.Header().Set("X-Oauth-Scopes", "repo, read:org")
	_ = json.NewEncoder(answer).Encode(reply)
}

// serveGitHubLog is the storage hosts, which refuse a request that has GitHub's token.
func serveGitHubLog(answer http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("Authorization") != "":
		http.Error(answer, "two kinds of authentication", http.StatusBadRequest)
	case r.Host == githubJobLogHost:
		fmt.Fprintln(answer, githubCILog)
	default:
		archive := zip.NewWriter(answer)
		for name, text := range map[string]string{"1_Set up": "The runner is ready", "2_Test": githubCILog} {
			if file, err := archive.Create("unit-tests/" + name + ".txt"); err == nil {
				_, _ = io.WriteString(file, text+"\n")
			}
		}
		_ = archive.Close()
	}
}
