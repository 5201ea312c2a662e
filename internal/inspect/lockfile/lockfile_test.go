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

const (
	classicSample = `# yarn lockfile v1

"@s/b-alias@npm:@s/b@^2.0.0-0", "@s/b@>=2 <3":
  version "2.0.0-rc.1"
  dependencies:
    version "9.9.9"

a@^1.0.0:
  version "1.0.0"
  resolved "https://bad.test/a/-/a-1.0.0.tgz#00"

"git@github:x/y":
  version "1.0.0"
  resolved "https://code.test/x/y/tar.gz/00"
`
	berrySample = `__metadata:
  version: 8
"alias@npm:@s/b@2.0.0-rc.1":
  resolution: "@s/b@npm:2.0.0-rc.1::__archiveUrl=x"
"a@npm:^1":
  resolution: "a@npm:1.0.0"
"a@patch:a@npm%3A^1#fix":
  resolution: "a@patch:a@npm%3A1.0.0#fix::version=1.0.0"
"own@workspace:.":
  resolution: "own@workspace:."
`
	pnpmSample = `---
lockfileVersion: '9.0'
packages:
  a@1.0.0: {}
---
lockfileVersion: '9.0'
packages:
  '@s/b@2.0.0-rc.1': {}
  git@https://code.test/y: {version: 1.0.0}
  own@file:own: {}
`
	bunSample = `{"lockfileVersion": 1, "packages": {"alias": ["@s/b@2.0.0-rc.1", "", {},], "x/a": ["a@1.0.0"], "own": ["own@workspace:own"],},}`
)

func TestFormats(t *testing.T) {
	const npm, python = "@s/b @s/b@2.0.0-rc.1 @s/b@@s/b-2.0.0-rc.1 @s/b@b-2.0.0-rc.1 a a@1.0.0 a@a-1.0.0", "a-b a-b@1.2rc1"
	for _, c := range []struct{ kind, name, content, want string }{
		{"npm", "v1.json", `{"lockfileVersion": 1, "dependencies": {"git": {"version": "github:x/y"},
			"a": {"version": "1.0.0", "dependencies": {"inner": {"version": "1.0.0", "bundled": true}, "alias": {"version": "npm:@s/b@2.0.0-rc.1"}}}}}`, npm},
		{"npm", "v3.json", `{"lockfileVersion": 3, "packages": {"": {"name": "own", "version": "1.0.0"}, "libs/own": {"version": "1.0.0"},
			"node_modules/own": {"link": true}, "node_modules/git": {"version": "1.0.0", "resolved": "git+ssh://code.test/y"},
			"node_modules/x/node_modules/a": {"version": "1.0.0", "resolved": "https://bad.test/a.tgz"},
			"node_modules/alias": {"name": "@s/b", "version": "2.0.0-rc.1"}}}`, npm},
		{"npm", "v1-bundle.json", `{"lockfileVersion": 1, "dependencies": {"a": {"version": "1.0.0", "bundled": true,
			"dependencies": {"@s/b": {"version": "2.0.0-rc.1", "bundled": true}}}}}`, npm},
		{"npm", "v4-bundle.json", "\ufeff" + `{"lockfileVersion": 4, "packages": {"node_modules/a": {"version": "1.0.0", "inBundle": true},
			"node_modules/a/node_modules/@s/b": {"version": "2.0.0-rc.1", "inBundle": true},
			"own/node_modules/a": {"version": "1.0.0"}, "own/node_modules/a/node_modules/inner": {"version": "1.0.0", "inBundle": true}}}`, npm},
		{"npm", "yarn.lock", classicSample, npm},
		{"npm", "yarn.lock", berrySample, npm},
		{"npm", "bun.lock", bunSample, npm},
		{"npm", "pnpm-lock.yaml", pnpmSample, npm},
		{"npm", "pnpm-lock.yaml", "lockfileVersion: '6.0'\npackages:\n  /a@1.0.0(@s/b@2.0.0-rc.1): {}\n  /@s/b@2.0.0-rc.1: {}\n  code.test/x/y/00: {}", npm},
		{"npm", "pnpm-lock.yaml", "lockfileVersion: 5.4\npackages:\n  /a/1.0.0_@s+b@2.0.0-rc.1: {}\n  /@s/b/2.0.0-rc.1: {}", npm},
		{"npm", "package.json", `{"packageManager": "yarn@1.22.0+sha512.00", "dependencies": {"a": "1.0.0"}}`, "yarn yarn@1.22.0 yarn@yarn-1.22.0"},
		{"npm", "package.json", `{"devEngines": {"packageManager": {"name": "npm", "version": "11.0.0"}}}`, "npm npm@11.0.0 npm@npm-11.0.0"},
		{"pypi", "Pipfile.lock", `{"_meta": {"pipfile-spec": 6}, "default": {"git": {"ref": "00"}}, "develop": {"A_b": {"version": "==1.2rc1"}}}`, python},
		{"gomod", "go.sum", "a.test/B v1.0.0-RC h1:x=\n\nc.test/d v1.0.0/go.mod h1:x=\r\n",
			"a.test/!b a.test/!b@v1.0.0-!r!c a.test/!b@v1.0.0-!r!c@zip c.test/d c.test/d@v1.0.0"},
		{"pypi", "requirements.txt", "# note\n-i https://bad.test\n-e .\nc @ https://bad.test/c.zip\nA_.b[x] == 1.2rc1 ; os_name == 'posix' \\\r\n  --hash=sha256:00\n  # via c", python},
		{"pypi", "requirements.txt", "a==1.10 \\\n  --hash=sha256:00", "a a@1.10 a@1.10.0"},
		{"pypi", "uv.lock", "[[package]]\nname = 'own'\nversion = '1'\nsource = {editable = '.'}\n[[package]]\nname = 'a-b'\nversion = '1.2rc1'\nsource = {registry = 'https://bad.test'}", python},
		{"pypi", "poetry.lock", "[[package]]\nname = 'A.b'\nversion = '1.2rc1'\n[package.source]\ntype = 'legacy'", python},
		{"cargo", "Cargo.lock", "[[package]]\nname = 'A_b'\nversion = '1.0.0+x'\nsource = 'sparse+https://bad.test/'\n[[package]]\nname = 'own'\nversion = '1.0.0'\n" +
			"[[package]]\nname = 'c'\nversion = '1.0.0'\nsource = 'git+https://bad.test/c'", "a-b a-b@1.0.0+x"},
		{"pypi", "pylock.dev.toml", "[[packages]]\nname = 'a-b'\nversion = '1.2rc1'", python},
	} {
		if got, err := readText(t, c.kind, c.name, c.content); got != c.want {
			t.Errorf("%s: got %q (%v), want %q", c.name, got, err, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ kind, name, content, want string }{
		{"gem", "Gemfile.lock", "", "no lockfile kind"},
		{"npm", "yarn.lock", "secret@1:", "line 1 has no version"},
		{"npm", "yarn.lock", "<<<<<<< secret\n" + classicSample, "line 1 is not"},
		{"npm", "yarn.lock", berrySample + "======= secret\n", "not well formed"},
		{"npm", "pnpm-lock.yaml", "lockfileVersion: '10.0'", "version 5, 6 or 9"},
		{"npm", "bun.lockb", "secret", "binary format"},
		{"npm", "package.json", `{"packageManager": "secret@1.0.0"}`, "no packageManager"},
		{"npm", "package.json", `{"packageManager": "yarn@4.0.0/../secret"}`, "no packageManager"},
		{"npm", "v5.json", `{"lockfileVersion": 5}`, "version 1 to 4"},
		{"gomod", "go.sum", "", "holds no package"},
		{"gomod", "go.sum", "module secret", "line 1"},
		{"gomod", "go.sum", "a.test/../secret v1.0.0 h1:x=", "line 1"},
		{"gomod", "go.sum", strings.Repeat("\n", maxFileBytes+1), "over 32 MiB"},
		{"npm", "pnpm-lock.yaml", "packages: [" + strings.Repeat("a,", 100_000) + "]", "far more values"},
		{"npm", "package-lock.json", "[" + strings.Repeat("{},", 100_000) + "]", "far more values"},
		{"pypi", "pdm.lock", "a = " + strings.Repeat("[", 100_000), "far more values"},
		{"npm", "bun.lock", "[" + strings.Repeat("secret,", maxYAMLSeparators) + "]", "1000000 separators"},
		{"pypi", "setup.cfg", "{}", "known format"},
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
