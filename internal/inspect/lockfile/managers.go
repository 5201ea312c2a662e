package lockfile

import (
	"encoding/json"
	"errors"
	"strings"
)

// Manager is the package manager that a package.json asks for, which corepack or pnpm
// then downloads.
type Manager struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// ReadManager reports whether a package.json names an exact version of npm, pnpm or yarn.
func ReadManager(path string) (Manager, bool) {
	data, err := readBounded(path)
	if err != nil {
		return Manager{}, false
	}
	manager, err := parseManager(data)
	return manager, err == nil
}

func parseManager(data []byte) (Manager, error) {
	var manifest struct {
		PackageManager string `json:"packageManager"`
		DevEngines     struct {
			PackageManager Manager `json:"packageManager"`
		} `json:"devEngines"`
	}
	// A member of another type stays empty, and the others are still read.
	if _, malformed := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &manifest)); malformed {
		return Manager{}, errors.New("the package.json is not well-formed JSON; correct it")
	}
	m := manifest.DevEngines.PackageManager
	if manifest.PackageManager != "" {
		m.Name, m.Version, _ = strings.Cut(manifest.PackageManager, "@")
	}
	m.Version, _, _ = strings.Cut(m.Version, "+") // a hash follows
	if m.packages() == nil || !npmVersion().MatchString(m.Version) {
		return Manager{}, errors.New("the package.json has no packageManager with an exact version of npm, pnpm or yarn; give the project's lockfile")
	}
	return m, nil
}

// IsBerry reports whether this is Yarn 2 or later, which is published apart from Yarn 1.
func (m Manager) IsBerry() bool {
	return m.Name == "yarn" && !strings.HasPrefix(m.Version, "0.") && !strings.HasPrefix(m.Version, "1.")
}

func (m Manager) packages() []string {
	switch {
	case m.IsBerry():
		return []string{"@yarnpkg/cli-dist"}
	case m.Name == "npm", m.Name == "yarn":
		return []string{m.Name}
	case m.Name != "pnpm":
		return nil
	}
	// pnpm's executables have a package for each platform, whose names changed in version 12.
	names := []string{"pnpm", "@pnpm/exe"}
	for _, platform := range []string{"linux-%", "linuxstatic-%", "macos-%", "exe.linux-%", "exe.linux-%-musl", "exe.darwin-%"} {
		for _, processor := range []string{"x64", "arm64"} {
			names = append(names, "@pnpm/"+strings.Replace(platform, "%", processor, 1))
		}
	}
	return names
}

func parsePackageJSON(data []byte) (entries []string, err error) {
	manager, err := parseManager(data)
	for _, name := range manager.packages() {
		entries = append(entries, npmEntries(name, manager.Version)...)
	}
	return entries, err
}
