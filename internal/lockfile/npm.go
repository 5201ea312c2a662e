package lockfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/egress-pep/egress-pep/internal/lazy"
)

var (
	npmName    = lazy.Regexp(`^(@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*$`)
	npmVersion = lazy.Regexp(`^\d+\.\d+\.\d+[0-9A-Za-z.+-]*$`)
)

// npmLock is package-lock.json or npm-shrinkwrap.json. Version 1 has the tree
// in Dependencies, version 3 the flat Packages, and version 2 both.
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

func parseNPM(_ string, data []byte) ([]string, error) {
	// The decoder bounds the depth, and so that of npmTreeEntries.
	var lock npmLock
	if err := json.Unmarshal(data, &lock); err != nil || lock.LockfileVersion < 1 || lock.LockfileVersion > 3 {
		return nil, errors.New("the lockfile is not a package-lock.json of version 1 to 3; make one with npm install --package-lock-only")
	}
	if lock.LockfileVersion == 1 {
		return npmTreeEntries(nil, lock.Dependencies), nil
	}
	var entries []string
	for folder, pkg := range lock.Packages {
		const parent = "/node_modules/"
		at := strings.LastIndex("/"+folder, parent)
		fromRegistry := !strings.HasPrefix(pkg.Resolved, "git") && !strings.HasPrefix(pkg.Resolved, "file:")
		if at >= 0 && fromRegistry && !pkg.Link && !pkg.InBundle {
			entries = append(entries, npmEntries(cmp.Or(pkg.Name, folder[at+len(parent)-1:]), pkg.Version)...)
		}
	}
	return entries, nil
}

func npmTreeEntries(entries []string, tree map[string]npmDependency) []string {
	for name, dependency := range tree {
		version := dependency.Version
		if target, isAlias := strings.CutPrefix(version, "npm:"); isAlias {
			if at := strings.LastIndex(target, "@"); at > 0 {
				name, version = target[:at], target[at+1:]
			}
		}
		if !dependency.Bundled {
			entries = append(entries, npmEntries(name, version)...)
		}
		entries = npmTreeEntries(entries, dependency.Dependencies)
	}
	return entries
}

// npmEntries gives NAME for the metadata and NAME@FILE for the tarball
// FILE.tgz, whose name some mirrors start with the scope. What is not a
// registry's name and version, such as a git address, gives nothing.
func npmEntries(name, version string) []string {
	if !npmName().MatchString(name) || !npmVersion().MatchString(version) {
		return nil
	}
	return []string{name, name + "@" + path.Base(name) + "-" + version, name + "@" + name + "-" + version}
}
