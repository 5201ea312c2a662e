package registry

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/configs"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

func expectFitError(t *testing.T, err error) {
	t.Helper()
	if got, ok := errors.AsType[*yamlfile.Error](err); !ok || got.Remedy == "" || safetext.Message(err.Error()) != err.Error() {
		t.Fatalf("unfit error %q", err)
	}
}

func loadBundled(f testing.TB) (*Matrix, *Profiles) {
	f.Helper()
	matrix, matrixErr := Load(Sources{})
	profiles, err := LoadProfiles("")
	if err := errors.Join(matrixErr, err); err != nil {
		f.Fatal(err)
	}
	return matrix, profiles
}

func FuzzAProjectsFileTakesNoLegAway(f *testing.F) {
	known, _ := loadBundled(f)
	f.Add([]byte("tools:\n- {name: ' fs.read ', capabilities: [], source: Inferred, note: x}\n- {name: mine, capabilities: private_data}"))
	f.Add([]byte("tools: [{name: \"\\e\", capabilities: [privat]}]"))
	f.Add([]byte("tool: []"))
	f.Fuzz(func(t *testing.T, text []byte) {
		m := &Matrix{tools: maps.Clone(known.tools)}
		if err := readDir(fstest.MapFS{"a.yaml": {Data: text}}, "project", m.widen); err != nil {
			expectFitError(t, err)
		}
		for name, tool := range known.tools {
			if lost := tool.Legs &^ m.Lookup(name).Legs; lost != 0 {
				t.Fatalf("%s lost %s", name, lost)
			}
		}
	})
}

// expectStableCompilation shows that a gateway without the profiles reads the same Mission from the store.
func expectStableCompilation(t *testing.T, profiles *Profiles, matrix *Matrix, file string) *mission.Spec {
	t.Helper()
	spec, compiled, err := profiles.Compile("m.yaml", []byte(file), "", matrix)
	if err != nil {
		expectFitError(t, err)
		return nil
	}
	stored, err := mission.ParseCompiled("m.yaml", []byte(file), compiled)
	want, wantErr := json.Marshal(spec)
	got, gotErr := json.Marshal(stored)
	if err := errors.Join(err, wantErr, gotErr); err != nil || string(got) != string(want) {
		t.Fatalf("%s reads back as %s, %v", want, got, err)
	}
	return spec
}

func FuzzProfileFiles(f *testing.F) {
	matrix, _ := loadBundled(f)
	for _, name := range []string{"npm", "pypi", "mcp"} {
		text, err := fs.ReadFile(configs.Files(), "profiles/"+name+".yaml")
		earlier, earlierErr := os.ReadFile("testdata/released/" + name + ".yaml")
		if err := errors.Join(err, earlierErr); err != nil {
			f.Fatal(err)
		}
		f.Add(text)
		f.Add(earlier)
	}
	f.Add([]byte(version2("a: {list: true, default: [b, c]}, u: {type: url, default: 'https://a.test/d/'}", `define: {e: {if: {not: {a: z}}, then: '${u.parent}'}}`,
		`{for: {x: '${a}'}, do: &g {url: '${e}/${x}', path: '/${a}', params: {<<: [{if: a, then: {k: '${x}'}}]}}}, {for: {x: 1}, do: {<<: *g}}`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		p := &Profiles{byName: map[string]source{}}
		if err := p.readDir(fstest.MapFS{"p.yaml": {Data: text}}, "profiles"); err != nil {
			expectFitError(t, err)
			return
		}
		p.List()
		expectStableCompilation(t, p, matrix, "grants: [{profile: p}]")
	})
}

func FuzzProfileEntries(f *testing.F) {
	matrix, profiles := loadBundled(f)
	for _, seed := range []string{
		"{profile: github, with: {repo: acme/widgets, branch: agent/fix, issue: 42}, allow: [clone, {push: {max_calls: 1}}, comment]}",
		"{profile: mcp, with: {url: 'https://a.test/mcp'}, allow: [{send: {params: {to: bob, n: 1.10}}}]}",
		"{profile: npm, name: packages}, {url: 'https://a.test'}", "{profile: gomod, with: {lockfile: go.sum}}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entries string) {
		expectStableCompilation(t, profiles, matrix, "grants: ["+entries+"]")
	})
}

// FuzzInputsStayValues shows that no input adds a grant or a host by way of a bundled profile.
func FuzzInputsStayValues(f *testing.F) {
	matrix, profiles := loadBundled(f)
	const entry = "grants: [{profile: github, with: {repo: REPO, branch: BRANCH}, allow: [clone, push, create_pr]}]"
	plain, _, err := profiles.Compile("m.yaml", []byte(strings.NewReplacer("REPO", "a/b", "BRANCH", "c").Replace(entry)), "", matrix)
	if err != nil {
		f.Fatal(err)
	}
	f.Add("acme/widgets", "agent/fix-42")
	f.Add("a/**", "x\n- url: https://b.test")
	f.Add("0/1.10", "null")
	f.Fuzz(func(t *testing.T, repo, branch string) {
		spec := expectStableCompilation(t, profiles, matrix, strings.NewReplacer("REPO", strconv.Quote(repo), "BRANCH", strconv.Quote(branch)).Replace(entry))
		if spec == nil {
			return
		}
		if len(spec.Grants) != len(plain.Grants) {
			t.Fatalf("%d grants, not %d", len(spec.Grants), len(plain.Grants))
		}
		for i, grant := range spec.Grants {
			if want := plain.Grants[i].URL; grant.URL.Host != want.Host || strings.Count(grant.URL.String(), "*") != strings.Count(want.String(), "*") {
				t.Fatalf("%s in place of %s", grant.URL, want)
			}
		}
	})
}

// FuzzVersion1InputsStayValues shows that an input that may be anything ends up whole in one value, or is refused.
func FuzzVersion1InputsStayValues(f *testing.F) {
	for i, input := range hostileInputs {
		f.Add(uint8(i), input)
	}
	f.Fuzz(func(t *testing.T, place uint8, input string) {
		expectOneValue(t, version1Places[int(place)%len(version1Places)], input)
	})
}

// FuzzVersion2InputsStayValues is the same for each place of version 2.
func FuzzVersion2InputsStayValues(f *testing.F) {
	profiles := mustRead(f, version2("x: {matches: '(?s).+'}", "", `{url: 'https://a.test/p/${x}/q', path: '/p/${x}/q', params: {a: '${x}'}, answer: {body: '{"a": "${x}"}'}}`))
	for _, input := range hostileInputs {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		spec := expectStableCompilation(t, profiles, nil, entryWithX(input))
		if spec == nil || !utf8.ValidString(input) {
			return
		}
		g := spec.Grants[0]
		var answer map[string]string
		if err := json.Unmarshal([]byte(g.Details().Answer.Body), &answer); err != nil || len(answer) != 1 || answer["a"] != input {
			t.Errorf("the answer is %s", g.Details().Answer.Body)
		}
		if len(spec.Grants) != 1 || !g.URL.Exact() || strings.Count(g.URL.String(), "/") != 5 || g.Details().Path != "/p/"+regexp.QuoteMeta(input)+"/q" {
			t.Errorf("got %s", canonical(t, spec))
		}
	})
}
