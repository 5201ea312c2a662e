package registry

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

func dirWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func mustLoad(t *testing.T, from Sources) *Matrix {
	t.Helper()
	m, err := Load(from)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func expectLegs(t *testing.T, m *Matrix, want map[string]mission.Legs) {
	t.Helper()
	for name, legs := range want {
		if got := m.Lookup(name).Legs; got != legs {
			t.Errorf("%s has %s, want %s", name, got, legs)
		}
	}
}

func TestOperatorReplacesAndProjectOnlyAdds(t *testing.T) {
	m := mustLoad(t, Sources{
		OperatorDir: dirWith(t, map[string]string{
			"a.yml":      "tools: [{name: ours, capabilities: [private_data]}]",
			"sub/z.yaml": "tools: [{name: ours, capabilities: [external_comm]}, {name: shell.exec, capabilities: []}]",
			"notes.txt":  "not: [yaml",
		}),
		WorkDir: dirWith(t, map[string]string{ProjectDir + "/p.yaml": `tools:
- {name: fs.read_secret, capabilities: [], source: default}
- {name: ours, capabilities: [untrusted_input]}
- {name: fs.write, capabilities: [external_comm]}
- {name: lint, capabilities: []}`}),
	})
	expectLegs(t, m, map[string]mission.Legs{
		"shell.exec": 0, "ours": mission.PrivateData | mission.UntrustedInput, "fs.read_secret": mission.PrivateData,
		"fs.write": mission.ExternalComm, "lint": 0, "git.push": mission.ExternalComm, "FS.READ": mission.Trifecta,
	})
	if m.Lookup("fs.read_secret").Source != sourceDeclared {
		t.Error("a project had a bundled tool held out of admission")
	}
	if got := m.Warnings(); len(got) != 2 || !strings.Contains(got[0], `p.yaml:2: tools[0]: "fs.read_secret" keeps private_data`) {
		t.Errorf("warnings: %q", got)
	}
}

func TestExistingFilesLoad(t *testing.T) {
	m := mustLoad(t, Sources{OperatorDir: dirWith(t, map[string]string{"empty.yaml": "# none yet", "a.yaml": "\ufeff" + strings.ReplaceAll(`owner: platform
base: &base {capabilities: &legs [" Private_Data "], note: shared}
tools:
- {<<: *base, name: " merged "}
- {<<: *base, name: overridden, capabilities: external_comm}
- {name: aliased, capabilities: *legs, source: inferred}
`, "\n", "\r\n")})})
	expectLegs(t, m, map[string]mission.Legs{"merged": mission.PrivateData, "overridden": mission.ExternalComm, "aliased": mission.PrivateData})
	if got := m.Lookup("aliased").Source; got != "inferred" {
		t.Errorf("source %q", got)
	}
}

func TestMistakesAreErrors(t *testing.T) {
	for content, want := range map[string]string{
		"tools:\n- name: x":                                "a.yaml:2: tools[0]: the key capabilities is missing",
		"tools:\n- {name: x, capability: []}":              "the key capabilities is missing",
		"tools:\n- name: x\n  capabilities:":               "a.yaml:3: tools[0].capabilities: has no value",
		"tools:\n- {name: x, capabilities: [privat_data]}": `did you mean "private_data"`,
		"tools:\n- {name: ' ', capabilities: []}":          "the name is blank",
		"tools: [x]":                "expected keys",
		"tool: []":                  "the key tools is missing",
		"tools: []\n---\ntools: []": "second YAML document",
	} {
		dir := dirWith(t, map[string]string{ProjectDir + "/a.yaml": content})
		for _, from := range []Sources{{OperatorDir: dir}, {WorkDir: dir}} {
			if _, err := Load(from); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", content, err, want)
			}
		}
	}
}

func TestOddDirectories(t *testing.T) {
	mustLoad(t, Sources{WorkDir: t.TempDir()})
	mustLoad(t, Sources{WorkDir: dirWith(t, map[string]string{"templates": "a file"})})
	if _, err := Load(Sources{OperatorDir: filepath.Join(t.TempDir(), "absent")}); err == nil {
		t.Error("a missing capabilities_dir loaded")
	}
	dir := t.TempDir()
	if err := os.Symlink(os.DevNull, filepath.Join(dir, "device.yaml")); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(Sources{OperatorDir: dir}); err == nil || !strings.Contains(err.Error(), "not a plain file") {
		t.Errorf("got %v", err)
	}
}
