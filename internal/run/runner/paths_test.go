package runner

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/registry"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatASandboxKeepsFromItsCommand(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{
		"state/x", "default/x", "own/key", "mixed/key", "mixed/notes", "mounted/key", "mounted/..data", "work/key", "work/mission.yaml",
		"bin/vault", "other/ls", "work/venv/python", "work/tools/mint", "gateway.yaml",
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(root, name), []byte("x"), 0o600))
	}
	t.Chdir(filepath.Join(root, "work"))
	paths := func(names string) (all []string) {
		for name := range strings.FieldsSeq(names) {
			all = append(all, filepath.Join(root, name))
		}
		return all
	}
	const wholePath = "bin other work/venv work/tools missing"
	for _, c := range []struct {
		name, source    string
		options         Options
		defaultStateDir string
		// Each of these lists paths below root. The state directory and the config are implied.
		private, readOnly, exposed, path string
	}{
		{name: "nothing but the state", path: wholePath},
		{name: "the default state directory too", defaultStateDir: "default", private: "default", path: wholePath},
		{name: "no default state directory yet", defaultStateDir: "missing", private: "missing", path: wholePath},
		{name: "the Mission file", options: Options{MissionFile: paths("work/mission.yaml")[0]}, readOnly: "work/mission.yaml", path: wholePath},
		{name: "a Mission from standard input", options: Options{MissionFile: "-"}, path: wholePath},
		{name: "a secret in its own directory", source: "file: own/key", private: "own/key own", path: wholePath},
		{name: "a secret that Kubernetes mounted", source: "file: mounted/key", private: "mounted/key mounted", path: wholePath},
		{name: "a secret among other files", source: "file: mixed/key", private: "mixed/key", exposed: "mixed/key", path: wholePath},
		{name: "a secret in a hidden directory", source: "file: mixed/key", options: Options{Hide: paths("mixed")}, private: "mixed/key", path: wholePath},
		{name: "a secret in the project", source: "file: work/key", private: "work/key", exposed: "work/key", path: wholePath},
		{name: "a command", source: "command: [vault]", readOnly: "bin bin/vault other", path: "bin other"},
		{name: "a command of the project", source: "command: [mint]", readOnly: "bin other work/tools work/tools/mint", path: "bin other work/tools"},
	} {
		t.Run(c.name, func(t *testing.T) {
			content := "version: 1"
			if c.source != "" {
				content = "credentials: {api: {hosts: [api.test], " + c.source + "}}"
			}
			loaded, err := config.Parse(filepath.Join(root, "gateway.yaml"), []byte(content))
			must(t, err)
			at := places{
				stateDir: filepath.Join(root, "state"), defaultStateDir: strings.Join(paths(c.defaultStateDir), ""),
				workDir: filepath.Join(root, "work"), path: strings.Join(paths(wholePath), ":"),
			}
			got := guardPaths(loaded, at, &c.options, agent.Layout{})
			for what, pair := range map[string][2][]string{
				"private":   {got.private, paths("state " + c.private)},
				"read-only": {slices.Compact(got.readOnly), slices.Insert(paths("gateway.yaml "+c.readOnly), 1, registry.ProjectDir)},
				"hidden":    {got.hide, c.options.Hide},
				"exposed":   {slices.Collect(maps.Keys(got.secretFiles.exposed)), paths(c.exposed)},
				"the PATH":  {filepath.SplitList(got.path), paths(c.path)},
			} {
				if !slices.Equal(pair[0], pair[1]) {
					t.Errorf("%s: got %q, want %q", what, pair[0], pair[1])
				}
			}
		})
	}
}

func TestOnlyASecretThatWasReplacedIsReported(t *testing.T) {
	t.Chdir(t.TempDir())
	files := secretFiles{exposed: map[string]os.FileInfo{"created": nil, "absent": nil}}
	for _, name := range []string{"rewritten", "renamed", "next"} {
		must(t, os.WriteFile(name, nil, 0o600))
		files.exposed[name], _ = os.Stat(name)
	}
	must(t, errors.Join(os.WriteFile("rewritten", []byte("x"), 0o600), os.Rename("next", "renamed"), os.WriteFile("created", nil, 0o600)))
	if got := slices.Sorted(slices.Values(files.replaced())); !slices.Equal(got, []string{"created", "renamed"}) {
		t.Errorf("got %q", got)
	}
}
