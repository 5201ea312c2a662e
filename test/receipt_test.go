package test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func TestTheReceiptSaysWhatWasDoneAndWhatWouldAllowTheRest(t *testing.T) {
	w := newProject(t, "curl")
	project := w.workDir
	w.workDir = ""
	w.mockGitHub()
	w.workDir = project
	const job = "git clone -q https://github.com/acme/widgets.git /tmp/w; (cd /tmp/w; git switch -qc agent/fix-42; git commit -q --allow-empty -m one; git push -q origin HEAD" + `
gh pr create --head agent/fix-42 --title Fix --body Done; gh issue comment 42 --body One; gh issue comment 42 --body Two)
echo changed >a.txt; echo new >c.txt
`
	const more = `curl -sf "https://docs.test/it's;\$(id)" && curl -sf -d x=1 https://other.test/hook`
	file := "version: 2\nfiles: {workspace: copy}\non_ungranted: explain\non_taint: ask\n" + accepted + "grants:" + githubGrant
	out := w.expect(0, w.confine(file, "sh", "-ec", job+strings.ReplaceAll(more, "&&", "||")+" || true"))
	for _, text := range []string{out.stderr, w.cli("mission", "show", "last")} {
		contains(t, text, "Pushed the branch agent/fix-42", "Opened a pull request: https://github.com/acme/widgets/pull/44", "Commented (twice)", "2 changed files")
	}

	// The commands work as they are printed.
	commands := regexp.MustCompile(`egress-pep (allow .*)`).FindAllStringSubmatch(out.stderr, -1)
	equal(t, "commands in "+out.stderr, len(commands), 2)
	for _, command := range commands {
		w.shell(binary(t) + " " + command[1])
	}
	w.expect(0, w.confine(accepted+"on_taint: ask", "sh", "-ec", strings.Split(more, "&&")[0]), " 0 refused")
	equal(t, "the path", w.upstream.last().uri, "/it's;$(id)")
}

func TestTheReceiptClaimsNoWriteThatTheServiceRefused(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub()
	w.upstream.routes.HandleFunc("api.github.com/graphql", func(answer http.ResponseWriter, _ *http.Request) {
		sendJSON(answer, `{"data":{"node":{"number":42,"repository":{"nameWithOwner":"acme/widgets"}},"addComment":null},"errors":[{"message":"locked"}]}`)
	})
	w.upstream.routes.HandleFunc("api.github.com/repos/acme/widgets/issues/42/comments", func(answer http.ResponseWriter, _ *http.Request) {
		http.Error(answer, `{"id": 1}`, http.StatusForbidden)
	})
	w.upstream.routes.HandleFunc("api.github.com/repos/acme/widgets/pulls", func(answer http.ResponseWriter, _ *http.Request) { sendJSON(answer, `{}`) })
	g, m, a := w.served(githubTainted + githubGrant)
	a.post("https://api.github.com/repos/acme/widgets/issues/42/comments", `{"body":"x"}`, asJSON)
	a.post("https://api.github.com/repos/acme/widgets/pulls", `{"title":"x","head":"agent/fix-42","base":"main"}`, asJSON)
	g.stop()
	page := w.cli("mission", "show", m.ID)
	contains(t, page, "github.comment, which the service answered with 403", "github.create_pr, which the service did not confirm")
	lacks(t, page, "Commented", "Opened a pull request")
}

func TestShortIDsAndFilters(t *testing.T) {
	w := newWorld(t)
	w.shell("mkdir project")
	w.workDir = w.dir + "/project"
	w.needSandbox()
	ran := w.show("last").ID
	g, m, a := w.served("subject: alice\n" + accepted + delegates + readsDocs)
	child := a.spawn("goal: Help")
	passes(t, a.get("https://docs.test/fine"))
	denied(t, a.get("https://docs.test:444/wrong"), "out_of_authority")
	g.stop()

	equal(t, "this project's last", w.show("last").ID, ran)
	for line, want := range map[string]string{
		"--project .": ran, "--state completed": ran, "--state active --subject alice": m.ID + child.ID, "--since 1h": ran + m.ID + child.ID, "--since 1ns": "",
	} {
		got := ""
		for _, listed := range decode[[]issued](t, w.cli(words("mission list --json "+line)...)) {
			got += listed.ID
		}
		equal(t, line, got, want)
	}
	contains(t, w.cli("mission", "list"), "AGE", w.workDir)
	w.expect(2, words("mission list --state activ"), "active")

	w.workDir = w.dir
	for _, id := range []string{"last", m.ID[:12], m.ID[4:12]} {
		equal(t, "the Mission "+id, w.show(id).ID, m.ID)
	}
	w.expect(1, words("mission revoke msn_"), "more than one")
	w.expect(1, words("mission revoke %"), "not found")
	refusals := w.cli(words("audit show --refused --mission last")...)
	contains(t, refusals, "docs.test:444")
	lacks(t, refusals, "/fine")
	w.cli("mission", "revoke", m.ID[:12])
	equal(t, "the state", w.show(m.ID).State, "revoked")
}

func TestTheReceiptOffersNoCommandThatWouldNotWork(t *testing.T) {
	w := newWorld(t)
	for _, mode := range words("refuse explain") {
		g, m, a := w.served(accepted + "on_ungranted: " + mode + "\ngrants: {url: 'https://docs.test/notify', methods: POST, params: {}}")
		a.post("https://docs.test/notify;x", "a=1")
		a.post("https://docs.test//notify", "a=1")
		if mode == "explain" {
			a.send(newRequest(http.MethodGet, "https://docs.test/search", `{"a":1}`, asJSON))
		}
		a.post("https://docs.test/plain", "a=1")
		g.stop()
		page := w.cli("mission", "show", m.ID)
		equal(t, "commands in "+page, strings.Count(page, "egress-pep allow"), 1)
		contains(t, page, "allow https://docs.test/plain -X POST", "still needs an approval")
	}
	w.upstream.expect(0)
}
