package test

import (
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestAChildRepeatsItsParentsEntryAfterTheProfileChanged(t *testing.T) {
	w := newWorld(t)
	w.mockGitHub().withOwnPull()
	w.pin("mcp.test")
	w.configure("profiles_dir", "profiles")
	change := func(profile string, pairs ...string) {
		text, err := os.ReadFile("../configs/profiles/" + profile + ".yaml")
		must(t, err)
		w.write("profiles/"+profile+".yaml", strings.NewReplacer(pairs...).Replace(string(text)))
	}
	// The parent begins under earlier profiles.
	change("github", " sshUrl", "")
	change("npm", "{0,213}", "{0,99}")
	change("mcp", "max_bytes: 200", "max_bytes: 99")
	w.write("package-lock.json", `{"lockfileVersion": 3, "packages": {"node_modules/a": {"version": "1.0.0"}, "node_modules/b": {"version": "1.0.0"}}}`)
	w.write("fewer/package-lock.json", `{"lockfileVersion": 3, "packages": {"node_modules/a": {"version": "1.0.0"}}}`)
	const (
		github = "{profile: github, with: {repo: acme/widgets, branch: agent/fix-42, issue: 42}"
		npm    = "{profile: npm, with: {registry: 'https://api.test'"
		mcp    = "{profile: mcp, with: {url: '" + mcpURL + "'}, allow: "
	)
	parent := w.create(githubTainted + "\n- " + github + ", allow: [clone, comment: {max_calls: 3}]}\n- " + npm + ", lockfile: package-lock.json}}\n- " +
		mcp + "[find, add: {params: {to: {one_of: [a, b]}}}]}\ndelegation: {max_children: 9}")
	for _, profile := range []string{"github", "npm", "mcp"} {
		change(profile)
	}
	g := w.serve()
	child := func(entry string) *agent { return g.agent(g.agent(parent).spawn("grants: [" + entry + "]")) }

	a := child(github + ", name: own, allow: comment}")
	// The gateway has to look this id up.
	passes(t, githubPost(a, `mutation { addComment(input: {subjectId: "PR_44", body: "a"}) { clientMutationId } }`))
	denied(t, a.get(githubAPI+"/repos/acme/widgets/contents/a"), "out_of_authority")

	passes(t, child(npm+"}}").get("https://api.test/b"))
	fewer := "grants: [" + npm + ", lockfile: fewer/package-lock.json}}]"
	locked := w.create(fewer, "--parent", parent.ID)
	passes(t, g.agent(locked).get("https://api.test/a"))
	denied(t, g.agent(locked).get("https://api.test/b"), "out_of_authority")
	w.cli("mission", "replace", locked.ID, w.write("same.yaml", fewer))

	a = child(mcp + "[add: {params: {to: a}}]}")
	passes(t, a.post(mcpURL, mcpCall("add", `{"to":"a"}`), asJSON))
	equal(t, "a value that only the parent allows", a.post(mcpURL, mcpCall("add", `{"to":"b"}`), asJSON).code, http.StatusForbidden)

	for _, wider := range []string{
		github + "}", github + ", allow: push}", github + ", allow: [comment: {max_calls: 4}]}", npm + "}, credential: chat}",
		strings.Replace(github, "issue: 42", "issue: 43", 1) + ", allow: comment}", npm + ", follow: cdn.test}}", mcp + "add}", mcp + "wipe}",
	} {
		w.expect(1, words("mission create --parent", parent.ID, w.write("wider.yaml", "grants: ["+wider+"]")), "not_strict_subset")
	}
}
