package test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/egress-pep/egress-pep/internal/run/files/kept"
)

const (
	chatSecret = "chat-secret-7c1f09be44d2"
	erpSecret  = "erp-secret-90ab3d51e6f7"
	nobody     = 65534
)

// world is one user's machine: a home, a state directory, a config and upstreams.
type world struct {
	t        *testing.T
	dir      string
	stateDir string
	// workDir is where programs start, if that is not the home directory.
	workDir  string
	env      []string
	upstream *upstream
	// sections are the config's top-level keys.
	sections map[string]string
	// installed is the egress-pep of this machine, if that is not today's.
	installed string
}

var testHosts = []string{"api.test", "chat.test", "erp.test", "docs.test", "other.test", "bad.test", "git.test"}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return newWorldAt(t, "127.0.0.1")
}

// newWorldAt puts the upstream on the given address. Every test host leads there,
// granted or not, so that only the gateway stands in the way.
func newWorldAt(t *testing.T, address string) *world {
	t.Helper()
	skipIfShort(t)
	dir, err := os.MkdirTemp("", "egress-pep-test-")
	must(t, err)
	t.Cleanup(func() { _ = kept.RemoveAll(dir) })
	w := &world{t: t, dir: dir, stateDir: filepath.Join(dir, "state"), upstream: newUpstream(t, address)}
	w.own(dir)
	w.env = []string{
		"PATH=" + userPath(), "HOME=" + dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1", "CHAT_TOKEN=" + chatSecret,
		"EGRESS_PEP_STATE_DIR=" + w.stateDir, "EGRESS_PEP_CONFIG=" + filepath.Join(dir, "gateway.yaml"),
	}
	w.write("upstream-ca.pem", string(w.upstream.ca.PEM()))
	w.write("erp.secret", erpSecret+"\n")
	pins := "plain.test: " + w.upstream.plain.Addr().String()
	for _, host := range testHosts {
		pins += fmt.Sprintf(", %s: %s", host, w.upstream.secure.Addr())
	}
	w.sections = map[string]string{
		// A busy machine can stall a gateway for longer than the default, and it would then rightly refuse.
		"lease":    "15s",
		"listen":   "{proxy: '127.0.0.1:0', admin: '127.0.0.1:0', dns: '127.0.0.1:0', http: '127.0.0.1:0', https: '127.0.0.1:0'}",
		"upstream": fmt.Sprintf("{ca_files: upstream-ca.pem, allow_private: 127.0.0.0/8, resolver: '%s', resolve: {%s}}", w.upstream.resolver.LocalAddr(), pins),
		"credentials": `
  chat: {hosts: [chat.test, api.test], env: CHAT_TOKEN}
  erp: {type: basic, username: agent, hosts: [erp.test, git.test], file: erp.secret}`,
	}
	w.configure("version", "1")
	return w
}

// shortenLease is for a test that waits for a lease to run out.
func (w *world) shortenLease() { w.configure("lease", "3s") }

// pin points more host names at the upstream.
func (w *world) pin(hosts ...string) {
	section := w.sections["upstream"]
	for _, host := range hosts {
		if entry := " " + host + ": "; !strings.Contains(section, entry) {
			section = strings.TrimSuffix(section, "}}") + "," + entry + w.upstream.secure.Addr().String() + "}}"
		}
	}
	w.configure("upstream", section)
}

func (w *world) configure(key, value string) {
	w.sections[key] = value
	var text strings.Builder
	for key, value := range w.sections {
		fmt.Fprintf(&text, "%s: %s\n", key, value)
	}
	w.write("gateway.yaml", text.String())
}

// dropsRoot is set when the tests run as root, since the product's users do not.
var dropsRoot = os.Getuid() == 0 && os.Getenv(binaryVariable) == ""

func userPath() string {
	if dropsRoot {
		return "/usr/local/bin:/usr/bin:/bin"
	}
	return os.Getenv("PATH")
}

func (w *world) own(path string) {
	if dropsRoot {
		must(w.t, os.Chown(path, nobody, nobody))
	}
}

func (w *world) write(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	// A process that another test forks meanwhile would keep the file open, and a script could not be run.
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, []byte(content), 0o700)
	syscall.ForkLock.RUnlock()
	must(w.t, err)
	for owned := path; owned != w.dir; owned = filepath.Dir(owned) {
		w.own(owned)
	}
	return path
}

func (w *world) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(w.dir, name)) // a missing file reads as empty
	return string(content)
}

// stateHolds reports whether any file of the state directory contains the text.
func (w *world) stateHolds(text string) (found bool) {
	must(w.t, filepath.WalkDir(w.stateDir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // directories and files that just went hold nothing
		found = found || bytes.Contains(content, []byte(text))
		return nil
	}))
	return found
}

// need requires programs that the unprivileged user can run.
func (w *world) need(programs ...string) {
	w.t.Helper()
	for _, program := range programs {
		if slices.Contains(words("chromium java mono mvn npm"), program) {
			skipUnderRace(w.t)
		}
		if w.program("/bin/sh", "-c", `command -v "$0"`, program).Run() != nil {
			unavailable(w.t, program+" is not installed")
		}
	}
}

func (w *world) needSandbox(programs ...string) {
	w.t.Helper()
	if runtime.GOOS != "linux" {
		w.t.Skip("run needs Linux")
	}
	w.need(programs...)
	if out := w.try("run", "-q", "--", "true"); out.status == 125 && strings.Contains(out.stderr, "namespace") {
		unavailable(w.t, out.stderr)
	}
}

func (w *world) program(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	w.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, name, args...)
	command.Dir, command.Env, command.SysProcAttr = cmp.Or(w.workDir, w.dir), w.env, &syscall.SysProcAttr{Setsid: true}
	if dropsRoot {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return command
}

// outcome is how a command ended.
type outcome struct {
	status         int
	stdout, stderr string
}

func (o outcome) String() string { return fmt.Sprintf("status %d\n%s%s", o.status, o.stdout, o.stderr) }

// process is a command under way.
type process struct {
	*exec.Cmd
	stdout, stderr lockedBuffer
	wait           func() outcome
}

type lockedBuffer struct {
	mu      sync.Mutex
	content bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.content.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.content.String()
}

func (w *world) launch(command *exec.Cmd) *process {
	p := &process{Cmd: command}
	command.Stdout, command.Stderr = &p.stdout, &p.stderr
	if err := command.Start(); err != nil {
		w.t.Error(err)
	}
	p.wait = sync.OnceValue(func() outcome {
		_ = command.Wait() // the status says it all
		out := outcome{command.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
		for _, never := range []string{"DATA RACE", "panic serving", chatSecret, erpSecret} {
			if strings.Contains(out.stdout+out.stderr, never) {
				w.t.Errorf("%v printed %q:\n%s", command.Args, never, out)
			}
		}
		return out
	})
	w.t.Cleanup(func() {
		if command.Process != nil {
			_ = command.Process.Kill()
		}
		p.wait()
	})
	return p
}

func (w *world) start(args ...string) *process {
	if w.installed != "" {
		return w.launch(w.program(w.installed, args...))
	}
	return w.launch(w.program(binaryFor(w.t, args), args...))
}

func (w *world) try(args ...string) outcome { return w.start(args...).wait() }

// expect runs the binary, and requires a status and pieces of its output.
func (w *world) expect(status int, args []string, pieces ...string) outcome {
	w.t.Helper()
	out := w.try(args...)
	if out.status != status {
		w.t.Fatalf("%v: want status %d, got %s", args, status, out)
	}
	contains(w.t, out.stdout+out.stderr, pieces...)
	return out
}

func (w *world) cli(args ...string) string {
	w.t.Helper()
	return w.expect(0, args).stdout
}

func words(line string, more ...string) []string { return append(strings.Fields(line), more...) }

func contains(t *testing.T, text string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if !strings.Contains(text, piece) {
			t.Errorf("%q is missing from:\n%s", piece, text)
		}
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in: %s", err, text)
	}
	return value
}

// issued is the JSON of a Mission.
type issued struct {
	ID, State, Token, Parent, Successor string
	Tainted                             bool
	ExpiresAt                           string `json:"expires_at"`
	ProxyURL                            string `json:"proxy_url"`
	Env                                 map[string]string
}

// accepted starts a Mission that may hold all three legs.
const accepted = "accept_trifecta: true\n"

func (w *world) create(file string, flags ...string) issued {
	w.t.Helper()
	return decode[issued](w.t, w.cli(append(words("mission create --json", w.write("mission.yaml", file)), flags...)...))
}

func (w *world) show(id string) issued {
	w.t.Helper()
	return decode[issued](w.t, w.cli("mission", "show", "--json", id))
}

// record has the members of the audit log that tests look at.
type record struct {
	Seq                      int
	Type                     string `json:"event_type"`
	MissionID                string `json:"mission_id"`
	EvaluationID             string `json:"evaluation_id"`
	DenialReason             string `json:"denial_reason"`
	Decision, Outcome, Error string
	State, Occasion, Mode    string
	Legs, Tools, Evaluated   []string
	HeldOut                  []struct{ Tool, Reason string } `json:"held_out"`
	Taint                    struct {
		Tainted     bool
		Granularity string
	}
	Approval struct{ ID, Approver string }
	Count    int
	Grant    string
	Captured []struct {
		Parameter, Name, Grant string
		EvaluationID           string `json:"evaluation_id"`
		Trusted                bool
	}
	ResultSummary struct {
		CaptureFault string `json:"capture_fault"`
	} `json:"result_summary"`
}

// records waits until the log holds a record of which wanted is true, and returns
// all such.
func (w *world) records(what string, wanted func(record) bool) (found []record) {
	w.t.Helper()
	eventually(w.t, "the log records "+what, func() bool {
		for line := range strings.Lines(w.cli("audit", "show", "--json")) {
			if r := decode[record](w.t, line); wanted(r) {
				found = append(found, r)
			}
		}
		return found != nil
	})
	return found
}

func (w *world) recordOf(eventType string, r reply) record {
	w.t.Helper()
	return w.records("an event "+eventType, func(found record) bool { return found.Type == eventType && found.EvaluationID == r.EvaluationID })[0]
}
