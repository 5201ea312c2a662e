package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// testdata/version1 has the bundled profiles as they last were in version 1, and
// testdata/released has those of the first release.

func loadFrom(t testing.TB, dir string) *Profiles {
	t.Helper()
	profiles, err := LoadProfiles(dir)
	if err != nil {
		t.Fatal(err)
	}
	return profiles
}

func writeFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var lockfiles = map[string]string{
	"package-lock.json": `{"lockfileVersion": 3, "packages": {"node_modules/a": {"version": "1.0.0"}, "node_modules/@s/b.c": {"version": "2.0.0-rc.1"}}}`,
	"requirements.txt":  "Flask_Login==0.6.3\nrequests==2.32.0\n",
	"pyproject.toml":    "[build-system]\nrequires = [\"setuptools>=61\"]\n",
	"go.sum":            "github.com/BurntSushi/toml v1.4.0 h1:a=\ngithub.com/BurntSushi/toml v1.4.0/go.mod h1:b=\n",
}

// product returns each way to take one choice from every list, joined by commas.
func product(lists ...[]string) []string {
	if len(lists) == 0 {
		return []string{""}
	}
	var all []string
	for _, first := range lists[0] {
		for _, rest := range product(lists[1:]...) {
			all = append(all, strings.Trim(first+", "+rest, ", "))
		}
	}
	return all
}

// entriesToCompare varies every input, operation and option of each profile. Some entries are mistakes.
func entriesToCompare() map[string][]string {
	type list = []string
	with := func(lists ...list) list {
		return mapped(product(lists...), func(inputs string) string { return "with: {" + inputs + "}" })
	}
	models := func(baseURLs ...string) list {
		return with(list{"", "models: [a, b-1.5], token_budget: 5000"}, append(list{"", "host: 'llm.test:8443'", "host: a.test, base_url: 'https://b.test'"}, baseURLs...))
	}
	modelOptions := list{"models: '1.5'", "token_budget: 7", "models: ['a:b/c@d']", "base_url: 'http://[::1]:11434/a.b/@c'"}
	logins := with(list{"login: own"}, list{"", "models: a", "host: a.test", "base_url: 'https://a.test'"})
	follow := list{"", "follow: ['*.cdn.test', 'http://b.test:81/x/**']"}
	const everything = "allow: [clone, read_issues, read_prs, read_ci, push, push_lfs, create_pr, comment, edit_pr, reply_to_review, label_pr]"
	return map[string]list{
		"github": slices.Concat(
			product(with(list{"repo: Acme-1/wid.gets"}, list{"branch: agent/fix+1@a.b", "branch: 'null', base: '1.10', issue: 42"}, list{"", "host: 'ghe.test:8443'"}), list{everything}),
			product(with(list{"repo: a/b"}, list{"", "issue: 7", "branch: b"}), list{"", "allow: comment", "allow: push", "allow: [read_ci, push_lfs]"}),
			product(with(list{"repo: 0/1.10, branch: b"}), list{"name: n, credential: '', allow: [push: {max_calls: 1, approval: always, legs: []}]", "credential: other, allow: label_pr"}),
			with(list{"", "repo: a", "repo: a/..", "repo: a/b, branch: a/../b", "repo: a/b, host: '*.test'"})),
		"anthropic": slices.Concat(models("base_url: 'https://a.test/x/'", "base_url: 'https://a.test/v1/'"), with(modelOptions),
			product(append(logins, ""), list{"allow: [inference, read_policy]", "allow: list_models", "allow_members: [novel, type=aside]"})),
		"openai": slices.Concat(models("base_url: 'https://a.test/v1/'"), with(modelOptions),
			product(append(logins, ""), list{"", "allow: list_models", "allow_members: [novel, type=aside]"})),
		"gemini": slices.Concat(models("base_url: 'https://a.test/x/'", "base_url: 'https://a.test/v1beta'"), with(modelOptions), list{"allow_members: labels"}),
		"slack":  product(with(list{"channels: C01", "channels: ['#büilds', '123', 'true']", ""}), list{"", "allow: [post: {max_calls: 2}]"}),
		"mcp": product(
			with(list{"url: 'https://a.test'", "url: 'https://a.test/'", "url: 'http://a.test:81/x/m.cp'", "url: 'https://a.test/@a:b/mcp/'"},
				list{"", "server: files, input_responses: [ruled_b, other]"}),
			list{"allow: [find, '1', a.b/c: {params: content}]", "allow: [ruled_a: {params: {to: bob, n: 1.10}}, ruled_b: {params: {}, effect: read, legs: [private_data]}]",
				"allow: [mcp_task_input, mcp_cancel_task, mcp_list_tasks]", ""}),
		"npm": with(list{"registry: 'https://a.test'", "registry: 'http://a.test:81/n.p+m/'"}, follow, list{"", "lockfile: package-lock.json"},
			list{"", "yarn_release: ['https://y.test/4.1/yarn.js', 'https://z.test/yarn.js']"}),
		"pypi": with(list{"index: 'https://a.test/simple/'", "index: 'https://a.test/r.1/simple'", "index: 'https://a.test/+x/'", "index: 'https://a.test'"},
			list{"", "files: 'https://f.test/p.k/', " + follow[1]}, list{"", "lockfile: requirements.txt", "lockfile: [requirements.txt, pyproject.toml]"}),
		"gomod": with(list{"proxy: 'https://a.test'", "proxy: 'https://a.test/g.o/', " + follow[1]}, list{"", "lockfile: go.sum"},
			list{"", "prefixes: a.test", "prefixes: [github.com/BurntSushi/, b.test/x.Y]"}, list{"", "sumdb: sum.test"}),
	}
}

// canonical is the JSON of which a Mission's authority_hash is taken.
func canonical(t *testing.T, spec *mission.Spec) string {
	t.Helper()
	encoded, err := json.MarshalIndent(spec, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

// onlyInVersion2 matches what a version 1 profile does not say of a grant.
var onlyInVersion2 = regexp.MustCompile(`,\s*("in": "query"|"short_user_agent": true|"counts_tokens": true|"done(_if)?": "(\\.|[^"\\])*")|"(headers)":\s*\{[^{}]*\},|"from": "\.tasks",|"capture": \[[^\]]*\],|,"profile_version":"2"|,"headers":\[[^\]]*\]`)

func asVersion1(encoded string) string {
	return strings.Join(strings.Fields(onlyInVersion2.ReplaceAllString(encoded, "")), "\n")
}

// replyOnly returns the grants that only give a refusal its form, which a Spec's JSON leaves out.
func replyOnly(t *testing.T, compiled []byte) (grants []string) {
	t.Helper()
	root, err := yamlfile.ParseCompiled("compiled", compiled)
	if err != nil {
		t.Fatal(err)
	}
	for _, grant := range itemsOf(itemsOf(root)[0]) {
		if has(grant, "refusals") && !has(grant, "params") {
			encoded, _ := grant.JSON() // the Mission has been parsed from it
			grants = append(grants, asVersion1(string(encoded)))
		}
	}
	return grants
}

func firstDifference(want, got string) string {
	wanted, gotten := strings.Split(want, "\n"), strings.Split(got, "\n")
	for i := range min(len(wanted), len(gotten)) {
		if wanted[i] != gotten[i] {
			return fmt.Sprintf("line %d:\n%s\nis now\n%s", i+1, wanted[i], gotten[i])
		}
	}
	return "the length"
}

func TestBundledProfilesGiveTheGrantsOfVersion1(t *testing.T) {
	matrix, now := loadBundled(t)
	before, dir := loadFrom(t, "testdata/version1"), writeFiles(t, lockfiles)
	for name, entries := range entriesToCompare() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compared := 0
			for _, entry := range entries {
				file := []byte("grants: [{profile: " + name + ", " + entry + "}]")
				want, wantCompiled, wantErr := before.Compile("m.yaml", file, dir, matrix)
				got, compiled, err := now.Compile("m.yaml", file, dir, matrix)
				if (err == nil) != (wantErr == nil) {
					t.Errorf("%s: got %v, and before %v", entry, err, wantErr)
				}
				if err != nil || wantErr != nil {
					continue
				}
				if want, got := asVersion1(canonical(t, want)), asVersion1(canonical(t, got)); want != got {
					t.Errorf("%s: %s", entry, firstDifference(want, got))
				}
				compared++
				if want, got := replyOnly(t, wantCompiled), replyOnly(t, compiled); !slices.Equal(want, got) {
					t.Errorf("%s: %s is now %s", entry, want, got)
				}
			}
			t.Logf("%d of %d entries compile", compared, len(entries))
			if compared*2 < len(entries) {
				t.Error("most entries are mistakes")
			}
		})
	}
}

func TestBundledProfilesAreDescribedAsInVersion1(t *testing.T) {
	before, now := loadFrom(t, "testdata/version1"), loadFrom(t, "")
	want, got := before.List(), now.List()
	if len(got) != len(want) {
		t.Fatalf("%d profiles, not %d", len(got), len(want))
	}
	for i, info := range got {
		if want[i].File, want[i].Numbers = info.File, info.Numbers; !reflect.DeepEqual(info, want[i]) {
			t.Errorf("got %v, want %v", info, want[i])
		}
		// The bundled ones have their credentials read apart from the rest.
		if got, want := now.byName[info.Name].credentials, before.byName[info.Name].credentials; string(got) != string(want) {
			t.Errorf("%s brings %s, not %s", info.Name, got, want)
		}
	}
}

func TestEveryBundledProfileIsValid(t *testing.T) {
	for _, source := range loadFrom(t, "").byName {
		if _, err := source.profile(); err != nil {
			t.Error(err)
		}
	}
}

func TestAChildFitsAParentThatBeganUnderVersion1(t *testing.T) {
	matrix, now := loadBundled(t)
	dir := writeFiles(t, lockfiles)
	const (
		github = "profile: github, with: {repo: a/b, branch: c/d, issue: 1}, allow: "
		npm    = "profile: npm, with: {registry: 'https://a.test'"
		mcp    = "profile: mcp, with: {url: 'https://a.test/mcp'}, allow: "
		pypi   = "profile: pypi, with: {index: 'https://a.test/simple', lockfile: requirements.txt}"
		gomod  = "profile: gomod, with: {proxy: 'https://a.test', prefixes: b.test/C, sumdb: sum.test}"
	)
	for _, era := range []string{"testdata/version1", "testdata/released"} {
		before := loadFrom(t, era)
		for _, c := range []struct{ parent, child, wider string }{
			{github + "[clone, read_prs, push, comment]", github + "[read_prs, comment: {max_calls: 1}]", github + "create_pr"},
			{npm + ", lockfile: package-lock.json}", npm + "}", npm + ", follow: cdn.test}"},
			{mcp + "[find, ruled: {params: {to: {one_of: [a, b]}}}]", mcp + "[ruled: {params: {to: a}}]", mcp + "ruled"},
			{"profile: anthropic, with: {models: a}", "profile: anthropic, with: {models: a}", "profile: anthropic"},
			{"profile: openai", "profile: openai, allow: inference", "profile: openai, with: {host: a.test}"},
			{"profile: slack, with: {channels: [a, b]}", "profile: slack, with: {channels: a}", "profile: slack, with: {channels: c}"},
			{pypi, pypi, "profile: pypi, with: {index: 'https://b.test/simple'}"},
			{gomod, gomod, strings.Replace(gomod, "b.test/C", "b.test", 1)},
		} {
			file := func(entry string) []byte { return []byte("grants: [{" + entry + "}]") }
			parentFile := append(file(c.parent), "\ndelegation: {max_depth: 1}"...)
			parent, stored, err := before.Compile("parent.yaml", parentFile, dir, matrix)
			if err != nil {
				t.Fatal(err)
			}
			child, _, childErr := now.CompileChild("child.yaml", file(c.child), dir, matrix, parentFile, stored)
			wider, _, widerErr := now.CompileChild("child.yaml", file(c.wider), dir, matrix, parentFile, stored)
			if err := errors.Join(childErr, widerErr); err != nil {
				t.Fatal(err)
			}
			if err := child.Within(parent); err != nil {
				t.Errorf("%s, %s: %v", era, c.child, err)
			}
			if wider.Within(parent) == nil {
				t.Errorf("%s: %s fits under %s", era, c.wider, c.parent)
			}
		}
	}
}
