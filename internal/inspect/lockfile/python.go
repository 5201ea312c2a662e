package lockfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	pythonNamePattern    = `[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?`
	pythonVersionPattern = `[0-9][\w.!+]*`
)

var (
	pythonName    = lazy.Regexp(`^` + pythonNamePattern + `$`)
	pythonVersion = lazy.Regexp(`^` + pythonVersionPattern + `$`)
	plainRelease  = lazy.Regexp(`^\d+(\.\d+)*$`)

	// NAME[EXTRAS]==VERSION, and then perhaps a marker or hashes.
	pinnedRequirement = lazy.Regexp(`^(` + pythonNamePattern + `)\s*(?:\[[^\]]*\])?\s*===?\s*(` + pythonVersionPattern + `)\s*(?:;.*|\s--hash.*)?$`)
	// Lines that ask the index for nothing: settings, paths and addresses.
	notFromIndex = lazy.Regexp(`^(?:-[eif]|--(?:editable|index-url|extra-index-url|no-index|find-links|trusted-host|no-binary|only-binary|prefer-binary|require-hashes|pre|use-feature)\b|[./]|[a-z+]+://|[\w.-]+\s*(?:\[[^\]]*\])?\s*@)`)
	comment      = lazy.Regexp(`(?:^|\s)#.*`)
)

func parsePython(path string, data []byte) ([]string, error) {
	switch name := filepath.Base(path); {
	case strings.HasSuffix(name, ".txt"):
		return parseRequirements(string(data))
	case name == "uv.lock", name == "poetry.lock", name == "pdm.lock", strings.HasPrefix(name, "pylock.") && strings.HasSuffix(name, ".toml"):
		return parsePythonTOML(data)
	case name == "Pipfile.lock":
		return parsePipfileLock(data)
	case name == "pyproject.toml":
		return parsePyproject(data)
	case name == "setup.py":
		return buildEntries("setuptools"), nil
	default:
		return nil, errors.New("the lockfile's name is not that of a known format; give uv.lock, poetry.lock, pdm.lock, Pipfile.lock, pylock.toml, or pinned requirements in a .txt file")
	}
}

// parseRequirements follows no -r or -c, which would let the file choose what
// else is read.
func parseRequirements(text string) ([]string, error) {
	var (
		entries []string
		joined  strings.Builder
		number  int
	)
	for line := range strings.Lines(text + "\n\n") {
		number++
		line, continues := strings.CutSuffix(comment().ReplaceAllString(strings.TrimRight(line, "\r\n"), ""), `\`)
		joined.WriteString(line)
		if continues {
			continue
		}
		requirement := strings.TrimSpace(joined.String())
		joined.Reset()
		if pin := pinnedRequirement().FindStringSubmatch(requirement); pin != nil {
			entries = append(entries, pythonEntries(pin[1], pin[2])...)
		} else if requirement != "" && !notFromIndex().MatchString(requirement) {
			return nil, fmt.Errorf("line %d is not pinned as NAME==VERSION; list every package in one file, as pip freeze does", number)
		}
	}
	return entries, nil
}

type pythonPackage struct {
	name, version string
	// local is set for the project itself, which uv lists too.
	local bool
}

// parsePythonTOML reads the package tables of uv, Poetry and PDM, and the packages of pylock.toml.
func parsePythonTOML(data []byte) ([]string, error) {
	packages := []pythonPackage{{}}
	err := walkTOML(data, func(key, text string) {
		switch last := &packages[len(packages)-1]; key {
		case ".package", ".packages":
			if last.name == "" {
				packages = packages[:len(packages)-1]
			}
			packages = append(packages, pythonPackage{})
		case ".package.name", ".packages.name":
			last.name = text
		case ".package.version", ".packages.version":
			last.version = text
		case ".package.source.editable", ".package.source.virtual":
			last.local = true
		}
	})
	if err != nil {
		return nil, errors.New("the lockfile is not TOML with a list of packages; generate it again")
	}
	var entries []string
	for _, pkg := range packages {
		if !pkg.local && pythonName().MatchString(pkg.name) && pythonVersion().MatchString(pkg.version) {
			entries = append(entries, pythonEntries(pkg.name, pkg.version)...)
		}
	}
	return entries, nil
}

// parsePipfileLock reads every group of packages: default, develop, and the project's own.
func parsePipfileLock(data []byte) ([]string, error) {
	var groups map[string]json.RawMessage
	err := json.Unmarshal(data, &groups)
	delete(groups, "_meta")
	var entries []string
	for _, group := range groups {
		var packages map[string]struct {
			Version string `json:"version"`
		}
		err = errors.Join(err, json.Unmarshal(group, &packages))
		for name, pkg := range packages {
			if version := strings.TrimLeft(pkg.Version, "="); pythonName().MatchString(name) && pythonVersion().MatchString(version) {
				entries = append(entries, pythonEntries(name, version)...)
			}
		}
	}
	if err != nil {
		return nil, errors.New("the lockfile is not JSON with groups of packages; run pipenv lock")
	}
	return entries, nil
}

// pythonEntries gives the normalised NAME for the index page, and NAME@VERSION
// for the files. Since ==1.2 also selects 1.2.0, it spells a release both ways.
func pythonEntries(name, version string) []string {
	name = mission.FoldPackage(name)
	entries := []string{name, name + "@" + version}
	if !plainRelease().MatchString(version) {
		return entries
	}
	for strings.HasSuffix(version, ".0") {
		version = strings.TrimSuffix(version, ".0")
	}
	for ; strings.Count(version, ".") < 3; version += ".0" {
		entries = append(entries, name+"@"+version)
	}
	return entries
}
