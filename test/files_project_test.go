package test

import (
	"path/filepath"
	"strings"
	"testing"
)

// newProject returns a user whose programs start in a repository, beside another project that has a secret.
func newProject(t *testing.T, programs ...string) *world {
	w := newWorld(t)
	w.needSandbox(append(programs, "git")...)
	w.shell(`git config --global user.name Alice; git config --global user.email alice@example.com; git config --global init.defaultBranch main
git config --global protocol.file.allow always; git config --global credential.helper 'store --file=host-only'
mkdir -p src/other src/widgets/lib; echo sibling-secret >src/other/.env; echo history-secret >.bash_history
cd src/widgets; git init -q; echo one >a.txt; echo two >b.txt; echo code >lib/code.txt; printf '.env\nbuild/\nnode_modules/\n' >.gitignore
git add .; git commit -qm First; echo own-secret >.env`)
	w.workDir = filepath.Join(w.dir, "src/widgets")
	return w
}

// inside runs a script under run's flags, and requires it to succeed.
func (w *world) inside(flags, script string, pieces ...string) outcome {
	w.t.Helper()
	return w.expect(0, words("run "+flags+" -- sh -ec", script), pieces...)
}

func (w *world) inCopy(script string, pieces ...string) outcome {
	w.t.Helper()
	return w.inside("--workspace copy", script, pieces...)
}

// prints requires a script outside the sandbox to print exactly this.
func (w *world) prints(script, want string) {
	w.t.Helper()
	equal(w.t, script, w.shell(script), want)
}

func lacks(t *testing.T, text string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if strings.Contains(text, piece) {
			t.Errorf("%q is in:\n%s", piece, text)
		}
	}
}
