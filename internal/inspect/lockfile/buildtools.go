package lockfile

import (
	"errors"
	"go/version"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

// buildDependencies is what the common Python build tools install, also for an editable
// build and on older Pythons. poetry-core, flit-core and uv-build install nothing.
var buildDependencies = map[string]string{
	"hatchling":      "editables packaging pathspec pluggy tomli tomlkit trove-classifiers",
	"hatch-vcs":      "hatchling setuptools-scm",
	"maturin":        "tomli",
	"pdm-backend":    "editables importlib-metadata zipp",
	"setuptools":     "wheel",
	"setuptools-scm": "setuptools importlib-metadata tomli typing-extensions vcs-versioning zipp",
	"wheel":          "packaging",
}

var (
	// NAME[EXTRAS], and then anything but the "@" of an address.
	indexRequirement = lazy.Regexp(`^\s*(` + pythonNamePattern + `)\s*(?:\[[^\]]*\])?\s*(?:[<>=!~(;]|$)`)
	// Releases before 1.21 are not published as modules, nor is one with a suffix of its builder's.
	toolchainLine = lazy.Regexp(`(?m)^[ \t]*(?:go[ \t]+|toolchain[ \t]+go)(1\.\d{1,3}(?:(?:\.|rc)\d{1,3})?)[ \t\r]*(?://.*)?$`)
)

// parsePyproject gives the entries of a project's build requirements. Without any
// build-system table, installers use setuptools.
func parsePyproject(data []byte) ([]string, error) {
	var requires []string
	declared := false
	err := walkTOML(data, func(key, text string) {
		if key == ".build-system.requires[]" {
			requires = append(requires, text)
		}
		declared = declared || key == ".build-system" || requires != nil
	})
	if err != nil {
		return nil, errors.New("the pyproject.toml is not TOML with a list of build requirements; correct it")
	}
	if !declared {
		return buildEntries("setuptools"), nil
	}
	var entries []string
	for _, requirement := range requires {
		if match := indexRequirement().FindStringSubmatch(requirement); match != nil {
			entries = append(entries, buildEntries(mission.FoldPackage(match[1]))...)
		}
	}
	return entries, nil
}

// buildEntries gives NAME, and NAME@whl for the wheels of any version, since nothing locks one.
func buildEntries(name string) []string {
	entries := []string{name, name + "@whl"}
	for dependency := range strings.FieldsSeq(buildDependencies[name]) {
		entries = append(entries, buildEntries(dependency)...)
	}
	return entries
}

// toolchainEntries gives the toolchain that go downloads for a go.mod or go.work if it
// is older itself: the newer of the go and toolchain lines.
func toolchainEntries(data []byte) (entries []string) {
	newest := "go1"
	for _, line := range toolchainLine().FindAllSubmatch(data, 2) {
		newest = slices.MaxFunc([]string{newest, "go" + string(line[1])}, version.Compare)
	}
	if version.Compare(newest, "go1.21") < 0 {
		return nil
	}
	if newest == version.Lang(newest) {
		newest += ".0"
	}
	for _, platform := range []string{"linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"} {
		entry := "golang.org/toolchain@v0.0.1-" + newest + "." + platform
		entries = append(entries, entry, entry+"@zip")
	}
	return entries
}
