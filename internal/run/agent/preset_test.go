package agent

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/configs"
)

func bundled(t *testing.T) Presets {
	t.Helper()
	presets, err := LoadPresets("")
	if err != nil {
		t.Fatal(err)
	}
	return presets
}

func TestCommandLine(t *testing.T) {
	presets := bundled(t)
	for _, c := range []struct {
		agent, args, prompt string
		onTerminal          bool
		want                string
	}{
		{"claude", "", "", true, "claude"},
		{"claude", "", "TASK", true, "claude TASK"},
		{"claude", "--add-dir ../lib", "TASK", true, "claude TASK --add-dir ../lib"},
		{"claude", "--model=opus --verbose", "TASK", false, "claude -p TASK --model=opus --verbose"},
		{"claude", "-p", "TASK", true, "claude -p TASK"},
		{"claude", "-p mine", "TASK", false, "claude -p mine"},
		{"claude", "--model opus mine", "TASK", true, "claude --model opus mine"},
		{"claude", "--continue", "TASK", true, "claude --continue"},
		{"claude", "--resume=1", "TASK", true, "claude --resume=1"},
		{"claude", "--allowedTools Bash(git_log) Edit --debug api", "TASK", false, "claude -p TASK --allowedTools Bash(git log) Edit --debug api"},
		{"claude", "--continue go_on", "TASK", false, "claude --continue go on"},
		{"codex", "-m gpt my_task", "TASK", false, "codex exec my task -m gpt"},
		{"opencode", "my_task", "", true, "opencode --prompt my task"},
		{"opencode", "my_task", "TASK", false, "opencode run my task"},
		{"codex", "", "", false, "codex exec"},
		{"codex", "exec --json -c a=b", "TASK", true, "codex exec TASK --json -c a=b"},
		{"codex", "exec -", "TASK", false, "codex exec -"},
		{"codex", "exec resume --last", "TASK", false, "codex exec resume --last"},
		{"gemini", "--yolo", "TASK", true, "gemini --prompt-interactive TASK --yolo"},
		{"gemini", "--yolo", "TASK", false, "gemini --prompt TASK --yolo"},
		{"opencode", "", "TASK", true, "opencode --prompt TASK"},
		{"opencode", "-m a/b", "${home}", false, "opencode run ${home} -m a/b"},
	} {
		args := strings.Fields(c.args)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "_", " ")
		}
		line, _ := presets[c.agent].commandLine(args, c.onTerminal, inputs{"prompt": c.prompt})
		if got := strings.Join(line, " "); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestMistakesInAPreset(t *testing.T) {
	const start = "description: d\ncommand: c\nproviders: [{profile: p, key_env: K}]\n"
	for file, want := range map[string]string{
		"command: c":                                            "the preset is incomplete",
		start + "version: 2":                                    "format version 2 is unknown",
		start + "hidden: x":                                     "unknown key",
		start + "env: {A: '${hom}'}":                            `did you mean "home"`,
		start + "env: {$A: b}":                                  "not the name of a variable",
		start + "links: {../up: x}":                             "not a path inside the agent's home",
		start + "mounts: {a/b: x}":                              "not a name directly in the agent's home",
		start + "instructions: {file: /etc/passwd}":             "not a path inside the agent's home",
		start + "settings: [{file: a.ini}]":                     "neither JSON nor TOML",
		start + "settings: [{file: a.json, set: [1]}]":          "expected keys with values",
		start + "settings: [{file: a.json, set: {'${x}': 1}}]":  `there is no input "x"`,
		"description: d\ncommand: c\nproviders: [{profile: p}]": "one of key_env and own_login",
		"providers: [{profile: p, own_login: {file: a.json}}]":  "the login is incomplete",
	} {
		if _, err := parsePreset("preset.yaml", []byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, want %q", file, err, want)
		}
	}
}

func TestAnInputAddsNoStructureToSettings(t *testing.T) {
	h, err := openHome(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer h.Close()
	const project = "/a\"]\n[evil]\n${home}'"
	for _, name := range []string{"a.json", "b/c.toml"} {
		file := settingsFile{seededFile: seededFile{file: name}, set: document{"projects": document{"${project}": "${project}"}, "list": []any{"x", document{"n": 1}}}}
		for range 2 {
			if err := file.update(h, inputs{"project": project, "home": "H"}, nil); err != nil {
				t.Fatal(err)
			}
		}
		got, err := h.readDocument(name)
		if err != nil || len(got) != 2 || got["projects"].(document)[project] != project || len(got["list"].([]any)) != 2 {
			t.Errorf("%s holds %v, %v", name, got, err)
		}
	}
}

func FuzzAPresetThatLoadsIsComplete(f *testing.F) {
	names, _ := fs.Glob(configs.Files(), "agents/*")
	for _, name := range names {
		content, _ := fs.ReadFile(configs.Files(), name)
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if p, err := parsePreset("preset.yaml", content); err == nil && (p.command == "" || p.Providers[0].Profile == "") {
			t.Errorf("loaded %+v", p)
		}
	})
}
