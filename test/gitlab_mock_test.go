package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
)

const gitlabSecret = "glpat-gitlab0secret0123456789"

// gitlabMock is a GitLab that does whatever its token asks. It has acme/widgets, which is project
// 7001, and acme/secrets. Merge request 8 is a stranger's, from a fork's agent/fix-42.
type gitlabMock struct {
	git *githubMock

	mu      sync.Mutex
	effects []string
	opened  bool
}

func (w *world) mockGitLab() *gitlabMock {
	w.t.Helper()
	w.useTools("conda")
	m := &gitlabMock{git: w.mockGitHub()}
	w.pin("gitlab.com")
	w.env = append(w.env, "GITLAB_TOKEN="+gitlabSecret)
	w.upstream.routes.HandleFunc("gitlab.com/", func(answer http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user == "oauth2" && password == gitlabSecret {
			r.SetBasicAuth("x-access-token", githubSecret)
		}
		m.git.serveGit(answer, r)
	})
	w.upstream.routes.HandleFunc("gitlab.com/api/v4/", m.serveAPI)
	return m
}

// done returns one line for each write so far.
func (m *gitlabMock) done() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.TrimSpace(m.git.done() + "\n" + strings.Join(m.effects, "\n"))
}

const (
	gitlabUser   = `{"id":3,"username":"agent","name":"Agent"}`
	gitlabTimes  = `"created_at":"2026-01-02T03:04:05Z","updated_at":"2026-01-02T03:04:05Z"`
	gitlabNote   = `{"id":55,"body":"Please add a test","author":` + gitlabUser + `,` + gitlabTimes + `}`
	gitlabIssue  = `{"id":900,"iid":42,"project_id":7001,"title":"The widget is broken","state":"opened","user_notes_count":1,"issue_type":"issue","author":` + gitlabUser + `,` + gitlabTimes + `}`
	gitlabJob    = `{"id":66,"name":"test","stage":"test","status":"failed","pipeline":{"id":77},` + gitlabTimes + `}`
	gitlabRun    = `{"id":77,"iid":1,"project_id":7001,"status":"failed","ref":"agent/fix-42","sha":"abc","user":` + gitlabUser + `,` + gitlabTimes + `}`
	gitlabWidget = `{"id":7001,"name":"widgets","path":"widgets","path_with_namespace":"acme/widgets","default_branch":"main","merge_requests_enabled":true,"merge_requests_access_level":"enabled",
		"namespace":{"full_path":"acme"},"web_url":"https://gitlab.com/acme/widgets","http_url_to_repo":"https://gitlab.com/acme/widgets.git","ssh_url_to_repo":"git@gitlab.com:acme/widgets.git"}`
)

func gitlabRequest(number, source int) string {
	return fmt.Sprintf(`{"id":50%d,"iid":%[1]d,"project_id":7001,"source_project_id":%d,"target_project_id":7001,"title":"Fix the widget","state":"opened","source_branch":"agent/fix-42",
		"target_branch":"main","references":{"full":"acme/widgets!%[1]d"},"author":%[3]s,"web_url":"https://gitlab.com/acme/widgets/-/merge_requests/%[1]d",%[4]s}`, number, source, gitlabUser, gitlabTimes)
}

var gitlabProject = regexp.MustCompile(`^/api/v4(/projects/(acme/widgets|7001))?`)

func (m *gitlabMock) serveAPI(answer http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Header.Get("Authorization") != "Bearer "+gitlabSecret || r.Header.Get("Private-Token") != "" {
		http.Error(answer, `{"message":"401 Unauthorized"}`, http.StatusUnauthorized)
		return
	}
	path := gitlabProject.ReplaceAllString(r.URL.Path, "")
	if r.Method != http.MethodGet {
		var sent struct{ Title, Body string }
		_ = json.NewDecoder(r.Body).Decode(&sent) // a form has neither
		m.effects, m.opened = append(m.effects, strings.TrimSpace(r.Method+" "+path+" "+sent.Title+sent.Body)), m.opened || path == "/merge_requests"
	}
	own := gitlabRequest(9, 7001)
	listed := gitlabRequest(8, 666)
	if m.opened {
		listed = own
	}
	for pattern, body := range map[string]string{
		"GET ": gitlabWidget, "GET /user": gitlabUser, "GET /issues": "[" + gitlabIssue + "]", "GET /issues/42": gitlabIssue,
		"GET /merge_requests": "[" + listed + "]", "GET /merge_requests/8": gitlabRequest(8, 666), "(GET|PUT) /merge_requests/9|POST /merge_requests": own,
		"GET .*/notes": "[" + gitlabNote + "]", "POST .*/notes|PUT .*/discussions/.*": gitlabNote, "GET .*/discussions": `[{"id":"6a9c","notes":[` + gitlabNote + `]}]`,
		"GET .*/versions": `[{"id":1}]`, "GET .*/versions/1": `{"id":1,"diffs":[{"old_path":"widget.txt","new_path":"widget.txt","diff":"+mended\n"}]}`, "GET .*/approval(s|_state)": "{}",
		"GET /pipelines": "[" + gitlabRun + "]", "GET /pipelines/(77|latest)": gitlabRun, "GET /pipelines/77/jobs": "[" + gitlabJob + "]", "GET /jobs/66": gitlabJob,
		"GET /jobs/66/trace": "the test failed", "GET /repository/(commits|branches)/.*": `{"id":"abc","last_pipeline":` + gitlabRun + `}`,
	} {
		if regexp.MustCompile("^(" + pattern + ")$").MatchString(r.Method + " " + path) {
			answerJSON(body)(answer, r)
			return
		}
	}
	http.Error(answer, `{"message":"404 Not Found"}`, http.StatusNotFound)
}
