package test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

const (
	declaredDocs  = accepted + "grants: [{url: 'https://docs.test'}]\n"
	declaredOther = accepted + "grants: [{url: 'https://other.test'}]\n"
	operatorToken = "an-operators-own-token-0123456789abcdef"
)

func declaringWorld(t *testing.T, entries string) *world {
	w := newWorld(t)
	w.write("agent.yaml", declaredDocs)
	w.configure("missions", entries)
	return w
}

// declared requires the states of all Missions, oldest first.
func (w *world) declared(states string) []issued {
	w.t.Helper()
	all := decode[[]issued](w.t, w.cli("mission", "list", "--json"))
	var got []string
	for _, m := range all {
		got = append(got, m.State)
	}
	if strings.Join(got, " ") != states {
		w.t.Fatalf("the Missions are %v, want %s", got, states)
	}
	return all
}

func (g *gateway) startedAgain() *gateway {
	g.stop()
	return g.w.serve()
}

func (w *world) tokenIn(name string) issued { return issued{Token: strings.TrimSpace(w.read(name))} }

func TestADeclaredMissionIsMadeOnceAndStaysRevoked(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, source: 127.0.0.1}]")
	g := w.serve().startedAgain()
	passes(t, g.transparentAgent().get("https://docs.test/"))
	w.cli("mission", "revoke", w.declared("active")[0].ID)

	w.write("agent.yaml", declaredDocs+"goal: an edit approves nothing\n")
	g = g.startedAgain()
	denied(t, g.transparentAgent().get("https://docs.test/"), "mission_inactive")
	awaitText(t, &g.stderr, "raise its entry's generation")
	w.declared("revoked")
	w.upstream.expect(1)

	w.configure("missions", "[{file: agent.yaml, source: 127.0.0.1, generation: 2}]")
	passes(t, g.startedAgain().transparentAgent().get("https://docs.test/"))
	w.declared("revoked active")
}

func TestGatewaysThatStartTogetherShareADeclaredMission(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, token_file: tokens/agent}]")
	for _, round := range []struct{ file, url, states string }{
		{declaredDocs, "https://docs.test/", "active"},
		{declaredOther, "https://other.test/", "superseded active"},
	} {
		w.write("agent.yaml", round.file)
		for _, g := range together(3, func(int) *gateway { return w.serve() }) {
			passes(t, g.agent(w.tokenIn("tokens/agent")).get(round.url))
		}
		w.declared(round.states)
	}
}

func TestAnEditedDeclaredMissionIsReplacedAndKeepsItsTaint(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, token_file: token}]")
	g, m := w.serve(), w.tokenIn("token")
	w.cli("mission", "taint", w.declared("active")[0].ID)

	w.write("agent.yaml", declaredOther)
	g = g.startedAgain()
	denied(t, g.agent(m).get("https://docs.test/"), "out_of_authority")
	w.upstream.expect(0)
	equal(t, "tainted", w.declared("superseded active")[1].Tainted, true)

	// Undoing an edit is one more, and resumes nothing.
	w.cli("mission", "suspend", w.declared("superseded active")[1].ID)
	w.write("agent.yaml", declaredDocs)
	g = g.startedAgain()
	current := w.declared("superseded superseded suspended")[2].ID
	w.cli("mission", "resume", current)
	passes(t, g.agent(m).get("https://docs.test/"))

	// A person's replacement outlasts a restart.
	w.cli("mission", "replace", current, w.write("by-hand.yaml", declaredOther))
	passes(t, g.startedAgain().agent(m).get("https://other.test/"))
	w.declared("superseded superseded superseded active")
}

func TestAReloadAppliesDeclaredMissionsWholeOrNotAtAll(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, token_file: token}]")
	g := w.serve()
	g.reload("is reloaded")
	w.write("agent.yaml", declaredOther)
	w.configure("missions", "[{file: agent.yaml, token_file: token}, {file: second.yaml, token_file: second}]")
	g.reload("not reloaded", "second.yaml")
	w.declared("active")

	w.write("second.yaml", declaredDocs)
	g.reload("is reloaded")
	passes(t, g.agent(w.tokenIn("token")).get("https://other.test/"))
	passes(t, g.agent(w.tokenIn("second")).get("https://docs.test/"))
	w.cli("mission", "revoke", "--all")
	g.reload("is reloaded")
	w.declared("superseded revoked revoked")
}

func TestRunKeepsDeclaredMissionsFilesFromItsCommand(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, token_file: token}]")
	w.write("token", operatorToken)
	w.needSandbox("cat")
	out := w.cli("run", "-q", "--", "sh", "-c", "echo 'goal: mine' >>agent.yaml; cat token; echo done")
	equal(t, "output", out, "done\n")
	equal(t, "file", w.read("agent.yaml"), declaredDocs)
}

func TestAnExpiredDeclaredMissionIsNotRenewed(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, source: 127.0.0.1}]")
	w.write("agent.yaml", declaredDocs+"expires_in: 1s\n")
	g := w.serve()
	eventually(t, "it expires", func() bool { return strings.Contains(w.cli("mission", "list"), "expired") })
	denied(t, g.startedAgain().transparentAgent().get("https://docs.test/"), "mission_inactive")
	w.declared("expired")
	w.upstream.expect(0)
}

func TestARemovedEntryLeavesItsMissionAndSaysSo(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, source: 127.0.0.1}]")
	g := w.serve()
	w.configure("missions", "[]")
	contains(t, g.startedAgain().stderr.String(), "no longer in the config", w.declared("active")[0].ID)
}

func TestAMissingTokenFileIsWrittenAgainWithTheSameToken(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, token_file: token}]")
	g, m, path := w.serve(), w.tokenIn("token"), filepath.Join(w.dir, "token")
	info, err := os.Stat(path)
	must(t, err)
	equal(t, "mode", info.Mode().Perm(), 0o600)
	equal(t, "the token is stored or logged", w.stateHolds(m.Token) || strings.Contains(g.stderr.String(), m.Token), false)

	must(t, os.Remove(path))
	g = g.startedAgain()
	equal(t, "token", w.tokenIn("token").Token, m.Token)

	w.cli("mission", "revoke", "--all")
	must(t, os.Remove(path))
	denied(t, g.startedAgain().agent(m).get("https://docs.test/"), "mission_inactive")
	equal(t, "token file", w.read("token"), "")
	w.declared("revoked")
	w.upstream.expect(0)
}

func TestATokenFileThatExistsGivesTheToken(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, token_file: token}]")
	must(t, os.Chmod(w.write("token", operatorToken+"\n"), 0o644))
	g, m := w.serve(), issued{Token: operatorToken}
	passes(t, g.agent(m).get("https://docs.test/"))
	refused(t, g.agent(issued{}).get("https://docs.test/"), http.StatusProxyAuthRequired, "mission_claim_missing")
	g.stop()

	w.write("token", operatorToken+"-changed")
	w.expect(1, words("serve"), "has another token", "raise the generation")
	must(t, os.Remove(filepath.Join(w.dir, "token")))
	w.expect(1, words("serve"), "token is gone", "restore the file")

	// Under another name, the token still means the same Mission, live or not.
	for _, step := range []struct{ name, state string }{{"moved", "active"}, {"moved-again", "revoked"}} {
		w.write(step.name, operatorToken)
		w.configure("missions", "[{file: agent.yaml, token_file: "+step.name+"}]")
		w.serve().stop()
		w.cli("mission", "revoke", w.declared(step.state)[0].ID)
	}
	w.configure("missions", "[{file: agent.yaml, token_file: moved, generation: 2}]")
	passes(t, w.serve().agent(m).get("https://docs.test/"))
}

func TestRenamingAnEntryRevivesNoLaterGeneration(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, token_file: token, generation: 2}]")
	g, m := w.serve(), w.tokenIn("token")
	w.cli("mission", "revoke", "--all")

	w.configure("missions", "[{file: agent.yaml, token_file: token, source: 127.0.0.1, generation: 2}]")
	g.reload("is reloaded")
	w.declared("revoked")
	denied(t, g.agent(m).get("https://docs.test/"), "mission_inactive")
	w.upstream.expect(0)

	w.write("moved", m.Token)
	w.configure("missions", "[{file: agent.yaml, token_file: moved, generation: 3}]")
	g.reload("is reloaded")
	passes(t, g.agent(m).get("https://docs.test/"))
}

func TestAReloadWaitsOnNoPipeAndTriesNoLostStoreTwice(t *testing.T) {
	f := newFleet(t)
	f.shortenLease()
	relay := f.server.NewRelay(t)
	path := f.write("agent.yaml", declaredDocs)
	g := f.node("a", relay.Addr(), "missions", "[{file: agent.yaml, token_file: first}, {file: agent.yaml, token_file: second}]").serve()

	relay.Break(pgtest.Reset)
	eventually(t, "the lease runs out", func() bool {
		return g.newAgent().get("http://"+g.Admin+"/readyz").code == http.StatusServiceUnavailable
	})
	g.reload("not all of its missions", "token_file first", "reload once the store is back")
	equal(t, "the second entry was tried", strings.Contains(g.stderr.String(), "token_file second"), false)
	relay.Mend()

	must(t, os.Remove(path))
	must(t, syscall.Mkfifo(path, 0o644))
	g.reload("not reloaded", "not a regular file")
}

func TestAnotherConfigCannotTakeOverATokenFilesName(t *testing.T) {
	w := declaringWorld(t, "[{file: agent.yaml, token_file: token}]")
	w.serve()
	w.write("second/agent.yaml", declaredOther)
	second := w.write("second/gateway.yaml", "listen: {proxy: '127.0.0.1:0', admin: ''}\nmissions: [{file: agent.yaml, token_file: token}]")
	w.expect(1, words("serve --config", second), "choose another name")
	equal(t, "second token", w.read("second/token"), "")
	w.declared("active")
}

func TestABadDeclaredMissionStopsServeAndCreatesNothing(t *testing.T) {
	w := newWorld(t)
	w.write("agent.yaml", declaredDocs)
	w.write("typo.yaml", "grnats: []")
	w.write("unaccepted.yaml", "grants: [{url: 'https://docs.test'}]")
	w.write("no-credential.yaml", accepted+"grants: [{url: 'https://docs.test', credential: absent}]")
	w.write("short", "hunter2")
	w.write("empty", "")
	w.write("first", operatorToken)
	w.write("copy", operatorToken)
	for _, bad := range []struct {
		entry  string
		status int
		says   string
	}{
		{"{file: agent.yaml}", 2, "add source:"},
		{"{source: 127.0.0.3}", 2, "add file:"},
		{"{file: agent.yaml, source: 127.0.0.0/8}", 2, "not an IP address"},
		{"{file: agent.yaml, source: 0.0.0.0}", 2, "the agent's own address"},
		{"{file: agent.yaml, source: '::ffff:127.0.0.2'}", 2, "the same source"},
		{"{file: agent.yaml, source: 127.0.0.3, generation: 0}", 2, "count from 1"},
		{"{file: agent.yaml, token_file: ./first}", 2, "the same token_file"},
		{"{file: agent.yaml, token_file: copy}", 2, "the same token;"},
		{"{file: agent.yaml, token_file: short}", 2, "32 to 255"},
		{"{file: agent.yaml, token_file: empty}", 2, "32 to 255"},
		{"{file: agent.yaml, token_file: .}", 2, "not a regular file"},
		{"{file: absent.yaml, source: 127.0.0.3}", 2, "absent.yaml"},
		{"{file: typo.yaml, source: 127.0.0.3}", 2, "typo.yaml:1"},
		{"{file: no-credential.yaml, source: 127.0.0.3}", 2, "no credential"},
		{"{file: unaccepted.yaml, source: 127.0.0.3}", 1, "accept_trifecta"},
	} {
		w.configure("missions", "[{file: agent.yaml, source: 127.0.0.2, token_file: first}, "+bad.entry+"]")
		if out := w.expect(bad.status, words("serve"), bad.says); strings.Contains(out.stderr, "hunter2") || strings.Contains(out.stderr, operatorToken) {
			t.Errorf("a token was printed: %s", out)
		}
	}
	w.configure("missions", "[{file: agent.yaml, source: 127.0.0.2}]")
	w.declared("")
	holder := w.create(declaredOther, "--source", "127.0.0.2")
	w.expect(1, words("serve"), "gateway.yaml:", holder.ID, "end that one first")
}
