package project

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/inspect/lockfile"
)

const (
	sampleSum = "code.test/a v1.0.0 h1:x=\n"
	sampleNPM = `{"lockfileVersion": 3, "packages": {"node_modules/a": {"version": "1.0.0"}}}`
)

func projectWith(t *testing.T, files map[string]string) string {
	t.Helper()
	root := resolved(t.TempDir())
	files[".git/HEAD"] = ""
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestLockfilesAreFoundInSubfolders(t *testing.T) {
	root := projectWith(t, map[string]string{
		"go.sum": sampleSum, "go.mod": "", "api/go.sum": sampleSum, "api/requirements/dev.txt": "a==1",
		"web/package-lock.json": sampleNPM, "web/package.json": "{}", "web/packages/member/package.json": "{}",
		"web/node_modules/a/package-lock.json": sampleNPM, "vendor/a/go.sum": sampleSum, "api/testdata/go.sum": sampleSum,
		".cache/go.sum": sampleSum, "python/pyvenv.cfg": "", "python/lib/requirements.txt": "a==1",
		"docs/requirements.txt": "unpinned", "site/package.json": "{}", "ruby/Gemfile.lock": "", "java/pom.xml": "",
		"site/.npmrc": "@acme:registry=https://bad.test\n", "web/.npmrc": "# registry=https://bad.test\nfund=false\n",
	})
	outside := projectWith(t, map[string]string{"go.sum": sampleSum})
	for link, target := range map[string]string{"linked": outside, "docs/go.sum": filepath.Join(outside, "go.sum")} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	for dir, want := range map[string]string{
		".":   "[{gomod /go.sum} {gomod /api/go.sum} {npm /web/package-lock.json} {pypi /api/requirements/dev.txt}]",
		"web": "[{npm /web/package-lock.json} {gomod /go.sum} {gomod /api/go.sum} {pypi /api/requirements/dev.txt}]",
	} {
		if got := strings.ReplaceAll(fmt.Sprint(Lockfiles(filepath.Join(root, dir))), root, ""); strings.ReplaceAll(got, " }", "}") != want+"/java/pom.xml" {
			t.Errorf("from %s: got %s, want %s", dir, got, want)
		}
	}
	lines := searchProject(root).skippedLines()
	want := []string{"docs/go.sum: it is a link", "docs/requirements.txt: line 1 is not pinned",
		"ruby/Gemfile.lock: there is no profile for RubyGems", "site/.npmrc: the repository has no say", "site/package.json: there is no lockfile"}
	if len(lines) != len(want) {
		t.Fatalf("skipped %q, want %q", lines, want)
	}
	for i, line := range lines {
		if !strings.HasPrefix(line, want[i]) {
			t.Errorf("skipped %q, want %q", line, want[i])
		}
	}
}

func TestBuildToolsAreTakenOnceAndOnlyBesideALockfile(t *testing.T) {
	root := projectWith(t, map[string]string{
		"a/go.mod": "go 1.27", "b/go.mod": "go 1.27.0", "old/go.mod": "go 1.20", "unlocked/setup.py": "",
		"py/uv.lock": "", "py/pyproject.toml": "", "py/member/pyproject.toml": "",
	})
	want := "[{gomod /a/go.mod } {pypi /py/pyproject.toml /py/uv.lock}]"
	if got := strings.ReplaceAll(fmt.Sprint(Lockfiles(root)), root, ""); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheSearchSaysWhereItStopped(t *testing.T) {
	files := map[string]string{strings.Repeat("d/", maxDepth+1) + "go.sum": sampleSum}
	for i := range lockfile.MaxFiles + 5 {
		files[fmt.Sprintf("m%03d/go.sum", i)] = sampleSum
	}
	found := searchProject(projectWith(t, files))
	lines := strings.Join(found.skippedLines(), "\n")
	if len(found.used) != lockfile.MaxFiles || !strings.Contains(lines, "and 2 more: a draft takes 100") || !strings.Contains(lines, "stops 16 folders down") {
		t.Errorf("used %d files, and skipped:\n%s", len(found.used), lines)
	}
}

func TestTheSearchReadsABoundedNumberOfBytes(t *testing.T) {
	root := projectWith(t, map[string]string{"a/bun.lockb": "", "b/package-lock.json": sampleNPM, "b/package.json": "", "c/go.sum": "", "d/go.sum": sampleSum})
	for _, name := range []string{"a/bun.lockb", "b/package.json", "c/go.sum"} {
		if err := os.Truncate(filepath.Join(root, name), maxSearchBytes/3+1); err != nil {
			t.Fatal(err)
		}
	}
	found := searchProject(root)
	if lines := strings.Join(found.skippedLines(), "\n"); len(found.used) != 2 || !strings.Contains(lines, "c/go.sum: the search for lockfiles reads 64 MiB") {
		t.Errorf("used %v, and skipped:\n%s", found.used, lines)
	}
}
