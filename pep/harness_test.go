package pep_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

const secret = "our-secret-0123456789"

// world is a gateway in this process, and one upstream that stands for every host under .test.
type world struct {
	t        *testing.T
	dir      string
	gateway  *pep.Gateway
	proxy    string
	upstream *httptest.Server
	// respond, if set, replaces the upstream's "ok".
	respond atomic.Pointer[http.HandlerFunc]

	mu sync.Mutex
	// received has "METHOD HOST URI BODY" for each request, and headers their headers.
	received []string
	headers  []http.Header
}

// newWorld takes more lines for the config. The credential "minted" runs a command that leaves a mark.
func newWorld(t *testing.T, config ...string) *world {
	t.Parallel()
	w := &world{t: t, dir: t.TempDir()}
	w.upstream = httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.mu.Lock()
		w.received, w.headers = append(w.received, strings.TrimSpace(fmt.Sprint(r.Method, " ", r.Host, " ", r.RequestURI, " ", string(body)))), append(w.headers, r.Header)
		w.mu.Unlock()
		if respond := w.respond.Load(); respond != nil {
			(*respond)(out, r)
		} else {
			_, _ = io.WriteString(out, "ok")
		}
	}))
	t.Cleanup(w.upstream.Close)
	must(0, os.WriteFile(w.path("secret"), []byte(secret), 0o600))
	config = append(config, "lease: 1m", "limits: {disk_reserve_bytes: 1}",
		fmt.Sprintf("upstream: {allow_private: 127.0.0.0/8, resolver: '127.0.0.1:1', resolve: {a.test: %[1]s, b.test: %[1]s, x.a.test: %[1]s}}", w.upstream.Listener.Addr()),
		fmt.Sprintf(`credentials:
  key: {hosts: [a.test], allow_http: true, file: %[1]s}
  in-query: {hosts: [a.test], allow_http: true, file: %[1]s, query: key}
  in-path: {hosts: [a.test], allow_http: true, file: %[1]s, path: ['/bot{secret}', '/file/bot{secret}']}
  in-segment: {hosts: [a.test], allow_http: true, file: %[1]s, path: '/v3/{secret}'}
  absent: {hosts: [a.test], allow_http: true, file: %[1]s.absent}
  minted: {hosts: [a.test], allow_http: true, command: [sh, -c, 'touch %[2]s; cat %[1]s']}`, w.path("secret"), w.path("minted")))
	w.gateway = must(pep.Open(t.Context(), pep.Options{StateDir: w.path("state"), Config: []byte(strings.Join(config, "\n"))}))
	t.Cleanup(w.stop)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	w.proxy = listener.Addr().String()
	w.gateway.Serve(pep.Listeners{Proxy: listener})
	return w
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) stop() {
	ended, end := context.WithCancel(context.Background())
	end()
	_ = w.gateway.Shutdown(ended) // some tests break the log
}

// expect fails unless the upstream has received exactly these requests since the last call.
func (w *world) expect(want ...string) (headers []http.Header) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.received, want) {
		w.t.Fatalf("the upstream received %q, want %q", w.received, want)
	}
	headers, w.received, w.headers = w.headers, nil, nil
	return headers
}

func (w *world) respondWith(handler http.HandlerFunc) { w.respond.Store(&handler) }

// log returns the audit log as it is on disk now.
func (w *world) log() (text string) {
	for _, name := range must(filepath.Glob(w.path("state/audit/*.jsonl"))) {
		text += string(must(os.ReadFile(name)))
	}
	return text
}

// agent is a client under one Mission.
type agent struct {
	permits.Created
	w      *world
	client *http.Client
}

func (w *world) agent(file string) *agent {
	return w.client(must(w.gateway.Authority().Create(w.t.Context(), permits.Proposal{File: []byte("accept_trifecta: true\ntools: []\n" + file), Approver: "alice"})))
}

func (w *world) client(created permits.Created) *agent {
	transport := &http.Transport{Proxy: http.ProxyURL(must(url.Parse(created.ProxyURL(w.proxy))))}
	w.t.Cleanup(transport.CloseIdleConnections)
	return &agent{created, w, &http.Client{Transport: transport}}
}

// request reads "METHOD URL [FORM]", and headers as "Name: value".
func request(text string, headers ...string) *http.Request {
	words := append(strings.SplitN(text, " ", 3), "")
	r := must(http.NewRequestWithContext(context.Background(), words[0], words[1], strings.NewReader(words[2])))
	if words[2] != "" {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return r
}

// send returns the body of the upstream's response, or the reason of a refusal.
func (a *agent) send(text string, headers ...string) string {
	response, err := a.client.Do(request(text, headers...))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	var problem struct{ Reason string }
	if response.Header.Get("Proxy-Status") != "" && json.Unmarshal(body, &problem) == nil {
		return problem.Reason
	}
	return string(body)
}

func (a *agent) gets(want, text string, headers ...string) {
	a.w.t.Helper()
	if got := a.send(text, headers...); got != want {
		a.w.t.Fatalf("%.80s: got %q, want %q", text, got, want)
	}
}

// later sends in the background.
func (a *agent) later(text string, headers ...string) <-chan string {
	result := make(chan string, 1)
	go func() { result <- a.send(text, headers...) }()
	return result
}

// pending waits until so many approvals are pending, and returns them.
func (w *world) pending(count int) []permits.Approval {
	w.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(time.Millisecond) {
		approvals := must(w.gateway.Authority().Approvals(w.t.Context(), false))
		if len(approvals) == count {
			return approvals
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("%d approvals are pending, want %d", len(approvals), count)
		}
	}
}

func (w *world) approve(approval permits.Approval) {
	must(w.gateway.Authority().Approve(w.t.Context(), approval.ID, "alice"))
}

func (a *agent) used() (total int64) {
	for _, usage := range must(a.w.gateway.Authority().Usage(a.w.t.Context(), a.ID)) {
		total += usage.Used
	}
	return total
}
