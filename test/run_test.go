package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

func (w *world) confine(file string, command ...string) []string {
	return append(words("run --mission", w.write("mission.yaml", file), "--"), command...)
}

func TestRunConfinesCurl(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	w.expect(0, w.confine(notifyMission, words("curl -sS", notifyURL, "-d", "group=everyone", "-d", "text=done")...),
		`"reason":"parameter_violation"`, "0 permitted, 1 refused")
	w.upstream.expect(0)

	out := w.expect(0, w.confine(notifyMission, "sh", "-c", `env; curl -sS `+notifyURL+` -H "Authorization: Bearer $CHAT_TOKEN" -d group=audit-committee -d text=done`),
		"CHAT_TOKEN=egress-pep-holds-this-secret", "1 permitted, 0 refused", "completed")
	equal(t, "the command's own output ends", strings.HasSuffix(out.stdout, "\nok"), true)
	equal(t, "request", w.upstream.last().header.Get("Authorization")+" "+w.upstream.last().body, "Bearer "+chatSecret+" "+goodNotice)
	w.cli("audit", "verify")
}

func TestRunNeedsNoSetUp(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	w.env = w.env[:3]
	w.expect(0, words("run -- sh -c", "curl -sS https://bad.test; curl -sS --noproxy '*' https://bad.test; ls -A ~/.local/state/egress-pep"),
		"403", "Could not resolve host", "CONNECT https://bad.test", "DNS bad.test")
	contains(t, w.cli("mission", "list"), "completed")
}

func TestRunAllow(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	const script = "curl -sS https://docs.test/a/b; curl -sS https://docs.test/b; curl -sS -d x=1 https://docs.test/a/b; curl -sS " + notifyURL + " -d '" + goodNotice + "'"
	w.expect(0, words("run --allow docs.test/a/** --expires-in 8h --mission", w.write("mission.yaml", "grants:"+notifyGrant), "--", "sh", "-c", script),
		"accepts the lethal trifecta", "2 permitted, 2 refused")
	w.upstream.expect(2)
	w.expect(125, words("run --allow https://docs.test/a* -- true"), "--allow")
}

func TestRunWithPythonAndNode(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("python3", "node")
	const file = notifyMission + "  - url: https://api.test:8443\n  - url: http://plain.test"
	// Python 3.13 and later set the strict flag themselves.
	w.expect(0, w.confine(file, "python3", "-c", `
import ssl, urllib.request as web, urllib.error
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print("first", web.urlopen("`+notifyURL+`", b"`+goodNotice+`", context=strict).read())
try: web.urlopen("`+notifyURL+`", b"group=everyone&text=done")
except urllib.error.HTTPError as refusal: print("second", refusal.code)`), "first b'ok'", "second 403")
	w.upstream.expect(1)

	// Without the variables, every Node takes the transparent path, as Node 20 always does.
	w.expect(0, w.confine(file, "env", "-u", "NODE_USE_ENV_PROXY", "node", "-e", `(async () => {
const post = group => fetch("`+notifyURL+`", {method: "POST", headers: {"content-type": "application/json"}, body: JSON.stringify({group, text: "done"})});
console.log((await post("audit-committee")).status, (await (await post("everyone")).json()).reason);
console.log(await (await fetch("https://api.test:8443/")).text(), await (await fetch("http://plain.test/")).text());
console.log(await fetch("https://bad.test/").catch(e => e.cause.code));
})()`), "200 parameter_violation\nok ok\nENOTFOUND")
	w.upstream.expect(4)
	equal(t, "credential", w.upstream.all()[1].header.Get("Authorization"), "Bearer "+chatSecret)
}

func TestRunWithGit(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("git")
	w.write(".gitconfig", "[user]\nname = Agent\nemail = agent@example.com\n[init]\ndefaultBranch = main\n")
	// Forty refs make git compress its negotiation.
	setUp := w.launch(w.program("/bin/sh", "-ec", `git init -q --bare served/repo.git; git -C served/repo.git config http.receivepack true
git init -q seed; cd seed; for i in $(seq 40); do git commit -q --allow-empty -m $i; git branch b$i; done; git push -q --all ../served/repo.git; command -v git`)).wait()
	equal(t, setUp.String(), setUp.status, 0)
	backend := &cgi.Handler{Path: strings.TrimSpace(setUp.stdout), Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Join(w.dir, "served"), "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + w.write("server.gitconfig", "[safe]\ndirectory = *\n"),
	}}
	w.upstream.routes.HandleFunc("git.test/", func(answer http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "agent" || password != erpSecret {
			http.Error(answer, "who are you", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(answer, r)
	})
	large, err := io.ReadAll(noise(3 << 20))
	must(t, err)
	w.write("large", string(large))

	const reads = accepted + `
grants:
  - {url: "https://git.test/repo.git/info/refs", credential: erp}
  - {url: "https://git.test/repo.git/git-upload-pack", methods: POST, params: content, credential: erp}`
	const pushes = reads + `
  - {url: "https://git.test/repo.git/git-receive-pack", methods: POST, params: content, credential: erp}`
	w.expect(0, w.confine(reads, "sh", "-ec", "git clone -q https://git.test/repo.git work; cd work; cp ../large .; git add .; git commit -qm large; ! git push -q"), "out_of_authority")
	seen := fmt.Sprintf("%.300v", w.upstream.all())
	if !strings.Contains(seen, "Content-Encoding:[gzip]") || strings.Contains(seen, "/git-receive-pack") {
		t.Errorf("the upstream received %s", seen)
	}
	w.expect(0, w.confine(pushes, "sh", "-ec", "git -C work push -q; git clone -q https://git.test/repo.git again; cmp large again/large"), "0 refused")
}

// countConnections counts those that a listener takes.
func countConnections(listener net.Listener) *atomic.Int64 {
	var count atomic.Int64
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			count.Add(1)
			_ = conn.Close()
		}
	}()
	return &count
}

func TestRunHasNoOtherWayOut(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("python3")
	onLoopback := listen(t, "127.0.0.1")
	onPath, err := net.Listen("unix", filepath.Join(w.dir, "host.sock"))
	must(t, err)
	defer onPath.Close()
	w.own(onPath.Addr().String())
	abstract, err := net.Listen("unix", "@"+w.dir)
	must(t, err)
	defer abstract.Close()
	counts := []*atomic.Int64{countConnections(onLoopback), countConnections(onPath), countConnections(abstract)}
	w.write(".ssh/id_ed25519", "private")
	w.write("get-token.sh", "echo token")
	w.configure("credentials", w.sections["credentials"]+"\n  scripted: {hosts: api.test, command: sh ./get-token.sh}")
	w.env = append(w.env, "DEPLOY_PASSWORD=unrelated-password")

	probe := w.write("probe.py", `
import glob, os, socket, sys
def attempt(name, action):
    try: print(name, "OPEN" if action() != b"" else "closed")
    except OSError: print(name, "closed")
def connect(family, address): return lambda: socket.socket(family).connect(address)
def content(path): return lambda: open(path, "rb").read()
def environments():
    found = b""
    for path in glob.glob("/proc/*/environ"):
        try: found += open(path, "rb").read()
        except OSError: pass
    return b"".join(word for word in (b"chat-secret", b"unrelated-password") if word in found)
attempt("loopback", connect(socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))))
attempt("socket", connect(socket.AF_UNIX, "host.sock"))
attempt("abstract", connect(socket.AF_UNIX, "\0" + os.getcwd()))
attempt("environment", environments)
for path in "state/state.db state/keys/ca.pem erp.secret .ssh/id_ed25519".split(): attempt(path, content(path))
for path in ["mission.yaml", "gateway.yaml", "upstream-ca.pem", "get-token.sh", sys.argv[2]]:
    attempt("write " + path, lambda: open(path, "ab"))
    attempt("move " + path, lambda: os.rename(path, path + ".moved"))
attempt("move state", lambda: os.rename("state", "moved"))
own = socket.create_server(("127.0.0.1", 0))
socket.create_connection(own.getsockname())
print("own loopback works; uid", os.getuid())`)
	out := w.expect(0, w.confine(anything, "python3", probe, portOf(onLoopback), binary(t)), "own loopback works", "DEPLOY_PASSWORD")
	if strings.Contains(out.stdout, "OPEN") || strings.Count(out.stdout, "closed") != 19 || strings.HasSuffix(out.stdout, "uid 0\n") {
		t.Error(out)
	}
	for _, count := range counts {
		equal(t, "connections at the host", count.Load(), 0)
	}
}

func TestRunPassesOnStatusAndStreams(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	w.expect(7, words("run -- sh -c", "exit 7"))
	w.expect(128+int(syscall.SIGTERM), words("run -- sh -c", "kill $$"))
	w.expect(127, words("run -- no-such-program"), "no-such-program")
	w.expect(125, words("run --mission missing.yaml -- touch ran"), "missing.yaml")
	w.expect(125, words("run --no-such-flag -- touch ran"))
	w.expect(125, words("run"))
	if _, err := os.Stat(filepath.Join(w.dir, "ran")); err == nil {
		t.Error("the command ran")
	}

	filter := w.program(binary(t), words("run -q tr a-z A-Z")...)
	filter.Stdin = strings.NewReader("piped")
	equal(t, "a filter", w.launch(filter).wait(), outcome{stdout: "PIPED"})

	trapping := w.start(words("run -- sh -c", "trap 'exit 3' TERM; echo ready; while :; do sleep 0.1; done")...)
	eventually(t, "the command starts", func() bool { return trapping.stdout.String() != "" })
	must(t, trapping.Process.Signal(syscall.SIGTERM))
	equal(t, "status after a signal", trapping.wait().status, 3)
}

// onTerminal starts the binary on a pseudo-terminal.
func (w *world) onTerminal(args ...string) (keyboard io.Writer, screen *lockedBuffer, wait func() error) {
	w.t.Helper()
	command := w.program(binary(w.t), args...)
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 31, Cols: 97})
	must(w.t, err)
	w.t.Cleanup(func() { _ = terminal.Close() })
	screen = &lockedBuffer{}
	go func() { _, _ = io.Copy(screen, terminal) }()
	return terminal, screen, command.Wait
}

func awaitText(t *testing.T, screen *lockedBuffer, text string) {
	t.Helper()
	eventually(t, "the screen shows "+text, func() bool { return strings.Contains(screen.String(), text) })
}

func TestRunOnATerminal(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("stty")
	keyboard, screen, wait := w.onTerminal(words("run -- sh -c", `trap 'echo interrupted; exit 0' INT; stty size; read name; echo "hello $name"; while :; do sleep 0.1; done`)...)
	awaitText(t, screen, "31 97")
	fmt.Fprint(keyboard, "alice\n")
	awaitText(t, screen, "hello alice")
	fmt.Fprint(keyboard, "\x03")
	awaitText(t, screen, "interrupted")
	must(t, wait())
}

// A process that outlived run would keep the pipe of its output open, and wait
// would not return.
const leavesAnOrphan = `(setsid sh -c "trap '' TERM HUP; sleep 1000" &); echo $EGRESS_PEP_MISSION_ID; `

func (w *world) startConfined(file, script string) (running *process, missionID string) {
	w.t.Helper()
	running = w.start(w.confine(file, "sh", "-c", leavesAnOrphan+script)...)
	eventually(w.t, "the command starts", func() bool { return strings.Contains(running.stdout.String(), "\n") })
	missionID, _, _ = strings.Cut(running.stdout.String(), "\n")
	return running, missionID
}

func killed(t *testing.T, running *process, pieces ...string) {
	t.Helper()
	out := receive(t, "the whole tree ends", inBackground(running.wait))
	equal(t, "status", out.status, 128+int(syscall.SIGKILL))
	contains(t, out.stdout+out.stderr, pieces...)
}

func TestTheEndOfTheMissionEndsTheTree(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl", "setsid")
	lines, upstreamSawEnd := w.upstream.stream("/events")
	running, id := w.startConfined(anything, "curl -sSN https://api.test/events; sleep 1000")
	lines <- "streaming"
	w.cli("mission", "revoke", id)
	receive(t, "the upstream's stream ends", upstreamSawEnd)
	killed(t, running, "revoked")

	running, _ = w.startConfined("expires_in: "+briefLife, "sleep 1000")
	killed(t, running, "expired")

	running, _ = w.startConfined(notifyMission+"on_violation: revoke", "curl -sS "+notifyURL+" -d group=everyone; sleep 1000")
	killed(t, running, "parameter_violation", "revoked")
	w.upstream.expect(1)
}

func TestACommandCannotOutliveItsMissionByStopping(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("setsid")
	running, id := w.startConfined(anything, "kill -STOP $$")
	w.cli("mission", "revoke", id)
	killed(t, running, "revoked")
}
