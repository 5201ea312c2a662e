package registry

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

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

func bundledForFuzzing(f *testing.F) (*Matrix, *Profiles) {
	f.Helper()
	matrix, matrixErr := Load(Sources{})
	profiles, err := LoadProfiles("")
	if err := errors.Join(matrixErr, err); err != nil {
		f.Fatal(err)
	}
	return matrix, profiles
}

func FuzzAProjectsFileTakesNoLegAway(f *testing.F) {
	bundled, _ := bundledForFuzzing(f)
	f.Add([]byte("tools:\n- {name: ' fs.read ', capabilities: [], source: Inferred, note: x}\n- {name: mine, capabilities: private_data}"))
	f.Add([]byte("tools: [{name: \"\\e\", capabilities: [privat]}]"))
	f.Add([]byte("tool: []"))
	f.Fuzz(func(t *testing.T, text []byte) {
		m := &Matrix{tools: maps.Clone(bundled.tools)}
		if err := readDir(fstest.MapFS{"a.yaml": {Data: text}}, "project", m.widen); err != nil {
			expectFitError(t, err)
		}
		for name, tool := range bundled.tools {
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
	matrix, _ := bundledForFuzzing(f)
	for _, name := range []string{"npm", "pypi", "mcp"} {
		text, err := fs.ReadFile(configs.Files(), "profiles/"+name+".yaml")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		p := &Profiles{byName: map[string]*profile{}}
		if err := p.readDir(fstest.MapFS{"p.yaml": {Data: text}}, "profiles"); err != nil {
			expectFitError(t, err)
			return
		}
		expectStableCompilation(t, p, matrix, "grants: [{profile: p}]")
	})
}

func FuzzProfileEntries(f *testing.F) {
	matrix, profiles := bundledForFuzzing(f)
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

// FuzzInputsStayValues shows that no input adds a grant or a host by way of a template.
func FuzzInputsStayValues(f *testing.F) {
	matrix, profiles := bundledForFuzzing(f)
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
