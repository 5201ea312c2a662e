package test

import (
	"crypto/x509"
	"encoding/pem"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

func TestDemo(t *testing.T) {
	w := newWorld(t)
	w.expect(0, words("demo"), "capability_matrix_refusal", "revenue=", "delivered to audit-committee", "Held, because", "out_of_authority",
		"NXDOMAIN", "parameter_violation", "is revoked", "is cascaded", "attacker's server: 0", "verified")
	equal(t, "the demo touched the state directory", w.read("state/state.db") != "", false)

	// What it tells is in the log that it keeps.
	told := w.cli("demo", "--state-dir", w.stateDir)
	for _, r := range w.records("a lifecycle", func(r record) bool { return r.Type == "lifecycle" }) {
		contains(t, told, r.MissionID+" is "+r.State)
	}
	w.cli("audit", "verify")
}

func TestExplain(t *testing.T) {
	w := newWorld(t)
	file := w.write("mission.yaml", mailMission+notifyGrant+"  - "+publishGrant+"\n  - {url: 'https://api.test/socket', methods: WEBSOCKET, params: any}")
	for _, tc := range []struct {
		reason string
		args   []string
	}{
		{"", words(notifyURL + " -d group=audit-committee -d text=done")},
		{"", words(notifyURL+" -X post -H", asJSON, "-d", `{"group":"audit-committee","text":""}`)},
		{"", words(notifyURL+" -d", "@"+w.write("form", goodNotice+"\n"))},
		{"", words("https://api.test/socket -X WEBSOCKET")},
		{"", words(mailURL + " -d " + mailToBob)},
		{"approval_required", words(mailURL + " --tainted -d " + mailToBob)},
		{"approval_required", words(publishURL + " -d a=1")},
		{"parameter_violation", words(notifyURL + " -d group=everyone -d text=done")},
		{"out_of_authority", words(notifyURL)},
		{"out_of_authority", words("https://bad.test/")},
		{"policy_denied", words("https://docs.test/a/%2e%2e/b")},
	} {
		status, decision := 1, "deny"
		if tc.reason == "" {
			status, decision = 0, "permit"
		}
		out := decode[struct{ Decision, Reason string }](t, w.expect(status, append(words("explain --json", file), tc.args...)).stdout)
		equal(t, strings.Join(tc.args, " "), out.Decision+out.Reason, decision+tc.reason)
	}
	w.expect(1, words("explain", file, notifyURL, "-d", "group=everyone"), `parameter "group"`, `group must be "audit-committee"`)
	w.upstream.expect(0)
	equal(t, "explain touched the state directory", w.read("state/state.db") != "", false)
}

func TestExplainShowsTheOperationThatWasMeant(t *testing.T) {
	w := newWorld(t)
	file := w.write("mission.yaml", "goal: Fix\ngrants: {profile: github, with: {repo: acme/api, branch: fix}, allow: [read_issues, comment, create_pr]}")
	query := `{"query":"mutation{createPullRequest(input:{repositoryId:\"R\",title:\"t\",baseRefName:\"main\",headRefName:\"other\"}){pullRequest{url}}}"}`
	w.expect(1, words("explain", file, "https://api.github.com/graphql", "-H", asJSON, "-d", query), "create_pr")
}

func TestCheckReadsAFileAsPeopleSaveIt(t *testing.T) {
	w := newWorld(t)
	file := "\uFEFF" + strings.ReplaceAll(strings.Replace(notifyMission, "chat.test", "CHAT.Test", 1)+"expires_in: 90m\ntools: fs.read", "\n", "\r\n")
	w.expect(0, words("mission check", w.write("mission.yaml", file)), "1h30m", "notify: POST "+notifyURL, `group must be "audit-committee"`, "no other parameters")
}

func TestMistakesNameTheirPlaceAndRemedy(t *testing.T) {
	w := newWorld(t)
	w.expect(2, words("mission create", w.write("mission.yaml", notifyMission+"    max_call: 3")), `mission.yaml:11: grants[0].max_call: unknown key; did you mean "max_calls"?`)
	w.expect(2, words("mission check", w.write("mission.yaml", "grants: {profile: nmp}")), `did you mean "npm"?`)
	w.expect(2, words("mission check", w.write("mission.yaml", "grants: {url: 'https://chat.test', credential: caht}")), `did you mean "chat"?`)
	w.expect(2, words("mission check missing.yaml"), "missing.yaml: no such file")
	w.expect(2, words("mission revok x"), `did you mean "revoke"?`)
	w.expect(2, words("mission revoke"), "--all")
	w.expect(2, words("mission show"), "Usage: egress-pep mission show ID")
	w.expect(2, words("no-such-command"))
	w.expect(2, words("explain", w.write("mission.yaml", "goal: x"), "chat.test"), "https://host/path")

	w.configure("listen", "{proxy: '"+w.upstream.plain.Addr().String()+"', admin: ''}")
	w.expect(1, words("serve"), "listen.proxy", "address already in use")
	w.configure("security", "{lethal_trifecta_enforcement: }")
	w.expect(2, words("serve"), "gateway.yaml:", "has no value")
}

func TestCreatePrintsWhatASandboxNeeds(t *testing.T) {
	w := newWorld(t)
	w.need("curl")
	w.serve()
	out := w.launch(w.program("/bin/sh", "-ec", `eval "$("$0" mission create "$1")"; curl -sS `+notifyURL+` -d "$2"`,
		binary(t), w.write("mission.yaml", notifyMission), goodNotice)).wait()
	equal(t, "curl", out, outcome{stdout: "ok"})
}

func TestFirstUseFromManyProcessesAtOnce(t *testing.T) {
	w := newWorld(t)
	file := w.write("mission.yaml", notifyMission)
	certificates := map[string]bool{}
	for _, outs := range together(8, func(int) [2]outcome { return [2]outcome{w.try("mission", "create", file), w.try("ca")} }) {
		equal(t, outs[0].String(), outs[0].status, 0)
		certificates[outs[1].stdout] = true
	}
	equal(t, "CAs", len(certificates), 1)
	equal(t, "Missions", len(decode[[]issued](t, w.cli("mission", "list", "--json"))), 8)
	w.cli("audit", "verify")

	block, rest := pem.Decode([]byte(w.cli("ca")))
	certificate, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	equal(t, "a CA, and nothing else", certificate.IsCA && len(rest) == 0, true)
	must(t, filepath.WalkDir(w.stateDir, func(path string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); info.Mode().Perm()&0o077 != 0 && entry.Name() != "ca-bundle.pem" {
			t.Errorf("%s has the mode %s", path, info.Mode())
		}
		return err
	}))
}

func TestAStoreFromALaterVersionIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.create("goal: kept")
	w.editStore("PRAGMA user_version = 1000")
	w.expect(1, words("mission list"), "version 1000", "upgrade")
}

func TestVersionAndCompletion(t *testing.T) {
	w := newWorld(t)
	contains(t, w.cli("--version"), "egress-pep version ")
	for _, shell := range []string{"bash", "zsh", "fish"} {
		contains(t, w.cli("completion", shell), "egress-pep")
	}
	m := w.create("goal: completes")
	contains(t, w.cli("__complete", "mission", "revoke", ""), m.ID)
}
