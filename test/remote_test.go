package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// remote is another user's machine, which has nothing of the gateway's but its address and a token.
func (w *world) remote(g *gateway, token string) *world {
	dir := filepath.Dir(w.write("elsewhere/.profile", ""))
	return &world{t: w.t, dir: dir, stateDir: filepath.Join(dir, "state"), upstream: w.upstream, env: []string{
		"PATH=" + userPath(), "HOME=" + dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1", "EGRESS_PEP_STATE_DIR=" + filepath.Join(dir, "state"),
		"EGRESS_PEP_SERVER=http://" + g.Admin, "EGRESS_PEP_ADMIN_TOKEN=" + token,
	}}
}

func (w *world) keptNoState() {
	w.t.Helper()
	if _, err := os.Stat(w.stateDir); err == nil {
		w.t.Error("a command made a state directory")
	}
}

func TestRemoteCommandsPrintWhatLocalOnesDo(t *testing.T) {
	w := impatientWorld(t)
	g, m, a := w.served(presentedMission + "  - " + publishGrant + "\ngoal: \"<b> & \\u202e\"\nbudget: {writes: 5}")
	there := w.remote(g, w.adminToken("carol", "admin"))
	held := denied(t, a.post(publishURL+"?q=%ff", "text=<b>\xff", "X-Note: seen"), "approval_required").ApprovalID
	ended := w.create("goal: Done")
	w.cli("mission", "revoke", ended.ID)
	w.records("the refusal", func(r record) bool { return r.DenialReason == "approval_required" })
	bad, unadmitted := w.write("bad.yaml", "goal: x\ngrant: []"), w.write("unadmitted.yaml", notifyMission[len(accepted):])

	ticking := regexp.MustCompile(`\b(\d+[hms])+ +|"(signed_)?checkpoint": .*|record \d+`)
	for _, line := range []string{
		"mission list", "mission show " + m.ID, "mission show msn_none", "mission show a/../b?c", "mission revoke " + ended.ID, "mission resume " + m.ID,
		"mission suspend " + ended.ID, "mission trust " + ended.ID + " a=b", "mission create " + bad, "mission create missing.yaml",
		"mission create " + w.write("child.yaml", "goal: x") + " --parent " + m.ID, "mission replace " + ended.ID + " " + filepath.Join(w.dir, "child.yaml"),
		"approvals list", "approvals list --all", "approvals show " + held, "approvals approve apr_none",
		"audit show", "audit show --mission " + m.ID, "audit verify", "scope", "ca", "ca --bundle",
		// These add records, so they come last.
		"mission create " + unadmitted, "permit issue " + m.ID + " " + notifyURL + " -d group=everyone", "permit issue msn_none " + notifyURL, "permit issue " + m.ID + " nowhere",
	} {
		for _, args := range [][]string{words(line), words(line, "--json")} {
			here, far := w.start(args...), there.start(args...)
			equal(t, strings.Join(args, " "), ticking.ReplaceAllString(far.wait().String(), ""), ticking.ReplaceAllString(here.wait().String(), ""))
		}
	}
	for _, id := range []string{"", ".", ".."} {
		there.expect(1, words("mission revoke", id), "not found")
	}
	contains(t, there.cli("__complete", "mission", "revoke", "")+there.cli("__complete", "approvals", "deny", ""), m.ID, held)
	there.keptNoState()
	w.upstream.expect(0)
}

func TestAMissionIsRunFromAnotherMachine(t *testing.T) {
	w := newWorld(t)
	w.need("curl")
	g := w.serve()
	there := w.remote(g, w.adminToken("carol", "admin"))
	file := there.write("mission.yaml", presentedMission)
	const script = `eval "$("$0" mission create "$1" --idempotency-key job-1)"; cd /
		curl -sS "$2" -d "$3" -H "Mission-Permit: $("$0" permit issue "$EGRESS_PEP_MISSION_ID" "$2" -d "$3")"`
	equal(t, "curl", there.launch(there.program("/bin/sh", "-ec", script, binary(t), file, notifyURL, goodNotice)).wait(), outcome{stdout: "ok"})

	m := there.create(presentedMission, "--idempotency-key", "job-1", "--ca-bundle", "bundle.pem")
	equal(t, "the bundle's path", m.Env["SSL_CERT_FILE"], filepath.Join(there.dir, "bundle.pem"))
	equal(t, "the bundle", there.read("bundle.pem"), w.cli("ca", "--bundle"))
	there.expect(1, words("mission create --ca-bundle bundle.pem/impossible", file), "CA bundle")
	there.expect(2, words("mission replace --accept-lockfiles", m.ID, file), "--accept-lockfiles", "only on this machine")
	equal(t, "Missions", len(decode[[]issued](t, w.cli("mission", "list", "--json"))), 1)

	there.cli("mission", "trust", m.ID, "to=bob", "cc=")
	contains(t, there.cli("mission", "taint", m.ID)+there.cli("mission", "suspend", m.ID)+there.cli("mission", "resume", m.ID), "is suspended", "is active, and tainted")
	contains(t, there.cli("mission", "replace", m.ID, there.write("next.yaml", accepted+readsDocs)), "is superseded by")
	passes(t, g.agent(m).get("https://docs.test/"))
	contains(t, there.cli("mission", "complete", there.create("goal: Done").ID), "is completed")
	contains(t, there.cli("mission", "revoke", "--all"), "is revoked\nNo Mission is active.")
	denied(t, g.agent(m).get("https://docs.test/"), "mission_inactive")
	contains(t, w.cli("audit", "show"), "revoked by carol", `carol vouched for a value of "cc"`)
	equal(t, "ready", there.cli("ready"), "ready\n")
	w.upstream.expect(2)
	there.keptNoState()
}

func TestApprovalsAreWatchedFromAnotherMachine(t *testing.T) {
	w := newWorld(t)
	g, _, a := w.served(publishMission)
	w.remote(g, w.adminToken("wall", "viewer")).expect(1, words("approvals watch"), "needs the role approver")
	keyboard, screen, wait := w.remote(g, w.adminToken("alice", "approver")).onTerminal("approvals", "watch")
	for i, reply := range []string{"n", "y"} {
		_, answer := w.hold(a, "text="+reply)
		eventually(t, "a prompt", func() bool { return strings.Count(screen.String(), "Send it?") == i+1 })
		w.upstream.expect(0)
		fmt.Fprintln(keyboard, reply)
		equal(t, "passed after "+reply, receive(t, "the answer", answer).code == http.StatusOK, reply == "y")
	}
	equal(t, "what was sent", w.upstream.last().body, "text=y")
	w.records("who approved", func(r record) bool { return r.Approval.Approver == "alice" })
	w.cli("admin", "token", "revoke", "alice")
	awaitText(t, screen, "is revoked")
	equal(t, "the watch's end", fmt.Sprint(wait()), "exit status 1")
}

func TestFollowingALogOutlastsARestart(t *testing.T) {
	w := newWorld(t)
	w.configure("listen", "{proxy: '127.0.0.1:0', admin: '"+reservePort(t).String()+"'}")
	g := w.serve()
	following := w.remote(g, w.adminToken("wall", "viewer")).start("audit", "show", "--follow", "--json")
	awaitText(t, &following.stdout, "admin_token")
	awaitText(t, &following.stdout, w.create("goal: Before").ID)
	g.stop()
	awaitText(t, &following.stderr, "trying again")
	w.create("goal: Meanwhile")
	w.serve()
	w.create("goal: After")
	whole := w.cli("audit", "show", "--json")
	eventually(t, "every record arrives once", func() bool { return following.stdout.String() == whole })
	must(t, following.Process.Signal(syscall.SIGINT))
	equal(t, "status", following.wait().status, 0)
}

func TestALocalCommandRefusesAServer(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	there := w.remote(g, w.adminToken("carol", "admin"))
	file := there.write("mission.yaml", "goal: Wait")
	for _, line := range []string{
		"serve", "demo", "doctor", "mission check " + file, "mission suggest msn_1", "explain " + file + " https://docs.test/", "registry list",
		"audit keys", "audit rotate-keys", "audit capabilities", "audit export --mission msn_1", "audit verify bundle --key key", "audit verify --key key",
		"admin token create eve --role admin", "admin token list", "admin token revoke carol", "mission list --state-dir " + there.stateDir,
	} {
		there.expect(2, words(line), "this machine", "unset EGRESS_PEP_SERVER")
	}
	there.expect(125, words("run -- touch ran"), "unset EGRESS_PEP_SERVER")
	there.expect(0, words("schema mission"))
	there.expect(2, words("schema mission --server http://"+g.Admin), "leave out --server")
	there.keptNoState()

	m := w.create("goal: Wait")
	w.expect(2, words("mission revoke --all --server", ""), "no server is named")
	w.expect(2, words("mission revoke --all --token-file token"), "no server is named")
	w.expect(2, words("mission revoke --all --server http://"+g.Admin), "EGRESS_PEP_ADMIN_TOKEN")
	equal(t, "state", w.show(m.ID).State, "active")
}

func TestTheTokenGoesOnlyToTheNamedServer(t *testing.T) {
	w := newWorld(t)
	g, token := w.serve(), w.adminToken("carol", "admin")
	var strays atomic.Int64
	bystander := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer bystander.Close()
	redirector := httptest.NewServer(http.RedirectHandler(bystander.URL, http.StatusTemporaryRedirect))
	defer redirector.Close()

	there := w.remote(g, "")
	there.env = append(there.env, "HTTP_PROXY="+bystander.URL, "HTTPS_PROXY="+bystander.URL, "ALL_PROXY="+bystander.URL)
	whoami := words("admin whoami --token-file", there.write("token", token+"\n"))
	there.expect(0, whoami, "carol", "admin")
	there.expect(1, append(whoami, "--server", redirector.URL), "no redirect is followed")
	there.expect(1, append(whoami, "--server", "http://"+g.Proxy), "proxy's port")
	there.expect(1, append(whoami, "--server", "https://"+g.Admin), "does not speak TLS")
	equal(t, "requests elsewhere", strays.Load(), 0)
	for _, flag := range []string{"--token-file", "--token"} {
		equal(t, flag+" shows a token", strings.Contains(there.expect(2, words("admin whoami", flag, token)).stderr, token), false)
	}
}
