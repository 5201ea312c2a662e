package test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// lastRelease is the commit whose names, commands, output and files must keep working.
const lastRelease = "5e86628"

// apidiffVariable names the apidiff program. The compat stage sets it.
const apidiffVariable = "EGRESS_PEP_TEST_APIDIFF"

var unpackRelease = sync.OnceValues(func() (string, error) {
	if err := makeBuildDir(); err != nil {
		return "", err
	}
	dir := filepath.Join(buildDir, "release")
	if output, err := exec.Command("git", "-C", "..", "archive", "--prefix=release/", "-o", dir+".tar", lastRelease).CombinedOutput(); err != nil {
		return "", fmt.Errorf("the last release is built from commit %s, which git cannot read here. Use a full clone, or run git fetch --unshallow: %w: %s",
			lastRelease, err, output)
	}
	if output, err := exec.Command("tar", "-C", buildDir, "-xf", dir+".tar").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return dir, nil
})

var buildRelease = sync.OnceValues(func() (string, error) {
	dir, err := unpackRelease()
	if err != nil {
		return "", err
	}
	return goBuild(dir, "released/egress-pep", false, "./cmd/egress-pep")
})

// releaseSource returns a folder with the release's files, or skips the test outside the compat stage.
func releaseSource(t *testing.T) string {
	t.Helper()
	if os.Getenv(apidiffVariable) == "" {
		t.Skip("it runs in .ci/run compat")
	}
	return built(t, unpackRelease)
}

func releaseFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(releaseSource(t), name))
	must(t, err)
	return string(content)
}

// releaseFiles returns the content of the release's files that match, by their base names.
func releaseFiles(t *testing.T, pattern string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(releaseSource(t), pattern))
	if len(paths) == 0 {
		t.Fatalf("the release has no %s: %v", pattern, err)
	}
	files := map[string]string{}
	for _, path := range paths {
		files[filepath.Base(path)] = releaseFile(t, filepath.Join(filepath.Dir(pattern), filepath.Base(path)))
	}
	return files
}

func newCompatWorld(t *testing.T) *world {
	t.Helper()
	releaseSource(t)
	return newWorld(t).forCompat()
}

func (w *world) forCompat() *world {
	w.configure("approvals", "{wait: 0s}")
	// For DNS on port 0, the release may pick a port that is free for TCP alone, and then fails.
	w.configure("listen", "{proxy: '127.0.0.1:0', admin: '127.0.0.1:0', https: '127.0.0.1:0'}")
	return w
}

// beforeUpgrade is the same machine with the release installed.
func (w *world) beforeUpgrade() *world {
	w.t.Helper()
	old := *w
	old.installed = built(w.t, buildRelease)
	return &old
}

// jsonLeaves returns the values in a text of JSON documents, by their paths.
func jsonLeaves(t *testing.T, text string) map[string]string {
	t.Helper()
	leaves := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			leaves[path] = "object"
			for name, member := range value {
				walk(path+"/"+name, member)
			}
		case []any:
			leaves[path] = "array"
			for i, element := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), element)
			}
		default:
			leaves[path] = fmt.Sprintf("%T %[1]v", value)
		}
	}
	for i, documents := 0, json.NewDecoder(strings.NewReader(text)); documents.More(); i++ {
		var document any
		if err := documents.Decode(&document); err != nil {
			t.Fatalf("%v in: %s", err, text)
		}
		walk(fmt.Sprintf("[%d]", i), document)
	}
	if len(leaves) == 0 {
		t.Fatal("there is no JSON to compare")
	}
	return leaves
}

var elementIndex = regexp.MustCompile(`\[\d+\]`)

// jsonMembers returns the members in a text of JSON documents, each with its type.
func jsonMembers(t *testing.T, text string) map[string]bool {
	t.Helper()
	members := map[string]bool{}
	for path, value := range jsonLeaves(t, text) {
		// A member that was null may come to have any type.
		kind, _, _ := strings.Cut(value, " ")
		path = elementIndex.ReplaceAllString(path, "[]")
		if members[path] = true; kind != "<nil>" {
			members[path+" as "+kind] = true
		}
	}
	return members
}

// keeps requires all that the release had. Today there may be more.
func keeps(t *testing.T, what string, released, today map[string]bool) {
	t.Helper()
	if len(released) == 0 {
		t.Errorf("%s: nothing was found in the release", what)
	}
	for name := range released {
		if !today[name] {
			t.Errorf("%s: the release has %s, which is gone", what, name)
		}
	}
}

// keepsValues requires the members that the release printed, with their values. The wording of a description is free.
func keepsValues(t *testing.T, what, released, today string) {
	t.Helper()
	keeps(t, what, jsonMembers(t, released), jsonMembers(t, today))
	got := jsonLeaves(t, today)
	for path, want := range jsonLeaves(t, released) {
		if !strings.Contains(path, "/description") {
			equal(t, what+": "+path, got[path], want)
		}
	}
}
