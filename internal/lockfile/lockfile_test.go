package lockfile

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func readText(t *testing.T, kind, name, content string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	entries, err := Read(kind, path)
	return strings.Join(entries, " "), err
}

func TestFormats(t *testing.T) {
	const npm, python = "@s/b @s/b@@s/b-2.0.0-rc.1 @s/b@b-2.0.0-rc.1 a a@a-1.0.0", "a-b a-b@1.2rc1"
	for _, c := range []struct{ kind, name, content, want string }{
		{"npm", "v1.json", `{"lockfileVersion": 1, "dependencies": {"git": {"version": "github:x/y"}, "inner": {"version": "1.0.0", "bundled": true},
			"a": {"version": "1.0.0", "dependencies": {"alias": {"version": "npm:@s/b@2.0.0-rc.1"}}}}}`, npm},
		{"npm", "v3.json", `{"lockfileVersion": 3, "packages": {"": {"name": "own", "version": "1.0.0"}, "libs/own": {"version": "1.0.0"},
			"node_modules/own": {"link": true}, "node_modules/git": {"version": "1.0.0", "resolved": "git+ssh://code.test/y"},
			"node_modules/x/node_modules/a": {"version": "1.0.0", "resolved": "https://bad.test/a.tgz"},
			"node_modules/alias": {"name": "@s/b", "version": "2.0.0-rc.1"}}}`, npm},
		{"gomod", "go.sum", "a.test/B v1.0.0-RC h1:x=\n\nc.test/d v1.0.0/go.mod h1:x=\r\n",
			"a.test/!b a.test/!b@v1.0.0-!r!c a.test/!b@v1.0.0-!r!c@zip c.test/d c.test/d@v1.0.0"},
		{"pypi", "requirements.txt", "# note\n-i https://bad.test\n-e .\nc @ https://bad.test/c.zip\nA_.b[x] == 1.2rc1 ; os_name == 'posix' \\\r\n  --hash=sha256:00\n  # via c", python},
		{"pypi", "requirements.txt", "a==1.10 \\\n  --hash=sha256:00", "a a@1.10 a@1.10.0"},
		{"pypi", "uv.lock", "[[package]]\nname = 'own'\nversion = '1'\nsource = {editable = '.'}\n[[package]]\nname = 'a-b'\nversion = '1.2rc1'\nsource = {registry = 'https://bad.test'}", python},
		{"pypi", "poetry.lock", "[[package]]\nname = 'A.b'\nversion = '1.2rc1'\n[package.source]\ntype = 'legacy'", python},
		{"pypi", "pylock.dev.toml", "[[packages]]\nname = 'a-b'\nversion = '1.2rc1'", python},
	} {
		if got, err := readText(t, c.kind, c.name, c.content); got != c.want {
			t.Errorf("%s: got %q (%v), want %q", c.name, got, err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ kind, name, content, want string }{
		{"cargo", "Cargo.lock", "", "no lockfile kind"},
		{"npm", "yarn.lock", "secret@1:", "not a package-lock.json"},
		{"npm", "v4.json", `{"lockfileVersion": 4}`, "version 1 to 3"},
		{"gomod", "go.sum", "", "holds no package"},
		{"gomod", "go.sum", "module secret", "line 1"},
		{"gomod", "go.sum", "a.test/../secret v1.0.0 h1:x=", "line 1"},
		{"gomod", "go.sum", strings.Repeat("\n", maxFileBytes+1), "over 32 MiB"},
		{"pypi", "Pipfile.lock", "{}", "known format"},
		{"pypi", "uv.lock", "secret", "not TOML"},
		{"pypi", "requirements.txt", "a==1\nsecret>=1", "line 2 is not pinned"},
		{"pypi", "requirements.txt", "secret==1.*", "not pinned"},
		{"pypi", "requirements.txt", "-r secret.txt", "not pinned"},
	} {
		_, err := readText(t, c.kind, c.name, c.content)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func TestAFIFOIsNotWaitedFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "go.sum")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Read("gomod", path); err == nil {
		t.Error("a FIFO was read")
	}
}
