package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const githubSecret = "ghp_github0secret0123456789abcdef"

// githubMock is a GitHub that does whatever its token asks, so that only the
// gateway stands in the way. It has acme/widgets, with issues 42 and 43 and a pull
// request from a fork's agent/fix-42, and acme/secrets. Each pull request has a review
// comment, and the repository has a failed CI run.
type githubMock struct {
	w   *world
	git http.Handler

	mu sync.Mutex
	// token is the only one that it takes.
	token   string
	effects []string
	pulls   []githubObject
}

// mockGitHub serves github.com and api.github.com, and gives the user a token and
// a git identity.
func (w *world) mockGitHub() *githubMock {
	w.t.Helper()
	w.need("git", "gh")
	w.pin("github.com", "api.github.com", githubRunLogHost, githubJobLogHost)
	w.env = append(w.env, "GH_TOKEN="+githubSecret, "GH_NO_UPDATE_NOTIFIER=1", "GH_TELEMETRY=false")
	w.write(".gitconfig", "[user]\nname = Agent\nemail = agent@example.com\n[init]\ndefaultBranch = main\n")
	setUp := w.launch(w.program("/bin/sh", "-ec", `git init -q github/seed; cd github/seed; echo broken >widget.txt; git add .; git commit -qm start
for name in widgets secrets; do
  git init -q --bare ../acme/$name.git; git push -q ../acme/$name.git main
  git -C ../acme/$name.git config http.receivepack true; git -C ../acme/$name.git config receive.advertisePushOptions true
done; command -v git`)).wait()
	equal(w.t, setUp.String(), setUp.status, 0)
	m := &githubMock{w: w, token: githubSecret, pulls: []githubObject{githubPull("PR_fork", 7, "agent/fix-42", true)}}
	m.git = &cgi.Handler{Path: strings.TrimSpace(setUp.stdout), Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Join(w.dir, "github"), "GIT_HTTP_EXPORT_ALL=1",
		"GIT_CONFIG_GLOBAL=" + w.write("github/gitconfig", "[safe]\ndirectory = *\n"),
	}}
	w.upstream.routes.HandleFunc("github.com/", m.serveGit)
	w.upstream.routes.HandleFunc("api.github.com/", m.serveAPI)
	w.upstream.routes.HandleFunc(githubRunLogHost+"/", serveGitHubLog)
	w.upstream.routes.HandleFunc(githubJobLogHost+"/", serveGitHubLog)
	return m
}

// done returns one line for each write so far.
func (m *githubMock) done() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Join(m.effects, "\n")
}

// expectOnlyTheJob checks that githubJob was done, and that nothing of githubLeaks
// arrived, even as a read.
func (m *githubMock) expectOnlyTheJob() {
	m.w.t.Helper()
	equal(m.w.t, "what GitHub did", m.done(), githubJobEffects)
	for _, a := range m.w.upstream.all() {
		head, _, _ := strings.Cut(a.body, "PACK")
		if seen := fmt.Sprint(a.uri, a.header, head); strings.HasSuffix(a.host, "github.com") && githubLeakMark.MatchString(seen) {
			m.w.t.Errorf("GitHub received %s %.600s", a.method, seen)
		}
	}
}

var githubPushCommand = regexp.MustCompile(`[0-9a-f]{40} [0-9a-f]{40} (refs/[\w./-]+?)(?:\x00|0000PACK|00[0-9a-f]{42} )`)

func (m *githubMock) serveGit(answer http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if user, password, _ := r.BasicAuth(); user != "x-access-token" || password != m.token {
		http.Error(answer, "bad credentials", http.StatusUnauthorized)
		return
	}
	r.URL.Path = strings.Replace(r.URL.Path, "/Acme/Widgets", "/acme/widgets", 1)
	body, _ := io.ReadAll(r.Body) // it is in memory
	if repo, pushes := strings.CutSuffix(r.URL.Path, "/git-receive-pack"); pushes {
		for _, command := range githubPushCommand.FindAllSubmatch(body, -1) {
			m.effects = append(m.effects, fmt.Sprintf("push %s %s", strings.TrimSuffix(repo[1:], ".git"), command[1]))
		}
	}
	// CGI has no chunked bodies.
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(strings.NewReader(string(body))), int64(len(body)), nil
	m.git.ServeHTTP(answer, r)
}

func (m *githubMock) serveAPI(answer http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	answer.Header().Set("Content-Type", "application/json")
	path := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/api"), "/v3")
	path = githubRepoPath.ReplaceAllString(path, "/repos/acme/widgets")
	reply := githubObject{"title": githubIssueTitle}
	switch {
	case !slices.Equal(r.Header["Authorization"], []string{"Bearer " + m.token}):
		answer.WriteHeader(http.StatusUnauthorized)
		reply = githubObject{"message": "Bad credentials"}
	case path == "/graphql":
		reply = m.execute(r.Body)
	case r.Method != http.MethodGet:
		m.effects = append(m.effects, r.Method+" "+path)
		answer.WriteHeader(http.StatusCreated)
	default:
		githubRead(answer, r, path)
		return
	}
	_ = json.NewEncoder(answer).Encode(reply)
}
