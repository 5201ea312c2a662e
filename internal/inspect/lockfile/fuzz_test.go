package lockfile

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// FuzzLockfiles shows that entries are names and versions only, that errors quote
// nothing, and that line endings do not count.
func FuzzLockfiles(f *testing.F) {
	formats := []struct{ kind, name, seed string }{
		{"gomod", "go.sum", "example.com/A v1.2.3 h1:x=\nexample.com/b/v2 v2.0.0-rc.1/go.mod h1:y=\n"},
		{"npm", "package-lock.json", `{"lockfileVersion":3,"packages":{"node_modules/a/node_modules/@s/b":{"version":"1.0.0"},"node_modules/c":{"name":"d","version":"2.0.0-x"}}}`},
		{"npm", "npm-shrinkwrap.json", `{"lockfileVersion":1,"dependencies":{"a":{"version":"npm:@s/b@1.0.0","dependencies":{"c":{"version":"1.0.0"}}}}}`},
		{"pypi", "requirements.txt", "# pins\n-e .\nA_b[x]==1.0 \\\n  --hash=sha256:00\nc===2!1+l ; os_name == 'nt'\n"},
		{"pypi", "uv.lock", "[[package]]\nname = \"A.b\"\nversion = \"1.0\"\n[[package]]\nname = \"me\"\nversion = \"1\"\nsource = {editable = \".\"}\n"},
		{"pypi", "Pipfile.lock", `{"_meta": {}, "default": {"a": {"version": "==1.0"}}}`},
		{"npm", "package.json", `{"packageManager": "pnpm@9.0.0+sha512.00"}`},
		{"npm", "yarn.lock", classicSample},
		{"npm", "yarn.lock", berrySample},
		{"npm", "pnpm-lock.yaml", pnpmSample},
		{"npm", "bun.lock", bunSample},
		{"pypi", "pyproject.toml", "[build-system]\nrequires = ['hatch_vcs>=1', 'a @ https://bad.test']\n"},
		{"gomod", "go.mod", "module a\n\ngo 1.27\n\ntoolchain go1.28rc1 // note\n"},
		{"cargo", "Cargo.lock", "[[package]]\nname = \"A_b\"\nversion = \"1.0.0\"\nsource = \"sparse+https://a.test/\"\n"},
	}
	for i, format := range formats {
		f.Add(uint8(i), format.seed)
	}
	fitEntry := regexp.MustCompile(`^[\w@~!-][\w@~!./+-]*$`)
	f.Fuzz(func(t *testing.T, choice uint8, text string) {
		format := formats[int(choice)%len(formats)]
		parse := func(text string) ([]string, error) {
			entries, err := parsers[format.kind](format.name, []byte(text))
			slices.Sort(entries)
			return entries, err
		}
		if _, err := parse(text + "hunter2"); err != nil && (strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "; ")) {
			t.Fatalf("unfit error %q", err)
		}
		entries, err := parse(text)
		for _, entry := range entries {
			if !fitEntry.MatchString(entry) || slices.Contains(strings.Split(entry, "/"), "..") {
				t.Fatalf("unfit entry %q", entry)
			}
		}
		if err != nil || strings.Contains(text, "\r") {
			return
		}
		if again, err := parse(strings.ReplaceAll(text, "\n", "\r\n")); err != nil || !slices.Equal(again, entries) {
			t.Fatalf("got %q, and with CRLF %q, %v", entries, again, err)
		}
	})
}
