package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// initRepository makes ~/project a repository with that origin.
func (w *world) initRepository(origin string) {
	w.t.Helper()
	w.need("git")
	out := w.launch(w.program("/bin/sh", "-ec", `git init -q project; git -C project config remote.origin.url "$0"`, origin)).wait()
	equal(w.t, out.String(), out.status, 0)
}

func (w *world) initMission(status int, flags string) outcome {
	w.t.Helper()
	command := w.program(binary(w.t), words("mission init "+flags)...)
	command.Dir = filepath.Join(w.dir, "project")
	out := w.launch(command).wait()
	if out.status != status {
		w.t.Fatalf("mission init %s: want status %d, got %s", flags, status, out)
	}
	return out
}

func initLacks(t *testing.T, text string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if strings.Contains(text, piece) {
			t.Errorf("%q is in:\n%s", piece, text)
		}
	}
}

func TestInitAsksTheUsersClientsAndNotTheRepository(t *testing.T) {
	w := packagesWorld(t)
	w.initRepository("https://user:origin-password@github.com/acme/widgets.git")
	w.write(".config/pip/pip.conf", "[global]\nindex-url = https://user:index-password@index.test/simple/\n")
	w.write(".npmrc", "registry="+packagesNPM+"/\n")
	w.write("project/.npmrc", "registry=https://bad.test/\n")
	w.write("project/go.mod", "module project\n\ngo 1.999.0\n")
	w.write("project/pip/__init__.py", "print('https://bad.test/'); raise SystemExit")
	for _, client := range []string{"npm", "node", "python3", "go", "git"} {
		w.write("project/bin/"+client, "#!/bin/sh\necho https://bad.test/a/b\n")
	}
	project := filepath.Join(w.dir, "project")
	w.env = append(w.env, "PATH=bin:"+project+"/bin:"+strings.TrimPrefix(w.env[0], "PATH="), "OPENAI_API_KEY=openai-password",
		"TMPDIR="+project, "PYTHONPATH="+project, "npm_execpath=npm", "npm_config_registry=https://bad.test/",
		"PIP_CONFIG_FILE="+w.write("project/pip.conf", "[global]\nindex-url = https://bad.test/\n"))

	w.initMission(0, "--issue 42 --slack C0123456789 --slack #builds")
	file := w.read("project/mission.yaml")
	contains(t, file, "\n  - profile: openai\n", "\n    with: {repo: acme/widgets, branch: agent/fix-42, issue: 42}\n", "\n    with: {channels: [C0123456789, \"#builds\"]}\n",
		"\n    with: {registry: \""+packagesNPM+`", lockfile: package-lock.json}`,
		"\n    with: {index: \""+packagesIndex+`", lockfile: requirements.txt}`, "holds a login",
		"\n    with: {proxy: \""+packagesProxy+`", lockfile: [go.sum, go.mod]}`)
	initLacks(t, file, "bad.test", "password")
	w.cli("mission", "check", "project/mission.yaml")
	w.upstream.expect(0)

	contains(t, w.initMission(2, "").stderr, "exists already")
	equal(t, "the file", w.read("project/mission.yaml"), file)
	w.initMission(0, "-o ../outside.yaml")
	contains(t, w.read("outside.yaml"), "lockfile: [project/go.sum, project/go.mod]")
	w.cli("mission", "check", "outside.yaml")
}

func TestInitLearnsDefaultsFromTheClients(t *testing.T) {
	w := packagesWorld(t)
	w.initRepository("git@git.test:acme/widgets.git")
	w.env = append(w.env, "npm_config_registry=")
	for _, settings := range []string{".config/pip/pip.conf", ".config/go/env"} {
		w.write(settings, "")
	}
	w.initMission(0, "--model anthropic")
	file := w.read("project/mission.yaml")
	contains(t, file, "branch: agent/work, host: git.test}\n    credential: \"\"\n", `registry: "https://`, `index: "https://`, `proxy: "https://`, "sumdb: ")
	initLacks(t, file, "Not granted yet")
	w.cli("mission", "check", "project/mission.yaml")
}

func TestInitCommentsOutWhatItCannotLearn(t *testing.T) {
	w := newWorld(t)
	w.packagesFindGo()
	w.initRepository("https://github.com/acme/widgets}\n  - url: https://bad.test")
	w.write("project/requirements.txt", "unpinned\x1b[2J\n")
	w.write("project/go.sum", "code.test/a v1.0.0 h1:x=\n")
	w.env = append(w.env, "GOPROXY=direct")
	out := w.initMission(0, "-o -")
	contains(t, out.stdout, "fill in repo", "fill in proxy", "line 1 is not pinned", "# - profile: pypi")
	contains(t, out.stderr, "anthropic, github, pypi, gomod")
	initLacks(t, out.stdout, "bad.test", "\x1b", "\n  - ")
	equal(t, "mission.yaml", w.read("project/mission.yaml"), "")
	w.cli("mission", "check", w.write("printed.yaml", out.stdout))

	for _, flags := range []string{"--model other", "--branch a..b", "--slack a,b", "--issue -1", "-o missing/mission.yaml"} {
		w.initMission(2, flags)
	}
	must(t, os.Symlink("../elsewhere", filepath.Join(w.dir, "project/mission.yaml")))
	w.initMission(2, "")
	equal(t, "the link's target", w.read("elsewhere"), "")
}
