package test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// bareWorld can make a sandbox that has nothing but loopback.
func bareWorld(t *testing.T) *world {
	w := newWorld(t)
	w.needSandbox("unshare", "ip", "curl", "python3")
	w.write("resolv.conf", "")
	w.write("bare", "#!/bin/sh\nexec unshare -rnm sh -ec 'ip link set lo up; mount --bind resolv.conf /etc/resolv.conf; exec \"$@\"' sh \"$@\"\n")
	return w
}

// attaching returns the arguments that serve a script in such a sandbox.
func (w *world) attaching(file, script string) []string {
	return words("attach --mission", w.write("mission.yaml", file), "--", "./bare", binary(w.t), "relay", "--", "sh", "-ec", script)
}

func TestAttachServesABareNetworkNamespace(t *testing.T) {
	w := bareWorld(t)
	payload, err := io.ReadAll(noise(8 << 20))
	must(t, err)
	w.upstream.routes.HandleFunc("docs.test/large", func(answer http.ResponseWriter, _ *http.Request) { _, _ = answer.Write(payload) })
	command := w.program(binary(t), w.attaching(notifyMission+"  - url: https://docs.test\n  - url: http://plain.test", `
echo "token $CHAT_TOKEN"; tr a-z A-Z; echo warning >&2
curl -sS `+notifyURL+` -d '`+goodNotice+`'; curl -sS `+notifyURL+` -d 'group=everyone&text=x'
curl -sS --noproxy '*' https://docs.test/large | sha256sum
curl -sS --noproxy '*' http://plain.test/; curl -sS --socks5-hostname 127.0.0.1:3128 https://docs.test/
! getent hosts secret.bad.test; ! curl -sS https://bad.test/
! curl -sS --noproxy '*' -m 5 http://`+w.upstream.plain.Addr().String()+`/
exit 7`)...)
	command.Stdin = strings.NewReader("from outside\n")
	out := w.launch(command).wait()
	equal(t, out.String(), out.status, 7)
	contains(t, out.stdout, "token egress-pep-holds-this-secret", "FROM OUTSIDE", "parameter_violation", fmt.Sprintf("%x", sha256.Sum256(payload)), "okok")
	contains(t, out.stderr, "warning\n", "completed")
	equal(t, "the credential", w.upstream.all()[0].header.Get("Authorization"), "Bearer "+chatSecret)
	equal(t, "what the resolver was asked", w.upstream.asked(), "")
	w.upstream.expect(4)
}

func TestAttachThroughSSH(t *testing.T) {
	w := bareWorld(t)
	w.tcpStartSSHD()
	_, pinned, _ := strings.Cut(w.sections["upstream"], "ssh.test: ")
	port := strings.Trim(strings.FieldsFunc(pinned, func(r rune) bool { return strings.ContainsRune(":,}", r) })[1], `'"`)
	out := w.expect(3, words("attach --mission", w.write("mission.yaml", notifyMission), "--", "ssh", "-T", "-F", "ssh_config", "-oHostKeyAlias=ssh.test", "-p", port, "127.0.0.1",
		"echo Welcome; ./bare "+binary(t)+` relay -- sh -c 'curl -sS `+notifyURL+` -d "`+goodNotice+`"; exit 3'`), "1 permitted")
	equal(t, "the output", out.stdout, "ok")
	equal(t, "the credential", w.upstream.last().header.Get("Authorization"), "Bearer "+chatSecret)
}

func TestAnAttachedSandboxIsCutWithItsMission(t *testing.T) {
	w := bareWorld(t)
	w.upstream.routes.HandleFunc("plain.test/feed", func(answer http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(answer, "first\n")
		_ = http.NewResponseController(answer).Flush()
		<-r.Context().Done()
	})
	// Under HTTP/1.0, only a reset tells a cut response from a whole one.
	run := w.start(w.attaching(accepted+"grants: {url: 'http://plain.test'}", `trap '' TERM; curl -sSN -0 http://plain.test/feed || echo "curl $?"; exec sleep 600`)...)
	awaitText(t, &run.stdout, "first")
	w.cli("mission", "revoke", "last")
	out := run.wait()
	equal(t, out.String(), out.status, 137)
	contains(t, out.stdout, "curl 56")
}

func TestTheMissionAndTheCommandEndWithTheStream(t *testing.T) {
	w := bareWorld(t)
	run := w.start(w.attaching(notifyMission, "echo ready; sleep 1; kill -9 $PPID")...)
	out := run.wait()
	contains(t, out.String(), "status 125", "ready", "the stream to the relay has broken")
	equal(t, "the state", w.show("last").State, "completed")

	run = w.start(w.attaching(notifyMission, "echo $$ >pid; echo ready; exec sleep 600")...)
	awaitText(t, &run.stdout, "ready")
	must(t, run.Process.Signal(syscall.SIGKILL))
	eventually(t, "the command has gone", func() bool { return w.program("/bin/sh", "-c", "kill -0 $(cat pid)").Run() != nil })

	run = w.start(w.attaching(notifyMission, "trap 'exit 9' TERM; echo ready; sleep 600 & wait")...)
	awaitText(t, &run.stdout, "ready")
	must(t, run.Process.Signal(syscall.SIGTERM))
	equal(t, "the status after TERM", run.wait().status, 9)
}

func TestARelayWithoutACommandServesItsNeighbours(t *testing.T) {
	w := bareWorld(t)
	run := w.start(words("attach --allow docs.test -- ./bare sh -c", `(until [ -e relay/env ]; do sleep 0.1; done; . relay/env; curl -sS https://docs.test/ >got) >&2 </dev/null &
exec `+binary(t)+` relay --dir "$PWD/relay"`)...)
	eventually(t, "the neighbour is served", func() bool { return w.read("got") == "ok" })
	must(t, run.Process.Signal(syscall.SIGTERM))
	contains(t, run.wait().String(), "status 0", "the relay is ready", "1 permitted")
}

func TestAttachGivesARelayNoPortOfTheHost(t *testing.T) {
	w := bareWorld(t)
	w.configure("upstream", "{}")
	url := "http://localhost:" + portOf(w.upstream.plain) + "/"
	w.expect(0, w.attaching(accepted+"grants: {url: '"+url+"'}", "! curl -sSf "+url+"; ! curl -sSf --noproxy '' -x 127.0.0.1:3128 "+url), "1 refused")
	w.upstream.expect(0)
}

func TestMistakesInAttach(t *testing.T) {
	w := bareWorld(t)
	w.expect(125, words("attach -- echo hello"), "no relay answered", "hello", "egress-pep relay")
	w.expect(125, words("attach -- no-such-program"), "no-such-program")
	w.expect(125, words("attach"), "put it after --")
	w.expect(125, w.attaching("version: 2\nfiles: {workspace: copy}", "true"), "cannot confine")
	w.expect(127, words("attach -- ./bare", binary(t), "relay", "no-such-program"), "not found")
	lacks(t, w.expect(125, words("attach -- sh -c", `printf '\033]52;c;?\a' >&2`)).stderr, "\x1b")
	w.expect(0, words("attach -- unshare -rn", binary(t), "relay", "true"), "loopback is down")
	w.expect(125, words("attach -- sh -c", "sleep 1; kill $PPID; exec sleep 60"), "no relay answered")
	lacks(t, w.cli("audit", "verify"), "crash")
	// Without the right to its ports, a relay still has the proxy.
	w.expect(0, words("attach --allow docs.test -- ./bare setpriv --bounding-set -all", binary(t), "relay", "curl", "-sS", "https://docs.test/"), "has no DNS", "1 permitted")
}

func TestAQuestionOnAnAttachedTerminal(t *testing.T) {
	w := bareWorld(t)
	s := w.onScreen(w.program(binary(t), w.attaching(asksMission, `echo "size $(stty size)"; curl -sS https://other.test/; read -r line; echo "got $line at $(stty size)"`)...))
	s.sees("size 30 100")
	s.openQuestion()
	s.answer("y")
	s.sees("ok")
	s.tmux("resize-window", "-x", "90", "-y", "28")
	s.until("the new size", func(string) bool { return strings.Contains(s.tmux("display", "-p", "#{pane_width}"), "90") })
	s.press("typed")
	s.sees("oktyped")
	s.press("Enter")
	contains(t, s.sees("ended with 0"), "got typed at 28 90")
}

func TestTheE2BHarnessAgainstAStandIn(t *testing.T) {
	w := bareWorld(t)
	w.need("nsenter")
	for _, file := range []string{"testdata/e2b/e2b.py", "../deploy/e2b/sandbox.py"} {
		content, err := os.ReadFile(file)
		must(t, err)
		w.write(filepath.Base(file), string(content))
	}
	harness := slices.Concat(words("attach --mission", w.write("mission.yaml", notifyMission)), words("-- python3 sandbox.py --binary", binary(t), "--"))
	out := w.expect(4, append(harness, "sh", "-c", "curl -sS --noproxy '*' "+notifyURL+" -d '"+goodNotice+"'; ! getent hosts secret.bad.test && printf '\\377' && exit 4"), "1 permitted")
	equal(t, "the output", out.stdout, "ok\xff")
	equal(t, "the credential", w.upstream.last().header.Get("Authorization"), "Bearer "+chatSecret)
	equal(t, "the sandbox was killed", w.program("test", "-e", "killed").Run(), nil)
}
