package lockfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const modulesFolder = "/node_modules/"

var (
	npmName    = lazy.Regexp(`^(@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*$`)
	npmVersion = lazy.Regexp(`^\d+\.\d+\.\d+[0-9A-Za-z.+-]*$`)
)

// npmLock is package-lock.json or npm-shrinkwrap.json. Version 1 has the tree
// in Dependencies, versions 3 and 4 the flat Packages, and version 2 both.
type npmLock struct {
	LockfileVersion int                      `json:"lockfileVersion"`
	Packages        map[string]npmPackage    `json:"packages"`
	Dependencies    map[string]npmDependency `json:"dependencies"`
}

type npmPackage struct {
	Name     string `json:"name"` // set when the folder's name is an alias
	Version  string `json:"version"`
	Resolved string `json:"resolved"`
	Link     bool   `json:"link"`
	InBundle bool   `json:"inBundle"`
}

type npmDependency struct {
	Version      string                   `json:"version"` // npm:NAME@VERSION for an alias
	Bundled      bool                     `json:"bundled"`
	Dependencies map[string]npmDependency `json:"dependencies"`
}

func parseNPM(file string, data []byte) ([]string, error) {
	switch name := filepath.Base(file); {
	case name == "package.json":
		return parsePackageJSON(data)
	case name == "bun.lockb":
		return nil, errors.New("the lockfile is in Bun's binary format; make a bun.lock with bun install --save-text-lockfile")
	case strings.HasSuffix(name, "bun.lock"):
		return parseBun(data)
	case strings.HasSuffix(name, "yarn.lock"):
		return parseYarn(data)
	case strings.HasSuffix(name, ".yaml"):
		return parsePNPM(data)
	default:
		return parsePackageLock(data)
	}
}

func parsePackageLock(data []byte) ([]string, error) {
	// The decoder bounds the depth, and so that of npmTreeEntries.
	var lock npmLock
	if err := json.Unmarshal(data, &lock); err != nil || lock.LockfileVersion < 1 || lock.LockfileVersion > 4 {
		return nil, errors.New("the lockfile is not a package-lock.json of version 1 to 4; make one with npm install --package-lock-only")
	}
	if lock.LockfileVersion == 1 {
		return npmTreeEntries(nil, lock.Dependencies, true), nil
	}
	var entries []string
	for folder, pkg := range lock.Packages {
		at := strings.LastIndex("/"+folder, modulesFolder)
		fromRegistry := !strings.HasPrefix(pkg.Resolved, "git") && !strings.HasPrefix(pkg.Resolved, "file:")
		if at >= 0 && fromRegistry && !pkg.Link && (!pkg.InBundle || lock.Packages[outermost(folder)].InBundle) {
			entries = append(entries, npmEntries(cmp.Or(pkg.Name, folder[at+len(modulesFolder)-1:]), pkg.Version)...)
		}
	}
	return entries, nil
}

// outermost returns the first installed package on the way to folder. If that is bundled,
// the bundle is the project's own, and npm downloads what is in it. A dependency's bundle
// comes inside its tarball.
func outermost(folder string) string {
	first := strings.Index("/"+folder, modulesFolder)
	if second := strings.Index(folder[first:], modulesFolder); second >= 0 {
		return folder[:first+second]
	}
	return folder
}

func npmTreeEntries(entries []string, tree map[string]npmDependency, ownBundle bool) []string {
	for name, dependency := range tree {
		version := dependency.Version
		if target, isAlias := strings.CutPrefix(version, "npm:"); isAlias {
			name, version = splitSpecifier(target)
		}
		if !dependency.Bundled || ownBundle {
			entries = append(entries, npmEntries(name, version)...)
		}
		entries = npmTreeEntries(entries, dependency.Dependencies, ownBundle && dependency.Bundled)
	}
	return entries
}

// splitSpecifier cuts NAME@REST, where the name may start with "@".
func splitSpecifier(specifier string) (name, rest string) {
	unscoped := strings.TrimPrefix(specifier, "@")
	name, rest, _ = strings.Cut(unscoped, "@")
	return specifier[:len(specifier)-len(unscoped)] + name, rest
}

// npmEntries gives NAME and NAME@VERSION for the metadata, and NAME@FILE for the
// tarball FILE.tgz, whose name some mirrors start with the scope. What is not a
// registry's name and version, such as a git address, gives nothing.
func npmEntries(name, version string) []string {
	if !npmName().MatchString(name) || !npmVersion().MatchString(version) {
		return nil
	}
	return []string{name, name + "@" + version, name + "@" + path.Base(name) + "-" + version, name + "@" + name + "-" + version}
}
