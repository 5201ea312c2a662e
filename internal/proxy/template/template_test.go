package template

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnInputStaysAValueInItsPlace(t *testing.T) {
	for _, c := range []struct{ file, value, want string }{
		{"goal: Help ${x}", "a\ngrants: [b]", `"Help a\ngrants: [b]"`},
		{"grants: [{url: 'https://a.test/c/${x}/**'}]", "a/b?c", "https://a.test/c/a%2Fb%3Fc/**"},
		{"grants: [{url: 'https://a.test/c/${x}'}]", "*", "has a *"},
		{"grants: [{url: 'https://a.test/c/${x}/d'}]", "..", `".."`},
		{"grants: [{url: 'https://${x}.a.test'}]", "bad.test/", "would change the URL's host"},
		{"grants: [{url: 'https://a.test${x}'}]", "ing", "would change the URL's host"},
		{"grants: [{params: {to: '${x}'}}]", "{content: true}", `"{content: true}"`},
		{"grants: [{params: {to: {matches: 'a-${x}'}}}]", ".*", `a-\\.\\*`},
		{"grants: [{params: {to: {one_of: ['${x}']}}}]", "${x}", `- "${x}"`},
		{"grants: [{profile: github, with: {repo: '${x}'}}]", "acme/*", "read as syntax"},
		{"grants: [{profile: npm, with: {lockfile: '${x}'}}]", "a", "cannot stand here"},
		{"grants: [{params: '${x}'}]", "any", "cannot stand here"},
		{"grants: [{params: {'${x}': a}}]", "a", "cannot stand here"},
		{"grants: [{params: {to: {optional: '${x}'}}}]", "true", "cannot stand here"},
		{"grants: [{credential: '${x}'}]", "a", "cannot stand here"},
		{"grants: [{legs: ['${x}']}]", "a", "cannot stand here"},
		{"files: {read: ['${x}']}", "a", "cannot stand here"},
		{"goal: &g '${x}'\ngrants: [{credential: *g}]", "a", "cannot stand here"},
		{"goal: ${y}", "a", `no input "y"`},
		{"goal: ${x}", strings.Repeat("a", 1025), "at most 1024 bytes"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "t.yaml"), []byte("with: {x: '(?s).*'}\n"+c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Fill(dir, "t", map[string]string{"x": c.value})
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), c.want) {
			t.Errorf("%s with %.20q: got %s", c.file, c.value, got)
		}
	}
}
