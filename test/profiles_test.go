package test

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
)

// ticketsWorld has the manual's own example as a user's profile.
func ticketsWorld(t *testing.T) *world {
	w := impatientWorld(t)
	manual, err := os.ReadFile("../docs/reference/profile-format.md")
	must(t, err)
	w.write("profiles/tickets.yaml", yamlSample.FindStringSubmatch(string(manual))[2])
	w.configure("profiles_dir", "profiles")
	w.pin("tickets.example.com")
	w.env = append(w.env, "TICKETS_TOKEN="+chatSecret)
	return w
}

const (
	ticketsURL   = "https://tickets.example.com/projects/"
	ticketsEntry = "grants:\n  - profile: tickets\n    with: {project: OPS}\n"
)

func TestAUsersOwnProfile(t *testing.T) {
	w := ticketsWorld(t)
	g, m, a := w.served(accepted + ticketsEntry + "    allow: [read, comment: {max_calls: 1}]")
	contains(t, w.cli("mission", "show", m.ID), "tickets.comment: Comment on one of them", "at most 1 call")
	denied(t, a.get(ticketsURL+"HR/tickets"), "out_of_authority")
	denied(t, a.post(ticketsURL+"OPS/tickets", "text=hi"), "out_of_authority")
	denied(t, a.post(ticketsURL+"OPS/tickets/1/comments", "text=hi&cc=eve"), "parameter_violation")
	w.upstream.expect(0)

	// The read taints, and the profile names the comment's destination despite its wildcard.
	passes(t, a.get(ticketsURL+"OPS/tickets"))
	passes(t, a.post(ticketsURL+"OPS/tickets/1/comments", "text=hi"))
	equal(t, "the default credential", w.upstream.last().header.Get("Authorization"), "Bearer "+chatSecret)
	denied(t, a.post(ticketsURL+"OPS/tickets/2/comments", "text=hi"), "quota_exceeded")

	// What was approved does not change with the profile, for a new gateway or for export.
	w.write("profiles/tickets.yaml", strings.ReplaceAll(w.read("profiles/tickets.yaml"), "${project}/**", "**"))
	g.stop()
	denied(t, w.serve().agent(m).get(ticketsURL+"HR/tickets"), "out_of_authority")
	w.upstream.expect(2)
	w.cli("audit", "export", "--mission", m.ID, "-o", "bundle.jsonl")
}

func TestAVersion1ProfileTakesAnInputAsOneValue(t *testing.T) {
	w := newWorld(t)
	w.write("profiles/notes.yaml", `version: 1
with:
  folder: {description: A folder, matches: '[^"]+'}
default_allow: [read]
operations:
  read:
    description: Read notes
    effect: read
    legs: []
    grants: |
      - url: https://api.test/notes/{{.folder}}
`)
	w.configure("profiles_dir", "profiles")
	entry := func(folder string) string { return `grants: [{profile: notes, with: {folder: "` + folder + `"}}]` }
	w.expect(2, words("mission create", w.write("mission.yaml", entry(`a\n- url: https://api.test/**`))), "an input would be read as YAML")

	_, _, a := w.served(entry("a.b"))
	denied(t, a.get("https://api.test/other"), "out_of_authority")
	w.upstream.expect(0)
	passes(t, a.get("https://api.test/notes/a.b"))
}

func TestMistakesInAProfileEntry(t *testing.T) {
	w := ticketsWorld(t)
	for file, want := range map[string]string{
		ticketsEntry + "    allow: [coment]":                         `mission.yaml:5: grants[0].allow[0]: the profile tickets has no operation "coment"; did you mean "comment"?`,
		ticketsEntry + "    allow: []":                               "allows no operation",
		ticketsEntry + "    allow: [read, read]":                     "listed twice",
		ticketsEntry + "    allow: {comment: {max_calls: many}}":     `mission.yaml:3: grants[0]: tickets.comment max_calls: "many" is not a count`,
		ticketsEntry + "    allow: {comment: {params: any}}":         "params: unknown key",
		ticketsEntry + "    url: https://bad.test":                   "url: unknown key",
		"grants: {profile: tickets}":                                 "with.project is missing",
		"grants: {profile: tickets, with: {projcet: OPS}}":           `did you mean "project"?`,
		"grants: {profile: tickets, with: {project: '**'}}":          "must match [A-Z]+",
		"grants: {profile: tickets, with: {project: [OPS, HR]}}":     "wrong number of values",
		"grants: {url: 'https://api.test', effect: read}":            "effect: unknown key",
		"grants: {url: 'https://api.test', wire: {format: graphql}}": "wire: unknown key",
	} {
		w.expect(2, words("mission check", w.write("mission.yaml", accepted+file)), want)
	}
}

func TestAChildCannotMakeProfilesWorkWithoutEnd(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(accepted + delegates + "grants: []")
	tools := make([]string, 500)
	for i := range tools {
		tools[i] = "t" + strconv.Itoa(i)
	}
	entry := "{profile: mcp, with: {url: 'https://api.test'}, allow: [" + strings.Join(tools, ",") + "]}"
	for file, want := range map[string]string{
		"grants: [&e " + entry + strings.Repeat(", *e", 99) + "]":                                                                  "more than 1,000 operations",
		"grants: {profile: gomod, with: {proxy: 'https://api.test', prefixes: [&p a.test/b" + strings.Repeat(", *p", 3000) + "]}}": "longer than 16 KiB",
	} {
		contains(t, refused(t, a.post(childrenURL, file), http.StatusBadRequest, "policy_denied").Detail, want)
	}
}

func TestCheckShowsWhatAProfileEntryNames(t *testing.T) {
	w := newWorld(t)
	file := w.write("mission.yaml", accepted+`grants:
  - {profile: slack, with: {channels: [C1, C2]}}
  - {profile: anthropic, with: {models: [m1]}}
  - {profile: openai}
  - {profile: gomod, with: {proxy: 'https://api.test', prefixes: [code.test/acme]}}
  - {profile: mcp, with: {url: 'https://api.test/mcp'}, allow: [search]}`)
	w.expect(0, words("mission check", file), "to C1 or C2", "to m1", "to any model", "under code.test/acme", "with any arguments")
	contains(t, w.cli("registry", "profiles"), "Post a message to CHANNELS,", "Clone and fetch REPO")
}

func TestAChildUnderAProfile(t *testing.T) {
	w := ticketsWorld(t)
	const npm = "  - {profile: npm, with: {registry: 'https://docs.test'"
	g, _, a := w.served(accepted + delegates + ticketsEntry + "    allow: [read, comment]\n" + npm + "}}")
	denied(t, a.post(childrenURL, strings.Replace(ticketsEntry, "OPS", "HR", 1)), "not_strict_subset")
	contains(t, refused(t, a.post(childrenURL, "grants:\n"+npm+", lockfile: erp.secret}}"), http.StatusBadRequest, "policy_denied").Detail, "cannot name a file")

	// A child cannot call a write a read, to spare its parent's budget.
	parent := w.create(accepted + delegates + "budget: {writes: 0}\n" + ticketsEntry + "    allow: comment")
	child := g.agent(parent).spawn(ticketsEntry + "    allow: {comment: {effect: read}}")
	denied(t, g.agent(child).post(ticketsURL+"OPS/tickets/1/comments", "text=hi"), "quota_exceeded")
	w.upstream.expect(0)
	passes(t, g.agent(a.spawn(ticketsEntry)).get(ticketsURL+"OPS/tickets"))
}
